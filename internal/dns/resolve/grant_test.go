package resolve_test

import (
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

func TestEachServiceOutsideTheFirstAliasesNamespaceMustGrantIt(t *testing.T) {
	const annotate = "annotate --overwrite service "
	for _, row := range []struct{ hop, end, want string }{
		{"front", " a , front", ""},
		{"*", "*", ""},
		{"front", "", "-n shop " + annotate + "web vclusterdns/allow-aliases-from=front"},
		{"front", "edge", "-n shop " + annotate + "web vclusterdns/allow-aliases-from=edge,front"},
		{"frontend,$(reboot)", "*", "-n edge " + annotate + "hop vclusterdns/allow-aliases-from=frontend,front"},
	} {
		w := newWorld("front/link -> back", "front/back -> hop.edge", "edge/hop -> web.shop", "shop/web 10.0.0.1")
		for name, grant := range map[string]string{"h/hop-x-edge-x-v": row.hop, "h/web-x-shop-x-v": row.end} {
			twin := *w.host.Service(ref(name))
			twin.SetRules(index.Rules{Grant: grant})
			w.host.PutService(&twin)
		}
		var got []string
		for _, missing := range w.resolver(t, "host").Follow(ref("h/link-x-front-x-v")).MissingGrants() {
			got = append(got, missing.Arguments())
		}
		if strings.Join(got, "; ") != row.want {
			t.Errorf("%+v: got %q", row, got)
		}
	}
}
