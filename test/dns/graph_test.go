package dns_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

// node is something that an alias can point at.
type node struct {
	kubename.Ref
	pod   string
	addrs []string
	next  *node // set for an alias
	// unsynced marks the younger of two Services that translate alike.
	unsynced bool
}

// reaches follows the graph itself, with no DNS.
func (n *node) reaches(onHost bool) []string {
	for range 16 + 1 { // the most aliases, and the end
		if onHost && n.unsynced {
			break
		}
		if n.next == nil {
			return n.addrs
		}
		n = n.next
	}
	return nil
}

// graph is one tenant's Services. Both tenants get the same names, and addresses of their own.
type graph struct {
	*rand.Rand
	vc         vcluster.ID
	block      int // the third octet of its addresses
	namespaces []string
	nodes      []*node
	// The second batch is applied once the first has been synced.
	first, second []string
}

func (g *graph) address(network string) string {
	return fmt.Sprintf("%s.%d.%d", network, g.block, len(g.nodes)+1)
}

func (g *graph) addService(batch *[]string, ref kubename.Ref) *node {
	n := &node{Ref: ref, addrs: []string{g.address("10.96")}}
	*batch = append(*batch, addressed(ref.String(), n.addrs[0]))
	g.nodes = append(g.nodes, n)
	return n
}

func (g *graph) addStatefulSet(ref kubename.Ref) {
	set := &node{Ref: ref}
	g.first = append(g.first, headless(ref.String()))
	for _, ordinal := range []string{"-0", "-1"} {
		pod := &node{Ref: ref, pod: ref.Name + ordinal, addrs: []string{g.address("10.244")}}
		g.first = append(g.first, statefulPod(ref.String(), pod.pod, pod.addrs[0]))
		g.nodes, set.addrs = append(g.nodes, pod), append(set.addrs, pod.addrs...)
	}
	slices.Sort(set.addrs)
	g.nodes = append(g.nodes, set)
}

// spell writes a target in one of the ways that mean it, from the namespace own.
func (g *graph) spell(n *node, own string) string {
	pod := ""
	if n.pod != "" {
		pod = n.pod + "."
	}
	short := pod + n.Name + "." + n.Namespace
	spellings := []string{short, short + ".svc", short + ".svc.cluster.local", short + ".svc.cluster.local."}
	if n.Namespace == own {
		spellings = append(spellings, pod+n.Name, pod+n.Name+".svc", pod+n.Name+".svc.cluster.local")
	}
	if !n.unsynced {
		twin := pod + g.vc.ObjectName(n.Ref) + "." + g.vc.Namespace
		spellings = append(spellings, twin+".svc", twin+".svc.cluster.local", twin+".svc.cluster.local.")
	}
	return pick(g.Rand, spellings...)
}

func newGraph(seed, tenant int, vc, other vcluster.ID) *graph {
	g := &graph{Rand: rand.New(rand.NewPCG(uint64(seed), uint64(tenant))), vc: vc, block: 10*seed + tenant}
	n, m := fmt.Sprint("n", seed), fmt.Sprint("m", seed)
	g.namespaces = []string{n, m, n + "-x-" + m, m + "-" + strings.Repeat("long", 12)}
	for _, ns := range g.namespaces {
		g.first = append(g.first, namespace(ns))
		g.addService(&g.first, kubename.Ref{Namespace: ns, Name: "web"})
		g.addService(&g.first, kubename.Ref{Namespace: ns, Name: "web-x-" + strings.Repeat("wide", 11)})
		g.addStatefulSet(kubename.Ref{Namespace: ns, Name: pick(g.Rand, "db", "db-x-"+ns[:2])})
	}
	alike := []kubename.Ref{{Namespace: m, Name: "pay-x-" + n}, {Namespace: n + "-x-" + m, Name: "pay"}}
	g.addService(&g.first, alike[tenant%2])
	g.addService(&g.second, alike[1-tenant%2]).unsynced = true

	// These exist only in the eyes of someone who believes the forgeries below.
	ghost := kubename.Ref{Namespace: n, Name: "ghost"}
	g.nodes = append(g.nodes, &node{Ref: ghost})
	g.first = append(g.first, forged(kubename.Ref{Namespace: n, Name: "claims"}, g.address("10.96"), other, ghost))

	plain := len(g.nodes)
	for i := range 60 {
		ref := kubename.Ref{Namespace: pick(g.Rand, g.namespaces...), Name: fmt.Sprint(pick(g.Rand, "to", "to-x-"), i)}
		g.nodes = append(g.nodes, &node{Ref: ref})
	}
	for i, link := range g.nodes[plain:] {
		// Every plain node has an alias. The other aliases point anywhere, so some make rings.
		if link.next = pick(g.Rand, g.nodes...); i < plain {
			link.next = g.nodes[i]
		}
		target := g.spell(link.next, link.Namespace)
		if i >= plain && g.IntN(5) == 0 {
			link.next = &node{}
			target = pick(g.Rand, "billing.prod~", "billing.prod.svc",
				other.ObjectName(g.nodes[0].Ref)+"."+other.Namespace+"~", other.Name+"."+other.Namespace+".svc")
		}
		g.second = append(g.second, alias(link.String(), target))
	}
	return g
}

