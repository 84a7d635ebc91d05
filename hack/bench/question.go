//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	outsideName, outsideAddr = "www.example.org.", "192.0.2.80"

	// A question may lead to these in place of a Service.
	nowhere = service(-1)
	outside = service(-2)
)

type question struct {
	name  string
	qtype uint16
	to    service
}

func ask(s service) question { return question{s.dnsName(), dns.TypeA, s} }

// want is the right reply's lab.Summary while a headless Service's first backend has that spare.
func (q question) want(spare int) string {
	if q.to == nowhere {
		return "NXDOMAIN -"
	}
	words, s := []string{"NOERROR"}, q.to
	for s != outside && s.isAlias() {
		s = s.target()
		words = append(words, s.dnsName())
	}
	switch {
	case q.qtype == dns.TypeAAAA:
		return "NOERROR"
	case q.qtype == dns.TypePTR:
		words = append(words, s.dnsName())
	case q.qtype == dns.TypeSRV:
		for member := range s.backends() {
			words = append(words, fmt.Sprintf("8080:%s.%s", memberName(member), s.dnsName()))
		}
	case s == outside:
		words = append(words, outsideAddr)
	case s.isHeadless():
		words = append(words, slices.Sorted(slices.Values(s.backendAddrs(spare)))...)
	default:
		words = append(words, s.clusterIP())
	}
	return strings.Join(words, " ")
}

var translatedName = regexp.MustCompile(`-x-([^.]+)-x-` + benchVCluster.Name + `\.` + benchVCluster.Namespace + `\.`)

// check allows for where the servers differ with reason: ours gives translated names on the host and a
// CNAME for a mapped name, and stock leaves out the CNAMEs of a chain that ends without data.
func (q question) check(reply *dns.Msg) error {
	if reply.Truncated {
		return errors.New("the reply is truncated")
	}
	got := translatedName.ReplaceAllString(lab.Summary(reply), ".$1.")
	if strings.HasSuffix(q.name, mappedDomain) {
		got = strings.Replace(got, " "+q.to.dnsName(), "", 1)
	}
	if q.qtype == dns.TypeAAAA && q.to != nowhere {
		got, _, _ = strings.Cut(got, " ")
	}
	// Churn moves a backend between two addresses.
	if got != q.want(0) && got != q.want(1) {
		return fmt.Errorf("got %q, want %q", got, q.want(0))
	}
	return nil
}

// verify asks the server at addr, and checks the whole answer.
func (q question) verify(ctx context.Context, addr string) error {
	reply, err := lab.Exchange(ctx, "udp", addr, new(dns.Msg).SetQuestion(q.name, q.qtype).SetEdns0(4096, false))
	if err == nil {
		err = q.check(reply)
	}
	if err != nil {
		return fmt.Errorf("asked %s %s: %w", q.name, dns.TypeToString[q.qtype], err)
	}
	return nil
}
