package resolve_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/coredns/caddy/caddyfile"
	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// A tilde stands for .svc.cluster.local, and the vCluster is h/v.
const suffix = ".svc.cluster.local"

func vc() vcluster.ID { return vcluster.ID{Namespace: "h", Name: "v"} }

// world is a vCluster and its host.
type world struct{ inside, host *index.Index }

// newWorld takes virtual Services, each of which gets a twin:
//
//	NS/NAME 10.0.0.1        a ClusterIP
//	NS/NAME -> TARGET       an alias
//	NS/NAME db-0=10.1.0.1   a headless Service and its pods
//	NS/NAME db-0=a.example  the same, with a slice of the type FQDN
//
// "host" before one puts it on the host alone, and "replica" inside alone.
func newWorld(services ...string) world {
	w := world{&index.Index{}, &index.Index{}}
	for _, line := range services {
		w.add(line)
	}
	w.inside.MarkSynced()
	w.host.MarkSynced()
	return w
}

func (w world) add(line string) {
	words := strings.Fields(strings.ReplaceAll(line, "~", suffix))
	only := ""
	if !strings.Contains(words[0], "/") {
		only, words = words[0], words[1:]
	}
	namespace, name, _ := strings.Cut(words[0], "/")
	s := index.Service{Ref: kubename.Ref{Namespace: namespace, Name: name}, Ports: []index.Port{{Name: "http", Protocol: "tcp", Number: 80}}}
	var pods []index.Endpoint
	var named []index.NamedEndpoint
	for i, word := range words[1:] {
		switch hostname, ip, isPod := strings.Cut(word, "="); {
		case word == "->":
		case words[i] == "->":
			s.Target, s.Absolute = dns.Fqdn(word), dns.IsFqdn(word)
		case isPod && !strings.ContainsRune(ip, ':') && strings.Trim(ip, "0123456789.") != "":
			named = append(named, index.NamedEndpoint{Label: hostname, Target: dns.Fqdn(ip)})
		case isPod:
			pods = append(pods, index.Endpoint{Hostname: hostname, Addr: netip.MustParseAddr(ip)})
		default:
			s.Addrs = append(s.Addrs, netip.MustParseAddr(word))
		}
	}
	switch only {
	case "host":
		put(w.host, s, pods, named)
	case "replica":
		put(w.inside, s, pods, named)
	default:
		twin := s
		twin.Ref, twin.Origin = vc().HostService(s.Ref), &vcluster.Origin{VCluster: vc(), Virtual: s.Ref}
		s.HostLabel, s.Age.Created = twin.Name, uint32(w.inside.Size().Services)
		put(w.inside, s, pods, named)
		for i, pod := range pods {
			pods[i] = index.Endpoint{Addr: pod.Addr, Pod: vc().ObjectName(kubename.Ref{Namespace: namespace, Name: pod.Hostname})}
		}
		if s.Ref == vcluster.APIService() {
			twin.Origin = nil
		}
		if w.host.Service(twin.Ref) == nil {
			put(w.host, twin, pods, named)
		}
	}
}

func put(c *index.Index, s index.Service, pods []index.Endpoint, named []index.NamedEndpoint) {
	c.PutNamespace(s.Namespace)
	c.PutService(&s)
	if len(pods)+len(named) > 0 {
		c.PutSlice(index.NewSlice(s.Ref, s.Name, s.Ports, pods, named...))
	}
}

// resolver takes Corefile options, separated by semicolons. "overlay" and "zones ..." are its own.
func (w world) resolver(tb testing.TB, options string) *resolve.Resolver {
	tb.Helper()
	zones, beside := "cluster.local in-addr.arpa ip6.arpa", ""
	var lines []string
	for option := range strings.SplitSeq(strings.ReplaceAll(options, "~", suffix), "; ") {
		if listed, ok := strings.CutPrefix(option, "zones "); ok {
			zones = listed
		} else if option == "overlay" {
			beside = "kubernetes"
		} else {
			lines = append(lines, option)
		}
	}
	text := fmt.Sprintf("vclusterdns %s {\n%s\n}", zones, strings.Join(lines, "\n"))
	parsed, err := config.Parse(new(caddyfile.NewDispenser("Corefile", strings.NewReader(text))), nil)
	if err != nil {
		tb.Fatal(err)
	}
	parsed.Overlay = beside != ""
	if parsed.OnHost() {
		return resolve.New(parsed.Config, w.host)
	}
	return resolve.New(parsed.Config, w.inside)
}

// check takes rows of "NAME TYPE => OUTCOME RECORDS...". A name to ask about next comes last, after "?".
func check(t *testing.T, r *resolve.Resolver, rows ...string) {
	t.Helper()
	for _, row := range rows {
		name, qtype, want := readRow(row)
		if got := describe(t, name, ask(r, name, qtype)); got != want {
			t.Errorf("%s\n%*s but got %s", row, strings.Index(row, " => ")-5, "", got)
		}
	}
}

// result is an answer or a lookup.
type result struct {
	resolve.Answer
	lookup *resolve.Lookup
}

func resultOf(answer resolve.Answer, lookup *resolve.Lookup) result { return result{answer, lookup} }

// ask uses Explain, which does not look for another server to rescue a broken chain. See serve for that.
func ask(r *resolve.Resolver, name string, qtype uint16) result {
	answer, lookup, _ := r.Explain(name, qtype)
	return result{answer, lookup}
}

func readRow(row string) (name string, qtype uint16, want string) {
	question, want, _ := strings.Cut(row, " => ")
	name, typeName, _ := strings.Cut(question, " ")
	return dns.Fqdn(strings.ReplaceAll(name, "~", suffix)), dns.StringToType[typeName], want
}

// describe also checks what holds of every answer.
func describe(t *testing.T, name string, answer result) string {
	t.Helper()
	words, owner := []string{answer.Outcome.String()}, name
	if answer.lookup != nil {
		words[0], answer.Records = answer.lookup.Via.String(), answer.lookup.CNAMEs()
	}
	for _, record := range answer.Records {
		if record.Header().Name != owner {
			t.Errorf("%s: the chain is at %s, but has %s", name, owner, record)
		}
		switch record := record.(type) {
		case *dns.CNAME:
			owner = record.Target
			words = append(words, owner)
		case *dns.SRV:
			words = append(words, fmt.Sprint(record.Port, ":", record.Target))
		default:
			words = append(words, strings.TrimPrefix(record.String(), record.Header().String()))
		}
	}
	denial := slices.Contains([]resolve.Outcome{resolve.NoData, resolve.NoName, resolve.Dangling}, answer.Outcome)
	if denial != (len(answer.Authority) == 1) {
		t.Errorf("%s: %s has the authority section %v", name, answer.Outcome, answer.Authority)
	}
	if answer.lookup != nil {
		words = append(words, "?"+answer.lookup.Name)
	}
	return strings.ReplaceAll(strings.Join(words, " "), suffix+".", "~")
}