// forged is a Service that carries the marks of a twin of another.
func forged(ref kubename.Ref, clusterIP string, vc vcluster.ID, claim kubename.Ref) string {
	marks := fmt.Sprintf("metadata: {labels: {%s: %s, %s: %s, vcluster.loft.sh/service: 'true'}, annotations: {%s: %s, %s: %[4]s}, ",
		vcluster.LabelManagedBy, vc.Name, vcluster.LabelNamespace, claim.Namespace,
		vcluster.AnnotationName, claim.Name, vcluster.AnnotationNamespace)
	return strings.Replace(addressed(ref.String(), clusterIP), "metadata: {", marks, 1)
}

func addresses(reply *dns.Msg) []string {
	var addrs []string
	for _, record := range reply.Answer {
		if a, ok := record.(*dns.A); ok {
			addrs = append(addrs, a.A.String())
		}
	}
	slices.Sort(addrs)
	return addrs
}

func TestLongARandomAliasGraphLeadsToTheSameAddressesOnBothSides(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= 2; seed++ {
		tenants := []cluster{one, two}
		var graphs []*graph
		for i, tenant := range tenants {
			vc := env.VClusters[i].ID
			g := newGraph(seed, i, vc, env.VClusters[1-i].ID)
			graphs = append(graphs, g)
			tenant.apply(t, g.first...)
			tenant.apply(t, g.second...)
			ghost := kubename.Ref{Namespace: g.namespaces[0], Name: "ghost"}
			host.apply(t,
				forged(kubename.Ref{Namespace: "prod", Name: vc.ObjectName(ghost)}, fmt.Sprintf("10.96.%d.200", g.block), vc, ghost),
				// Without the managed-by label's real value, the stand-in syncer leaves it alone.
				forged(kubename.Ref{Namespace: vc.Namespace, Name: vc.ObjectName(ghost)}, fmt.Sprintf("10.96.%d.201", g.block),
					env.VClusters[1-i].ID, ghost))
		}

		onHost, overlay := host.start(t, serverWith(ours("host"))), host.start(t, serverWith(ours("host"), stock))
		for i, g := range graphs {
			inside := tenants[i].start(t, serverWith(ours("inside "+g.vc.String())))
			shown := tenants[i].start(t, serverWith(ours("inside "+g.vc.String(), "show_host_names")))
			for _, n := range g.nodes {
				if n.next == nil {
					continue
				}
				virtual, twin := n.Name+"."+n.Namespace+".svc.cluster.local.", env.VClusters[i].HostName(n.Namespace, n.Name)
				for _, ask := range []struct {
					where  string
					server *lab.DNSServer
					name   string
				}{
					{"inside", inside, virtual}, {"inside", inside, twin}, {"inside, shown", shown, virtual},
					{"on the host", onHost, twin}, {"on the host, as an overlay", overlay, twin},
				} {
					reply := exchange(t, ask.server, ask.name, dns.TypeA)
					if got, want := addresses(reply), n.reaches(strings.HasPrefix(ask.where, "on the host")); !slices.Equal(got, want) {
						t.Errorf("seed %d, %s, %s: %s gives %s, want %v", seed, g.vc, ask.where, ask.name, lab.Summary(reply), want)
					}
				}
			}
		}
	}
}
