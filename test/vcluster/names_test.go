package vcluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

func withOptions(lines ...string) string {
	return fmt.Sprintf("controlPlane: {coredns: {deployment: {pods: {annotations: {vclusterdns/options: %q}}}}}", strings.Join(lines, "\n"))
}

// wantAnswer waits until `dig +short` prints these words, in any order.
func (c client) wantAnswer(t *testing.T, question, want string) {
	t.Helper()
	lab.Eventually(t, func() error {
		output, err := c.exec(t, append([]string{"dig", "+short"}, strings.Fields(question)...)...)
		if got := slices.Sorted(strings.FieldsSeq(output)); err == nil && !slices.Equal(got, slices.Sorted(strings.FieldsSeq(want))) {
			return fmt.Errorf("%s: got %q, want %q", question, output, want)
		}
		return err
	})
}

const members = `
{apiVersion: v1, kind: Namespace, metadata: {name: queue}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: queue, name: client}, spec: {selector: {app: kafka}, ports: [{port: 8080}]}}
---
apiVersion: v1
kind: Service
metadata: {namespace: queue, name: kafka}
spec: {clusterIP: None, selector: {app: kafka}, ports: [{name: http, port: 8080}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {namespace: queue, name: kafka}
spec:
  serviceName: kafka
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: kafka}}
  template:
    metadata: {labels: {app: kafka}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: member
          image: ` + node.ToolsImage + `
          command: [sh, -c, 'hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp']
`

// TestNames is one story, since a vCluster takes long to start.
func TestNames(t *testing.T) {
	apply(t, env.Host, node.WebServer("mapped", "billing", "the bill")+node.WebServer("mapped", "ledger", "the ledger"))
	const hostDNS, rule = "host_dns " + node.HostDNS, "map service shop/invoices host-service mapped/billing"
	fleet := []string{dropIn, withOptions(hostDNS, rule, "map hostname *.corp.example hostname *.store.svc.cluster.local")}
	one, two := shared(t, fleet...), install(t, "team-b/two", fleet...)
	t.Run("two vClusters map names from one file", func(t *testing.T) {
		for _, v := range []*tenant{one, two} {
			apply(t, v.Cluster, node.WebServer("store", "own", v.Name))
			v.wantPage(t, "http://invoices.shop", "the bill")
			v.wantPage(t, "http://own.corp.example", v.Name)
		}
	})

	const replica = "networking: {replicateServices: {fromHost: [{from: team-a/kafka-x-queue-x-dev, to: queue/kafka}]}}"
	two.upgrade(t, dropIn, sidecarValues(), sliceRule, replica,
		withOptions(hostDNS, "map service oops", strings.Replace(rule, "billing", "ledger", 1)))
	t.Run("one upgrade changes a rule, and a mistake costs one line", func(t *testing.T) {
		two.wantPage(t, "http://invoices.shop", "the ledger")
		two.wantNoName(t, "http://own.corp.example")
		two.waitForDoctor(t, func(report checkup) bool {
			return slices.ContainsFunc(report.Findings, func(f finding) bool {
				return f.Check == "broken-option" && strings.Contains(f.Problem, "vclusterdns/options:2")
			})
		})
	})

	t.Run("a StatefulSet's members are reached by the names that they advertise", func(t *testing.T) {
		apply(t, one.Cluster, members)
		t.Cleanup(func() {
			_, err := one.Kubectl(context.Background(), "delete", "namespace", "queue")
			lab.Check(t, err)
		})
		installResolver(t, "resolver: {expose: [{vcluster: team-a/dev, namespaces: [queue]}]}")
		wantMembers := func() (address string) {
			t.Helper()
			_, err := one.ReadyPods(t.Context(), "queue", "app=kafka", 3)
			lab.Check(t, err)
			for _, member := range []string{"kafka-0", "kafka-1", "kafka-2"} {
				for _, from := range []client{one.client, two.client, podOnHost(t)} {
					from.wantPage(t, "http://"+member+".kafka.queue.svc.cluster.local:8080", member)
				}
			}
			address, err = one.Kubectl(t.Context(), "-n", "queue", "get", "pod", "kafka-1", "-o", "jsonpath={.status.podIP}")
			lab.Check(t, err)
			two.wantAnswer(t, "kafka-1.kafka.queue.svc.cluster.local", address)
			return address
		}
		before := wantMembers()
		var records string
		for member := range 3 {
			records += fmt.Sprintf("0 33 8080 kafka-%d.kafka-x-queue-x-dev.team-a.svc.cluster.local.\n", member)
		}
		podOnHost(t).wantAnswer(t, "SRV _http._tcp.kafka-x-queue-x-dev.team-a.svc.cluster.local", records)
		if names, err := one.exec(t, "dig", "+short", "-x", before); err != nil || !strings.HasPrefix(names, "kafka-1.kafka.queue.") {
			t.Errorf("the reverse lookup gives %q, %v", names, err)
		}
		kubectlIn(t, one.Cluster, "queue", "delete", "pod", "kafka-1")
		if wantMembers() == before {
			t.Error("the member has not moved")
		}
	})

	t.Run("removing the annotation and the image leaves stock working", func(t *testing.T) {
		two.upgrade(t)
		two.wantPage(t, "http://own.store", two.Name)
		two.wantNoName(t, "http://invoices.shop")
	})
}
