package index

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

func ref(i int) kubename.Ref {
	return kubename.Ref{Namespace: fmt.Sprint("ns-", i%3), Name: fmt.Sprint("svc-", i)}
}

func addr(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}) }

func origin(i int) vcluster.Origin {
	return vcluster.Origin{VCluster: vcluster.ID{Namespace: ref(i).Namespace, Name: "vc"}, Virtual: ref(i)}
}

func sliceOf(service kubename.Ref, name string, addrs ...netip.Addr) *Slice {
	var endpoints []Endpoint
	for _, a := range addrs {
		endpoints = append(endpoints, Endpoint{Addr: a})
	}
	return NewSlice(service, name, nil, endpoints)
}

// model is an index made of plain maps.
type model struct {
	services map[int]netip.Addr
	slices   map[int]modelSlice
}

type modelSlice struct {
	service int
	addrs   []netip.Addr
}

const modelSize = 90

// sliceRef names slice i. It can belong to any Service whose number is the same modulo 3.
func sliceRef(i int) kubename.Ref {
	return kubename.Ref{Namespace: ref(i).Namespace, Name: fmt.Sprint("slice-", i)}
}

func (m *model) putService(c *Index, i int) {
	c.PutService(&Service{Ref: ref(i), Addrs: []netip.Addr{m.services[i]}, HostLabel: ref(i).Name, Origin: new(origin(i))})
}

func (m *model) putSlice(c *Index, i int) {
	c.PutSlice(sliceOf(ref(m.slices[i].service), sliceRef(i).Name, m.slices[i].addrs...))
}

func (m *model) change(c *Index, r *rand.Rand) {
	switch i := r.IntN(modelSize); r.IntN(4) {
	case 0:
		m.services[i] = addr(i + modelSize*r.IntN(2))
		m.putService(c, i)
	case 1:
		delete(m.services, i)
		c.DeleteService(ref(i))
	case 2:
		s := modelSlice{service: i%3 + 3*r.IntN(modelSize/3)}
		for range 1 + r.IntN(5) {
			s.addrs = append(s.addrs, addr(r.IntN(1+r.IntN(2)*(modelSize-1)))) // one address is in most slices
		}
		m.slices[i] = s
		m.putSlice(c, i)
	case 3:
		delete(m.slices, i)
		c.DeleteSlice(sliceRef(i))
	}
}

func (m *model) relistWithout(c *Index, r *rand.Rand) {
	relist := c.BeginRelist("")
	for i := range modelSize {
		if r.IntN(4) == 0 {
			delete(m.services, i)
			delete(m.slices, i)
		}
		if _, ok := m.services[i]; ok {
			m.putService(c, i)
		}
		if _, ok := m.slices[i]; ok {
			m.putSlice(c, i)
		}
	}
	relist.SweepServices()
	relist.SweepSlices()
}

func (m *model) compare(t *testing.T, c *Index) {
	t.Helper()
	endpoints := 0
	wantAddrs, wantServices := map[int][]netip.Addr{}, map[netip.Addr]map[kubename.Ref]bool{}
	for _, s := range m.slices {
		s.addrs = slices.Compact(slices.SortedFunc(slices.Values(s.addrs), netip.Addr.Compare))
		endpoints += len(s.addrs)
		wantAddrs[s.service] = append(wantAddrs[s.service], s.addrs...)
		for _, a := range s.addrs {
			if wantServices[a] == nil {
				wantServices[a] = map[kubename.Ref]bool{}
			}
			wantServices[a][ref(s.service)] = true
		}
	}
	if got, want := c.Size(), (Size{Services: len(m.services), Slices: len(m.slices), Endpoints: endpoints}); got != want {
		t.Fatalf("the size is %+v, want %+v", got, want)
	}
	for i := range modelSize {
		s := c.Service(ref(i))
		want, exists := m.services[i]
		if (s != nil) != exists || exists && s.Addrs[0] != want || c.Twin(origin(i)) != s || c.ByHostLabel(ref(i).Name) != s {
			t.Fatalf("%s is %+v, want the address %v by every index", ref(i), s, want)
		}
		for _, a := range []netip.Addr{addr(i), addr(i + modelSize)} {
			if got := c.ServiceAt(a); (got != nil) != (a == want) {
				t.Fatalf("%v belongs to %+v", a, got)
			}
		}
		var addrs []netip.Addr
		for _, slice := range c.Slices(ref(i)) {
			for j := range slice.Len() {
				addrs = append(addrs, slice.At(j).Addr)
			}
		}
		slices.SortFunc(addrs, netip.Addr.Compare)
		if slices.SortFunc(wantAddrs[i], netip.Addr.Compare); !slices.Equal(addrs, wantAddrs[i]) {
			t.Fatalf("%s has the endpoints %v, want %v", ref(i), addrs, wantAddrs[i])
		}
		services := map[kubename.Ref]bool{}
		for service := range c.EndpointsAt(addr(i)) {
			services[service] = true
		}
		if !maps.Equal(services, wantServices[addr(i)]) {
			t.Fatalf("%v is an endpoint of %v, want %v", addr(i), services, wantServices[addr(i)])
		}
	}
}

func TestRandomWritesAgreeWithPlainMaps(t *testing.T) {
	for seed := range uint64(5) {
		r := rand.New(rand.NewPCG(seed, 0))
		c, m := &Index{}, &model{services: map[int]netip.Addr{}, slices: map[int]modelSlice{}}
		for round := range 60 {
			for range 50 {
				m.change(c, r)
			}
			if round%10 == 9 {
				m.relistWithout(c, r)
			}
			m.compare(t, c)
		}
	}
}

