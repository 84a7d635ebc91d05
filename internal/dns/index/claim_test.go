package index

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

func TestATenantsSliceIsItsOwnersWhateverTheOrderOfWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	onHost := func(name string) kubename.Ref { return kubename.Ref{Namespace: "h", Name: name} }
	virtualNames := []string{"db", "admin", "db-x-a-x-v"}
	hostNames := []string{"db", "admin", "db-x-a-x-v", "db-x-b-x-v", "db-x-a-x-w", "admin-x-a-x-v", "db-x-a-x-v-x-a-x-v"}

	var c Index
	twins := map[kubename.Ref]*vcluster.Origin{} // Those without a selector.
	claims := map[int]vcluster.SliceClaim{}      // By the number of the slice, which is also that of its address.
	owned := 0
	for range 3000 {
		origin := vcluster.Origin{
			VCluster: vcluster.ID{Namespace: "h", Name: pick("v", "v", "w")},
			Virtual:  kubename.Ref{Namespace: pick("a", "a", "b"), Name: pick(virtualNames...)},
		}
		twin, i := origin.VCluster.HostService(origin.Virtual), random.IntN(6)
		switch change := pick("twin", "twin", "twin with selector", "host Service", "no Service", "slice", "slice", "no slice"); change {
		case "twin":
			twins[twin] = &origin
			c.PutService(&Service{Ref: twin, Origin: new(origin), Selectorless: true})
		case "twin with selector":
			delete(twins, twin)
			c.PutService(&Service{Ref: twin, Origin: new(origin)})
		case "host Service":
			delete(twins, twin)
			c.PutService(&Service{Ref: twin})
		case "no Service":
			delete(twins, twin)
			c.DeleteService(twin)
		case "slice":
			claims[i] = vcluster.SliceClaim{
				Labelled: onHost(pick(hostNames...)), VCluster: origin.VCluster.Name, VirtualNamespace: origin.Virtual.Namespace,
			}
			s := sliceOf(claims[i].Labelled, fmt.Sprint(i), addr(i))
			s.Claim = new(claims[i])
			c.PutSlice(s)
		case "no slice":
			delete(claims, i)
			c.DeleteSlice(onHost(fmt.Sprint(i)))
		}

		count, mislabelled := map[kubename.Ref]int{}, map[kubename.Ref]bool{}
		for i, claim := range claims {
			owner, hasOwner := claim.Owner(func(ref kubename.Ref) *vcluster.Origin { return twins[ref] })
			var byAddr kubename.Ref
			for service := range c.EndpointsAt(addr(i)) {
				byAddr = service
			}
			listed := slices.Contains(c.Slices(owner), c.Slice(onHost(fmt.Sprint(i))))
			if byAddr != owner || listed != hasOwner || c.MislabelledAt(addr(i)) != (owner != claim.Labelled) {
				t.Fatalf("%+v is %q's, but its address is %q's, and it is listed: %v", claim, owner, byAddr, listed)
			}
			if hasOwner {
				count[owner]++
				owned++
			}
			if owner != claim.Labelled {
				mislabelled[owner], mislabelled[claim.Labelled] = true, true
			}
		}
		for _, name := range hostNames {
			if ref := onHost(name); len(c.Slices(ref)) != count[ref] || c.Mislabelled(ref) != mislabelled[ref] {
				t.Fatalf("%s has %d slices, want %d; mislabelled: %v", ref, len(c.Slices(ref)), count[ref], c.Mislabelled(ref))
			}
		}
	}
	c.BeginRelist("").SweepSlices()
	c.mislabelled.Range(func(service, _ any) bool {
		t.Errorf("with no slices, %v is still mislabelled", service)
		return true
	})
	if owned < 1000 || len(c.claims) > 0 {
		t.Errorf("%d owners were checked, and the claims %v are left", owned, c.claims)
	}
}
