// Command lookup prints each name, and the addresses that Go's own resolver finds for it: lookup NAME...
package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
)

func main() {
	resolver := net.Resolver{PreferGo: true}
	for _, name := range os.Args[1:] {
		addrs, _ := resolver.LookupHost(context.Background(), name) // a failure shows as no address
		fmt.Println(name, strings.Join(addrs, " "))
	}
}
