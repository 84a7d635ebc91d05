package lab

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// Query asks the loopback server at HOST:PORT one question, with EDNS, over "udp" or "tcp".
func Query(ctx context.Context, network, server, name string, qtype uint16) (*dns.Msg, error) {
	return Exchange(ctx, network, server, new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype).SetEdns0(1232, false))
}

// Exchange sends a message to the loopback server at HOST:PORT, once, over "udp" or "tcp".
func Exchange(ctx context.Context, network, server string, question *dns.Msg) (*dns.Msg, error) {
	if err := checkServer(server); err != nil {
		return nil, err
	}
	client := dns.Client{Net: network, Timeout: 10 * time.Second}
	reply, _, err := client.ExchangeContext(ctx, question, server)
	return reply, err
}

func checkServer(server string) error {
	if !isLabAddr(server) && !Sealed() {
		return fmt.Errorf("the lab asks only its own servers, at 127.0.0.1:PORT, not %q", server)
	}
	return nil
}

// Summary gives a reply on one line, as the last two columns of answers.tsv do: the rcode, the
// CNAME targets in order, then the other answers sorted, an SRV record as port:target, or "-".
//
//	NOERROR svc-a.a.svc.cluster.local. 10.96.235.165
//	NXDOMAIN -
func Summary(reply *dns.Msg) string {
	var aliases, records []string
	for _, record := range reply.Answer {
		switch record := record.(type) {
		case *dns.CNAME:
			aliases = append(aliases, record.Target)
		case *dns.SRV:
			records = append(records, fmt.Sprintf("%d:%s", record.Port, record.Target))
		default:
			records = append(records, strings.TrimPrefix(record.String(), record.Header().String()))
		}
	}
	if len(reply.Answer) == 0 {
		records = []string{"-"}
	}
	slices.Sort(records)
	return strings.Join(slices.Concat([]string{dns.RcodeToString[reply.Rcode]}, aliases, records), " ")
}

// Expect returns an error unless the reply's [Summary] is want.
func Expect(reply *dns.Msg, want string) error {
	if got := Summary(reply); got != want {
		return fmt.Errorf("got %q, want %q", got, want)
	}
	return nil
}
