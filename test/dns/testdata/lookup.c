// Prints what the C library makes of each name, as ../lookup does for Go: lookup NAME...
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>

int main(int argc, char **argv) {
	for (int i = 1; i < argc; i++) {
		struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
		printf("%s", argv[i]);
		if (getaddrinfo(argv[i], NULL, &hints, &found) == 0) {
			for (struct addrinfo *a = found; a; a = a->ai_next) {
				char text[64];
				if (getnameinfo(a->ai_addr, a->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST) == 0)
					printf(" %s", text);
			}
			freeaddrinfo(found);
		}
		printf("\n");
	}
	return 0;
}
