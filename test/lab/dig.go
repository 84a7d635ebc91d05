package lab

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// DigReply is what dig printed, and the message read back from it: rcode, flags and sections.
type DigReply struct {
	*dns.Msg
	Output string
}

// Dig asks the loopback server at HOST:PORT with the real dig. It uses UDP and does not retry a
// truncated reply over TCP, unless options such as "+tcp" or "+noignore" say otherwise. A test
// calls Need(t, "dig") first.
func Dig(ctx context.Context, server, name, qtype string, options ...string) (*DigReply, error) {
	if err := checkServer(server); err != nil {
		return nil, err
	}
	dig, err := Program(ctx, "dig")
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(server)
	args := slices.Concat([]string{"@" + host, "-p", port, "+notcp", "+ignore", "+time=10", "+tries=1"},
		options, []string{"-q", name, "-t", qtype})
	cmd := exec.CommandContext(ctx, dig, args...)
	cmd.Env = append(cmd.Environ(), "HOME=/nonexistent") // no .digrc
	out, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("dig %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	msg, err := parseDig(string(out))
	if err != nil {
		return nil, fmt.Errorf("dig %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return &DigReply{Msg: msg, Output: string(out)}, nil
}

var digHeader = regexp.MustCompile(`status: (\w+),.*\n;; flags:([a-z ]*);`)

func parseDig(output string) (*dns.Msg, error) {
	header := digHeader.FindStringSubmatch(output)
	if header == nil {
		return nil, fmt.Errorf("no line matches %s", digHeader)
	}
	rcode, ok := dns.StringToRcode[header[1]]
	if !ok {
		return nil, fmt.Errorf("unknown status %s", header[1])
	}
	has := func(flag string) bool { return slices.Contains(strings.Fields(header[2]), flag) }
	msg := &dns.Msg{MsgHdr: dns.MsgHdr{
		Rcode: rcode, Response: has("qr"), Authoritative: has("aa"), Truncated: has("tc"), RecursionDesired: has("rd"),
		RecursionAvailable: has("ra"), AuthenticatedData: has("ad"), CheckingDisabled: has("cd"),
	}}
	sections := map[string]*[]dns.RR{";; ANSWER SECTION:": &msg.Answer, ";; AUTHORITY SECTION:": &msg.Ns,
		";; ADDITIONAL SECTION:": &msg.Extra}
	var section *[]dns.RR
	for line := range strings.SplitSeq(output, "\n") {
		if line == "" || line[0] == ';' {
			section = sections[line]
		} else if section != nil {
			record, err := dns.NewRR(line)
			if err != nil {
				return nil, err
			}
			*section = append(*section, record)
		}
	}
	return msg, nil
}
