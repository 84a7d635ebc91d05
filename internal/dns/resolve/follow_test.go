package resolve_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

func ref(text string) kubename.Ref {
	namespace, name, _ := strings.Cut(text, "/")
	return kubename.Ref{Namespace: namespace, Name: name}
}

func TestFollowingAChain(t *testing.T) {
	for _, row := range []struct {
		target       string
		inside, host resolve.ChainEnd
		service      string
		aliases      int
	}{
		{"web.n", resolve.EndService, resolve.EndService, "n/web", 1},
		{"hop.n~", resolve.EndService, resolve.EndService, "own/db", 2},
		{"web-x-n-x-v.h~", resolve.EndService, resolve.EndService, "n/web", 1},
		{"db-0.db", resolve.EndPod, resolve.EndPod, "", 1},
		{"gone.n~", resolve.EndDangling, resolve.EndDangling, "", 1},
		{"link.own~", resolve.EndLoop, resolve.EndLoop, "", 1},
		{"example.org", resolve.EndOutside, resolve.EndOutside, "", 1},
		{"192.0.2.7", resolve.EndOutside, resolve.EndOutside, "", 1},
		{"billing.prod~", resolve.EndDangling, resolve.EndDangling, "", 1},
		{"stranger.h~", resolve.EndDangling, resolve.EndDangling, "", 1},
		{"kubernetes.default", resolve.EndService, resolve.EndOutside, "default/kubernetes", 1},
	} {
		t.Run(row.target, func(t *testing.T) {
			w := newWorld(append(someServices(), "n/hop -> db.own", "own/link -> "+row.target)...)
			want := func(chain resolve.Chain, end resolve.ChainEnd, service kubename.Ref) {
				t.Helper()
				if chain.End != end || len(chain.Aliases) != row.aliases || (chain.Service != nil) != (end == resolve.EndService) ||
					chain.Service != nil && chain.Service.Ref != service {
					t.Errorf("got %+v, want one that %s (%s) after %d aliases", chain, end, service, row.aliases)
				}
			}
			want(w.resolver(t, "inside h/v; show_host_names").Follow(ref("own/link")), row.inside, ref(row.service))
			want(w.resolver(t, "host; allow_host * prod h").Follow(ref("h/link-x-own-x-v")), row.host, vc().HostService(ref(row.service)))
		})
	}
}

func TestFollowStartsOnlyAtATwin(t *testing.T) {
	r := newWorld("n/web 10.0.0.1", "host h/own -> web-x-n-x-v.h~").resolver(t, "host; expose h/v n")
	for start, want := range map[string]resolve.ChainEnd{
		"h/web-x-n-x-v": resolve.EndService, "h/own": resolve.EndOutside, "h/gone": resolve.EndDangling, "n/web": resolve.EndDangling,
	} {
		if chain := r.Follow(ref(start)); chain.End != want || !slices.Contains(chain.Consulted, ref(start)) {
			t.Errorf("%s: got %+v, want one that %s", start, chain, want)
		}
	}
	if chain := (world{host: &index.Index{}}).resolver(t, "host").Follow(ref("h/any")); chain.End != resolve.EndNotSynced {
		t.Errorf("before the first sync, the chain %s", chain.End)
	}
}

func TestAChainChangesOnlyWithANameThatItConsulted(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	w, start := newWorld(), ref("h/a-x-a-x-v")
	r, changes := w.resolver(t, "host"), 0
	for range 3000 {
		before := r.Follow(start)
		virtual := pick("a", "b") + "/" + pick("a", "b", "c")
		changed := vc().HostService(ref(virtual))
		w.host.DeleteService(changed)
		w.host.DeleteSlice(changed)
		if spec := pick("", "10.0.0.1", "a=10.1.0.1", "-> b", "-> a.b", "-> c.a~", "-> a.c.b", "-> b-x-b-x-v.h~"); spec != "" {
			w.add(virtual + " " + spec)
		}
		if after := r.Follow(start); after.End != before.End || after.Service != before.Service || !slices.Equal(after.Aliases, before.Aliases) {
			if changes++; !slices.Contains(before.Consulted, changed) {
				t.Fatalf("%s turned %+v into %+v", changed, before, after)
			}
		}
	}
	if changes < 100 {
		t.Errorf("only %d changes were tried", changes)
	}
}
