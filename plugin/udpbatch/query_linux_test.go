package udpbatch

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// oddPackets are requests of every kind, each also cut short and damaged.
func oddPackets(t *testing.T) (packets [][]byte) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	add := func(name string, edit func(*dns.Msg)) {
		m := new(dns.Msg).SetQuestion(name, dns.TypeTXT)
		edit(m)
		wire, err := m.Pack()
		lab.Check(t, err)
		packets = append(packets, wire, append(slices.Clone(wire), "trailing"...))
		for length := range min(len(wire), 100) {
			packets = append(packets, slices.Clone(wire[:length]))
		}
		for range 50 {
			damaged := slices.Clone(wire)
			damaged[2+random.IntN(len(wire)-2)] = byte(random.Uint32())
			packets = append(packets, damaged)
		}
	}
	for _, name := range strings.Fields("who. WhO.CaSe. panic. silent. fail. big. twice. closed. unpackable. raw.") {
		add(name, func(*dns.Msg) {})
	}
	record := &dns.TXT{Hdr: dns.RR_Header{Name: ".", Rrtype: dns.TypeTXT, Class: dns.ClassINET}, Txt: []string{"x"}}
	for _, edit := range []func(*dns.Msg){
		func(m *dns.Msg) { m.SetEdns0(1232, true) },
		func(m *dns.Msg) { m.SetEdns0(4096, false) },
		func(m *dns.Msg) { m.SetEdns0(1232, false).IsEdns0().SetVersion(1) },
		func(m *dns.Msg) {
			m.SetEdns0(1232, false).IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_PADDING{Padding: make([]byte, 600)}}
		},
		func(m *dns.Msg) { m.Response = true },
		func(m *dns.Msg) { m.Zero, m.Truncated, m.CheckingDisabled, m.Question = true, true, true, nil },
		func(m *dns.Msg) { m.Question = append(m.Question, m.Question[0]) },
		func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS },
		func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate },
		func(m *dns.Msg) { m.Opcode, m.Answer = dns.OpcodeNotify, []dns.RR{record} },
		func(m *dns.Msg) { m.Answer = []dns.RR{record, record} },
		func(m *dns.Msg) { m.Extra = []dns.RR{record, record, record} },
		func(m *dns.Msg) { m.SetTsig("key.", dns.HmacSHA256, 300, 1) },
	} {
		add("big.", edit)
		add("who.", edit)
	}
	for id, wire := range packets {
		if len(wire) >= 2 {
			binary.BigEndian.PutUint16(wire, uint16(id))
		}
	}
	return packets
}

// observed is all that a client and an operator can see of a run.
type observed struct {
	Replies, Log, Metrics []string
}

func observe(t *testing.T, packets [][]byte, directives ...string) (o observed) {
	t.Helper()
	metricsAddr, err := lab.FreeAddr()
	lab.Check(t, err)
	s := start(t, block(".", append(directives, "prometheus "+metricsAddr, `log . "{remote} {>id} {type} {name} {proto} {size} {rcode} {>rflags} {rsize}"`)...))
	// Each few packets have a socket, which holds their replies until the server has stopped.
	var clients []client
	pace := dial(t, s.addr)
	pace.expectBatched("", slices.Contains(directives, Name))
	for chunk := range slices.Chunk(packets, 25) {
		clients = append(clients, dial(t, s.addr))
		for _, wire := range chunk {
			_, err := clients[len(clients)-1].Write(wire)
			lab.Check(t, err)
		}
		pace.send("pace.")
		pace.expect("pace.")
	}
	s.stop()

	wire := make([]byte, dns.MaxMsgSize)
	for _, c := range clients {
		raw, err := c.Conn.Conn.(*net.UDPConn).SyscallConn()
		lab.Check(t, err)
		lab.Check(t, raw.Control(func(fd uintptr) {
			for n, err := unix.Read(int(fd), wire); err == nil; n, err = unix.Read(int(fd), wire) {
				o.Replies = append(o.Replies, fmt.Sprintf("%x", wire[:n]))
			}
		}))
	}
	o.Log = slices.DeleteFunc(strings.Split(strings.ReplaceAll(logged.take(), s.port+`"`, `PORT"`), "\n"), regexp.MustCompile(`pace\.|batche[ds]`).MatchString)
	families, err := prometheus.DefaultGatherer.Gather()
	lab.Check(t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if labels := fmt.Sprint(metric.GetLabel()); strings.Contains(labels, s.addr) {
				count := metric.GetCounter().GetValue() + float64(metric.GetHistogram().GetSampleCount())
				o.Metrics = append(o.Metrics, fmt.Sprint(family.GetName(), strings.ReplaceAll(labels, s.addr, ""), count))
			}
		}
	}
	slices.Sort(o.Replies)
	slices.Sort(o.Log)
	return o
}

func TestRepliesLogsAndMetricsAreTheSameAsWithout(t *testing.T) {
	packets := oddPackets(t)
	// Without a key, tsig refuses each signed request in a reply that has a TSIG record itself.
	for _, other := range []string{"", "tsig"} {
		want, got := observe(t, packets, other), observe(t, packets, other, Name)
		if len(want.Replies) < len(packets)/2 || len(want.Log) < 300 || len(want.Metrics) < 10 {
			t.Fatalf("%d packets gave only %d replies, %d lines and %d metrics", len(packets), len(want.Replies), len(want.Log), len(want.Metrics))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("with %q (-without +with):\n%s", other, diff)
		}
	}
}
