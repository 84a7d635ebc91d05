package faults

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

const (
	ringSize   = 10_000
	backends   = 5_000
	floodNames = 10_000
)

// The quiet tenant's questions flow throughout.
func TestATenantsWorst(t *testing.T) {
	store := ownCluster(t).store
	all := startBothSides(t, newAccount(t))
	noisy := tenant{vcluster.ID{Namespace: strings.Repeat("n", 63), Name: "vc"}}
	var made []bulk.Object
	defer func() { inParallel(t, len(made), func(i int) error { return store.Delete(t.Context(), made[i]) }) }()
	create := func(t *testing.T, objects []bulk.Object) {
		t.Helper()
		inParallel(t, len(objects), func(i int) error { return store.Put(t.Context(), objects[i]) })
		made = append(made, objects...)
		all.seeChange() // a watch keeps the order of writes
	}
	create(t, []bulk.Object{noisy.namespace()})

	for _, test := range []struct {
		name    string
		objects []bulk.Object
		ask     func(*testing.T, server, tenant)
		maxMiB  float64
	}{
		{"10,000 aliases in one ring", ring(noisy), askRing, 10},
		{"a headless Service with 5,000 backends", hugeHeadless(noisy), askHugeHeadless, 2},
		{"names of the greatest length", longNames(noisy), askLongNames, 1},
		{"a flood of random names", nil, askRandomNames, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			before := []float64{all[0].liveHeap(), all[1].liveHeap()}
			create(t, test.objects)
			for i, s := range all {
				test.ask(t, s, noisy)
				grown := s.liveHeap() - before[i]
				t.Logf("the heap grew by %.1f MiB", grown)
				if grown > test.maxMiB {
					t.Errorf("that is more than %g MiB", test.maxMiB)
				}
			}
			all.catchUp()
		})
	}
	all.wantLogged(noisy.Namespace, 0)
}

