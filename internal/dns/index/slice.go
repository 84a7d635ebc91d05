package index

import (
	"bytes"
	"hash/fnv"
	"net/netip"
	"slices"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// Endpoint is one ready address of an EndpointSlice.
type Endpoint struct {
	Addr     netip.Addr
	Hostname string
	Pod      PodID
}

// PodID stands for a pod's name in eight bytes. It is only compared among the pods of one
// Service, so a contrived collision cannot reach beyond its author's own pods. Zero is no pod.
type PodID uint64

// IdentifyPod returns the PodID of a pod's name.
func IdentifyPod(name string) PodID {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name))
	return PodID(h.Sum64())
}

// Slice is what DNS needs of an EndpointSlice: its ready endpoints, a column for each field,
// so that a field that no endpoint has costs nothing. It does not change once it is in an Index.
type Slice struct {
	Service kubename.Ref
	Name    string
	Ports   []Port

	addrs     []byte
	hostnames []string
	pods      []PodID
	epoch     uint32 // the writer's alone
	width     uint8
}

// NewSlice packs endpoints, which must all be of one address family.
func NewSlice(service kubename.Ref, name string, ports []Port, endpoints []Endpoint) *Slice {
	s := &Slice{Service: service, Name: name, Ports: ports, width: 16}
	if len(endpoints) > 0 && endpoints[0].Addr.Is4() {
		s.width = 4
	}
	s.addrs = make([]byte, 0, len(endpoints)*int(s.width))
	for i, e := range endpoints {
		wide := e.Addr.As16()
		s.addrs = append(s.addrs, wide[16-s.width:]...)
		if e.Hostname != "" {
			if s.hostnames == nil {
				s.hostnames = make([]string, len(endpoints))
			}
			s.hostnames[i] = e.Hostname
		}
		if e.Pod != 0 {
			if s.pods == nil {
				s.pods = make([]PodID, len(endpoints))
			}
			s.pods[i] = e.Pod
		}
	}
	return s
}

// Len is the number of endpoints.
func (s *Slice) Len() int { return len(s.addrs) / int(s.width) }

// At returns endpoint i.
func (s *Slice) At(i int) Endpoint {
	e := Endpoint{Addr: s.addr(i)}
	if s.hostnames != nil {
		e.Hostname = s.hostnames[i]
	}
	if s.pods != nil {
		e.Pod = s.pods[i]
	}
	return e
}

func (s *Slice) addr(i int) netip.Addr {
	width := int(s.width)
	addr, _ := netip.AddrFromSlice(s.addrs[i*width : (i+1)*width])
	return addr
}

func (s *Slice) ref() kubename.Ref {
	return kubename.Ref{Namespace: s.Service.Namespace, Name: s.Name}
}

func (s *Slice) equal(o *Slice) bool {
	return s.Service == o.Service && s.width == o.width && bytes.Equal(s.addrs, o.addrs) &&
		slices.Equal(s.Ports, o.Ports) && slices.Equal(s.hostnames, o.hostnames) && slices.Equal(s.pods, o.pods)
}

// sliceSet is all the slices of one Service. It is replaced whole, so a reader never sees an
// endpoint that moves between slices as absent from both.
type sliceSet struct {
	slices []*Slice // never empty
}
