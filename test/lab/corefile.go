package lab

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var keyPort = regexp.MustCompile(`:\d+[\s,]`)

// WithoutLameduck spares a test the wait when its server stops.
func WithoutLameduck(corefile string) string {
	return regexp.MustCompile(`lameduck \d+s`).ReplaceAllString(corefile, "lameduck 1ms")
}

// confine rewrites a Corefile so that it listens on, and forwards to, loopback alone. Lines keep
// their numbers, so that CoreDNS's errors point at the caller's text, but for one more after a
// plugin that had to be given a block for its kubeconfig.
func (s *DNSServer) confine(corefile string) (string, error) {
	lines := strings.Split(corefile, "\n")
	addKubeconfig := s.options.Kubeconfig != "" && !regexp.MustCompile(`(?m)^\s*kubeconfig\s`).MatchString(corefile)
	depth, unbound := 0, -1 // unbound is the line that opened this server block, until it has a bind
	for i, line := range lines {
		code, _, _ := strings.Cut(line, "#")
		words := strings.Fields(code)
		if len(words) == 0 {
			continue
		}
		opens := words[len(words)-1] == "{"
		switch {
		case depth == 0 && opens && !strings.HasPrefix(words[0], "("):
			lines[i], unbound = keyPort.ReplaceAllStringFunc(code, s.confinePort), i
		case depth == 0 && !opens && words[0] != "import":
			return "", fmt.Errorf("Corefile:%d: the lab wants a server block's keys and its { on one line, and nothing after it", i+1)
		case depth > 0:
			confined, err := s.confineDirective(slices.Clone(words), depth)
			if err != nil {
				return "", fmt.Errorf("Corefile:%d: %w", i+1, err)
			}
			if depth == 1 && addKubeconfig && (words[0] == "vclusterdns" || words[0] == "kubernetes") {
				confined = withKubeconfig(confined, s.options.Kubeconfig)
			}
			if !slices.Equal(confined, words) {
				lines[i] = strings.Join(confined, " ")
			}
			if depth == 1 && words[0] == "bind" {
				unbound = -1
			}
		}
		for _, word := range words {
			switch word {
			case "{":
				depth++
			case "}":
				depth--
			}
		}
		if depth == 0 && unbound >= 0 {
			lines[unbound] += " bind 127.0.0.1"
			unbound = -1
		}
	}
	return strings.Join(lines, "\n"), nil
}

// confinePort keeps a port that came from FreePort.
func (s *DNSServer) confinePort(match string) string {
	end := len(match) - 1
	if port, _ := strconv.Atoi(match[1:end]); port >= firstPort && port < firstPort+portCount {
		return match
	}
	return ":" + strconv.Itoa(s.Port) + match[end:]
}

func (s *DNSServer) confineDirective(words []string, depth int) ([]string, error) {
	end := slices.Index(words, "{")
	if end < 0 {
		end = len(words)
	}
	if end == 0 {
		return words, nil
	}
	name, args := words[0], words[1:end]
	listeners := map[string]*string{"health": &s.HealthAddr, "ready": &s.ReadyAddr, "prometheus": &s.MetricsAddr, "pprof": &s.PprofAddr}
	switch {
	case depth == 1 && listeners[name] != nil:
		addr := listeners[name]
		var err error
		if len(args) == 1 && isLabAddr(args[0]) {
			*addr = args[0]
		} else if *addr == "" {
			*addr, err = FreeAddr()
		}
		return slices.Replace(words, 1, end, *addr), err
	case depth == 1 && name == "bind":
		for _, arg := range args {
			if ip, err := netip.ParseAddr(arg); err != nil || !ip.IsLoopback() {
				return nil, fmt.Errorf("the lab binds to loopback addresses only, not %s", arg)
			}
		}
	case depth == 1 && (name == "forward" || name == "grpc") && len(args) > 1 && !allLabAddrs(args[1:]):
		if !isLabAddr(s.options.Upstream) {
			return nil, fmt.Errorf("%s leaves the lab; set Upstream to a loopback server of your own", strings.Join(words[:end], " "))
		}
		return slices.Replace(words, 2, end, s.options.Upstream), nil
	case name == "host_dns" && !allLabAddrs(args):
		if !isLabAddr(s.options.HostDNS) {
			return nil, fmt.Errorf("%s leaves the lab; set HostDNS to a loopback server of your own", strings.Join(words[:end], " "))
		}
		return slices.Replace(words, 1, end, s.options.HostDNS), nil
	}
	return words, nil
}

func allLabAddrs(addrs []string) bool {
	return !slices.ContainsFunc(addrs, func(addr string) bool { return !isLabAddr(strings.TrimPrefix(addr, "dns://")) })
}

func withKubeconfig(words []string, kubeconfig string) []string {
	option := `kubeconfig "` + kubeconfig + `"`
	if words[len(words)-1] == "{" {
		return append(words, option)
	}
	return append(words, "{", option, "\n}")
}
