package config

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/coredns/coredns/plugin"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const dnsPort = 53

// malformedError holds arguments that do not have their option's form. The caller names the form.
type malformedError []string

func malformed(args ...string) error { return malformedError(args) }

func (e malformedError) Error() string {
	if len(e) == 0 {
		return "got nothing"
	}
	return fmt.Sprintf("got %q", strings.Join(e, " "))
}

func readEach[T any](args []string, read func(string) (T, error)) ([]T, error) {
	values := make([]T, len(args))
	for i, arg := range args {
		value, err := read(arg)
		if err != nil {
			return nil, err
		}
		values[i] = value
	}
	return values, nil
}

func readVCluster(arg string) (vcluster.ID, error) {
	vc, err := vcluster.ParseID(arg)
	if err != nil {
		return vc, malformed(arg)
	}
	return vc, nil
}

// readLabels reads a path of count Kubernetes names, such as NS/NAME.
func readLabels(arg string, count int) ([]string, error) {
	labels := strings.Split(arg, "/")
	if len(labels) != count || checkNamespaces(labels) != nil {
		return nil, malformed(arg)
	}
	return labels, nil
}

func checkNamespaces(args []string) error {
	for _, arg := range args {
		if !kubename.IsLabel(arg) {
			return malformed(arg)
		}
	}
	return nil
}

// readHostname returns a name in lower case, with a final dot.
func readHostname(arg string) (string, error) {
	name := strings.ToLower(strings.TrimSuffix(arg, "."))
	for label := range strings.SplitSeq(name, ".") {
		if !kubename.IsLabel(strings.ReplaceAll(label, "_", "u")) {
			return "", malformed(arg)
		}
	}
	if _, err := netip.ParseAddr(name); err == nil || len(name) > 253 {
		return "", malformed(arg)
	}
	return name + ".", nil
}

func readDomain(arg string) (string, error) {
	name, err := readHostname(arg)
	if err != nil || resolve.IsReverse(name) {
		return "", malformed(arg)
	}
	return name, nil
}

// readZones reads zones as CoreDNS does, so a CIDR stands for its reverse zones.
// CoreDNS would drop or keep a malformed one without a word.
func readZones(args []string) ([]string, error) {
	var zones []string
	for _, arg := range args {
		normal := plugin.Host(arg).NormalizeExact()
		if len(normal) == 0 || arg == "" {
			return nil, malformed(arg)
		}
		for _, zone := range normal {
			if _, err := readHostname(zone); err != nil && zone != "." {
				return nil, malformed(arg)
			}
		}
		zones = append(zones, normal...)
	}
	return zones, nil
}

func readAddr(arg string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(arg)
	if err != nil || addr.Zone() != "" {
		return addr, malformed(arg)
	}
	return addr.Unmap(), nil
}

// ParseServer reads a DNS server's address, IP or IP:PORT.
func ParseServer(text string) (server netip.AddrPort, ok bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.AddrPortFrom(addr, dnsPort), true
	}
	server, err := netip.ParseAddrPort(text)
	return server, err == nil && server.Port() != 0
}

func readServer(arg string) (netip.AddrPort, error) {
	server, ok := ParseServer(arg)
	if !ok || server.Addr().IsUnspecified() {
		return server, malformed(arg)
	}
	return server, nil
}