func TestAReaderNeverMissesWhatStays(t *testing.T) {
	var c Index
	put := func(version int) {
		c.PutService(&Service{Ref: ref(0), Addrs: []netip.Addr{addr(0)}, Ports: []Port{{Number: int32(version)}}})
		c.PutSlice(sliceOf(ref(0), "stays", addr(1), addr(2+version%100)))
	}
	put(0)
	var done atomic.Bool
	var readers sync.WaitGroup
	readers.Go(func() {
		for !done.Load() {
			found := false
			for range c.EndpointsAt(addr(1)) {
				found = true
			}
			if c.Service(ref(0)) == nil || c.ServiceAt(addr(0)) == nil || len(c.Slices(ref(0))) != 1 || !found {
				t.Error("a Service or an endpoint was missing for a moment")
				return
			}
		}
	})
	// The tables grow, and fill with removed entries, while the one Service is rewritten.
	for i := 1; i < 10000; i++ {
		put(i)
		c.PutService(&Service{Ref: ref(i), Addrs: []netip.Addr{addr(i)}})
		if i%3 != 0 {
			c.DeleteService(ref(i))
		}
	}
	done.Store(true)
	readers.Wait()
}

func TestChurnDoesNotGrowATable(t *testing.T) {
	var c Index
	for i := range 20000 {
		c.PutService(&Service{Ref: ref(i)})
		c.DeleteService(ref(i - 10))
	}
	if slots := len(c.services.slots.Load().entries); slots > 64 {
		t.Errorf("10 Services take %d slots", slots)
	}
}

func TestARelistOfOneNamespaceSweepsOnlyThat(t *testing.T) {
	var c Index
	for i := range 6 {
		c.PutService(&Service{Ref: ref(i)})
	}
	relist := c.BeginRelist(ref(0).Namespace)
	c.PutService(&Service{Ref: ref(0)})
	if c.Service(ref(3)) == nil {
		t.Error("a Service went before the list had ended")
	}
	relist.SweepServices()
	if c.Service(ref(3)) != nil || c.Size().Services != 5 {
		t.Errorf("%d Services are left, want all but %s", c.Size().Services, ref(3))
	}
}

func TestTheOldestOfServicesThatTranslateAlikeHasTheHostName(t *testing.T) {
	var c Index
	c.PutService(&Service{Ref: ref(1), HostLabel: "same", Age: Age{Created: 5, Revision: 20}})
	c.PutService(&Service{Ref: ref(2), HostLabel: "same", Age: Age{Created: 5, Revision: 10}})
	c.PutService(&Service{Ref: ref(2), HostLabel: "same", Age: Age{Created: 5, Revision: 30}, Target: "edited."})
	if got := c.ByHostLabel("same"); got.Ref != ref(2) {
		t.Errorf("%s has it", got)
	}
	c.DeleteService(ref(2))
	if got := c.ByHostLabel("same"); got.Ref != ref(1) {
		t.Errorf("after a delete, %s has it", got)
	}
}

func TestASliceGivesBackItsEndpoints(t *testing.T) {
	want := []Endpoint{{Addr: netip.MustParseAddr("fd00::1")}, {Addr: netip.MustParseAddr("fd00::2"), Hostname: "db-1", Pod: "db-1"}}
	s := NewSlice(ref(0), "slice", nil, want)
	if got := []Endpoint{s.At(0), s.At(1)}; s.Len() != 2 || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnAddressInManySlicesMakesNoLongRun(t *testing.T) {
	var c Index
	const count = 2000
	for i := range count {
		c.PutSlice(sliceOf(ref(i), "same"+ref(i).Name, addr(1), addr(1)))
	}
	found := 0
	for _, endpoints := range c.EndpointsAt(addr(1)) {
		found += endpoints.Len()
	}
	if found != count || c.slicesByAddr.table.live > maxPerAddr {
		t.Errorf("%d endpoints are found, and %d are under one key", found, c.slicesByAddr.table.live)
	}
	for i := range count {
		c.DeleteSlice(kubename.Ref{Namespace: ref(i).Namespace, Name: "same" + ref(i).Name})
	}
	if c.Size() != (Size{}) || c.slicesByAddr.overflow.live > 0 {
		t.Errorf("%+v is left", c.Size())
	}
}

func TestSelectingPortsAgreesWithAScan(t *testing.T) {
	ports := []Port{
		{Name: "b", Protocol: "udp"}, {Name: "a", Protocol: "tcp"}, {Protocol: "tcp"},
		{Name: "d", Protocol: "sctp"}, {Name: "c", Protocol: "tcp"}, {Name: "e", Number: NoPort},
	}
	sortPorts(ports)
	for _, name := range []string{"", "a", "b", "c", "d", "e", "absent"} {
		for _, protocol := range []string{"", "tcp", "udp", "sctp", "absent"} {
			want := slices.DeleteFunc(slices.Clone(ports), func(p Port) bool { return name != "" && p.Name != name || protocol != "" && p.Protocol != protocol })
			if got := SelectPorts(ports, name, protocol); !slices.Equal(got, want) {
				t.Errorf("_%s._%s: got %v, want %v", name, protocol, got, want)
			}
		}
	}
}
