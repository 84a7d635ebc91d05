package resolve_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// addMapped puts HOST_NS/NAME on the host, as a vCluster named v syncs it from a virtual namespace.
func (w world) addMapped(t *testing.T, host, virtualNamespace, spec string) {
	t.Helper()
	s := &index.Service{Ref: ref(host), Mapped: true}
	origin, ok := vcluster.AnyTwinOrigin(s.Ref,
		map[string]string{"vcluster.loft.sh/managed-by": "v", "vcluster.loft.sh/namespace": virtualNamespace},
		map[string]string{"vcluster.loft.sh/object-name": s.Name, "vcluster.loft.sh/object-namespace": virtualNamespace})
	if s.Origin = &origin; !ok {
		t.Fatalf("%s is no mapped twin", host)
	}
	if addr, err := netip.ParseAddr(spec); err == nil {
		s.Addrs = []netip.Addr{addr}
	} else if spec != "" {
		s.Target = strings.ReplaceAll(spec, "~", suffix) + "."
	}
	w.host.PutService(s)
}

func TestATwinInASyncedNamespaceStaysWithinItsVCluster(t *testing.T) {
	w := newWorld("plain/web 10.0.0.1", "plain/link -> web.shop", "host prod/billing 10.0.1.1", "host v-shop/stranger 10.0.1.2")
	// v-shop and v-data are h/v's. rival-shop is that of another vCluster with the same name.
	for _, twin := range [][3]string{
		{"v-shop/web", "shop", "10.0.0.2"}, {"v-data/db", "data", ""}, {"rival-shop/web", "shop", "10.0.2.2"}, {"rival-shop/secret", "shop", "10.0.2.3"},
		{"v-shop/near", "shop", "web"}, {"v-shop/far", "shop", "db-0.db.data"}, {"v-shop/plain", "shop", "web.plain~"}, {"v-shop/by-host", "shop", "web.v-shop~"},
		{"v-shop/out", "shop", "billing.prod~"}, {"v-shop/beside", "shop", "stranger.v-shop~"}, {"v-shop/rival", "shop", "secret.rival-shop~"},
		{"v-shop/guess", "shop", "secret.shop~"}, {"rival-shop/plain", "shop", "web.plain~"}, {"rival-shop/near", "shop", "web"},
	} {
		w.addMapped(t, twin[0], twin[1], twin[2])
	}
	w.host.PutSlice(index.NewSlice(ref("v-data/db"), "db", nil, []index.Endpoint{{Addr: netip.MustParseAddr("10.1.0.1"), Pod: "db-0"}}))
	r := w.resolver(t, "host")
	always := []string{
		"near.v-shop~ A => found web.v-shop~ 10.0.0.2",
		"by-host.v-shop~ A => found web.v-shop~ 10.0.0.2",
		"near.rival-shop~ A => found web.rival-shop~ 10.0.2.2",
	}
	confined := func() {
		t.Helper()
		check(t, r, always...)
		for _, alias := range []string{"v-shop/out", "v-shop/beside", "v-shop/rival", "v-shop/guess", "rival-shop/plain"} {
			if got := ask(r, ref(alias).Name+"."+ref(alias).Namespace+suffix+".", 1); got.Outcome != resolve.Dangling {
				t.Errorf("%s is %s", alias, got.Outcome)
			}
		}
	}
	unowned := func() {
		t.Helper()
		confined()
		check(t, r, "far.v-shop~ A => outside db-0.db.data. ?db-0.db.data.", "link-x-plain-x-v.h~ A => outside web.shop. ?web.shop.")
	}

	// The Services arrive before their Namespaces do.
	unowned()
	w.host.PutOwnedNamespace("v-shop", vc())
	w.host.PutOwnedNamespace("v-data", vc())
	w.host.PutOwnedNamespace("rival-shop", vcluster.ID{Namespace: "rival", Name: "v"})
	confined()
	check(t, r,
		"far.v-shop~ A => found db-0.db.v-data~ 10.1.0.1",
		"plain.v-shop~ A => found web-x-plain-x-v.h~ 10.0.0.1",
		"link-x-plain-x-v.h~ A => found web.v-shop~ 10.0.0.2")
	chain := r.Follow(ref("h/link-x-plain-x-v"))
	if chain.End != resolve.EndService || !slices.Contains(chain.Consulted, chain.Service.Names()[1]) {
		t.Errorf("the chain is %+v", chain)
	}

	w.host.PutOwnedNamespace("v-shop", vcluster.ID{Namespace: "h", Name: "other"})
	unowned()
	w.host.PutOwnedNamespace("v-shop", vc())
	w.host.DeleteNamespace("v-shop")
	unowned()
}