func inParallel(t *testing.T, count int, do func(int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	lab.Check(t, group.Wait())
}

func (s server) expect(t *testing.T, network string, q question, want string) error {
	reply, err := lab.Query(t.Context(), network, s.Addr, q.name, q.qtype)
	if err == nil {
		err = lab.Expect(reply, want)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", q, err)
	}
	return nil
}

func ringMember(i int) string { return fmt.Sprint("ring-", i%ringSize) }

func ring(v tenant) (objects []bulk.Object) {
	for i := range ringSize {
		objects = append(objects, v.alias(ringMember(i), v.name(ringMember(i+1))))
	}
	return objects
}

func askRing(t *testing.T, s server, v tenant) {
	inParallel(t, ringSize/10, func(i int) error { return s.expect(t, "udp", a(v.name(ringMember(10*i+9))), failure) })
	reply, err := lab.Query(t.Context(), "udp", s.Addr, v.name(ringMember(0)), dns.TypeA)
	lab.Check(t, err)
	if !strings.Contains(reply.String(), "alias loop") {
		t.Errorf("no Extended DNS Error names the loop:\n%s", reply)
	}
}

func backend(i int) string { return fmt.Sprintf("10.245.%d.%d", i/100, i%100) }

func hugeHeadless(v tenant) []bulk.Object {
	objects := []bulk.Object{v.service("huge", corev1.ClusterIPNone)}
	for number := range backends / 100 {
		var addrs []string
		for i := range 100 {
			addrs = append(addrs, backend(100*number+i))
		}
		objects = append(objects, v.slice("huge", number, addrs...))
	}
	return objects
}

func askHugeHeadless(t *testing.T, s server, v tenant) {
	name := v.name("huge")
	// Not even TCP has room for all: an A record takes 16 of its 65,535 bytes.
	for _, test := range []struct {
		network string
		qtype   uint16
		atLeast int
	}{{"udp", dns.TypeA, 50}, {"tcp", dns.TypeA, 4000}, {"udp", dns.TypeSRV, 5}, {"tcp", dns.TypeSRV, 400}} {
		reply, err := lab.Query(t.Context(), test.network, s.Addr, name, test.qtype)
		lab.Check(t, err)
		records := slices.Compact(strings.Fields(lab.Summary(reply))[1:])
		if reply.Rcode != dns.RcodeSuccess || !reply.Truncated || len(records) != len(reply.Answer) || len(records) < test.atLeast {
			t.Errorf("%+v: got rcode %d, TC %t, and %d distinct records of %d", test, reply.Rcode,
				reply.Truncated, len(records), len(reply.Answer))
		}
		for _, record := range records {
			dashed, _, _ := strings.Cut(strings.TrimPrefix(record, "8080:"), "."+name)
			if addr, _ := netip.ParseAddr(strings.ReplaceAll(dashed, "-", ".")); !netip.MustParsePrefix("10.245.0.0/18").Contains(addr) {
				t.Fatalf("%+v: %s is no backend", test, record)
			}
		}
	}
	inParallel(t, backends/100, func(number int) error {
		addr := backend(100*number + number)
		return s.expect(t, "udp", a(strings.ReplaceAll(addr, ".", "-")+"."+name), "NOERROR "+addr)
	})
}

func longName(i int) string { return fmt.Sprintf("l%02d%s", i, strings.Repeat("l", 60)) }

// longest pads a name to the 255 bytes that a message allows.
func longest(suffix string) string {
	padding := []byte(strings.Repeat("p", 253-len(suffix)))
	for i := 1; i < len(padding)-1; i += 60 {
		padding[i] = '.'
	}
	return string(padding) + "." + suffix
}

func longNames(v tenant) []bulk.Object {
	end := longName(resolve.MaxAliases)
	slice := v.slice(end, 0, "10.246.0.1")
	slice.Endpoints[0].Hostname = new(longName(99))
	objects := []bulk.Object{
		v.service(end, corev1.ClusterIPNone), slice,
		v.alias("far", longest("example.org.")), v.alias("deep", longest("svc.cluster.local.")),
		// The API server takes a label of any length, which no message can carry.
		v.alias("unwritable", strings.Repeat("u", 200)+".example.org"),
	}
	for i := range resolve.MaxAliases {
		objects = append(objects, v.alias(longName(i), v.name(longName(i+1))))
	}
	return objects
}

func askLongNames(t *testing.T, s server, v tenant) {
	chain := "NOERROR"
	for i := range resolve.MaxAliases {
		chain += " " + v.name(longName(i+1))
	}
	end := v.name(longName(resolve.MaxAliases))
	for q, want := range map[question]string{
		a(v.name(longName(0))):           chain + " 10.246.0.1",
		a(longName(99) + "." + end):      "NOERROR 10.246.0.1",
		{end, dns.TypeSRV}:               "NOERROR 8080:" + longName(99) + "." + end,
		a(longest(end)):                  noName,
		a(longest("svc.cluster.local.")): noName,
		a(v.name("far")):                 "NXDOMAIN " + longest("example.org."),
		a(v.name("unwritable")):          noName,
	} {
		if err := s.expect(t, "tcp", q, want); err != nil {
			t.Error(err)
		}
	}
	if got := summary(t.Context(), s.Addr, a(v.name("deep"))); !strings.HasPrefix(got, "NXDOMAIN ") {
		t.Errorf("an alias to the longest name in the zone got %q", got)
	}
	reply, err := lab.Exchange(t.Context(), "udp", s.Addr, new(dns.Msg).SetQuestion(v.name(longName(0)), dns.TypeA))
	if err != nil || reply.Rcode != dns.RcodeSuccess || !reply.Truncated {
		t.Errorf("the chain in 512 bytes: got %v (%v), want a truncated reply", reply, err)
	}
}

func askRandomNames(t *testing.T, s server, v tenant) {
	suffixes := []string{"cluster.local.", "svc.cluster.local.", "quiet.svc.cluster.local.",
		"quiet.pod.cluster.local.", v.name("huge"), v.name(ringMember(0))}
	qtypes := []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypeTXT}
	inParallel(t, floodNames, func(i int) error {
		random := rand.New(rand.NewPCG(uint64(i), 0))
		name := fmt.Sprintf(`r%x\%03d.%s`, random.Uint64(), random.IntN(256), suffixes[random.IntN(len(suffixes))])
		return s.expect(t, "udp", question{name, qtypes[random.IntN(len(qtypes))]}, noName)
	})
}
