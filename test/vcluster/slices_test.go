package vcluster

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// handMade is a headless Service without a selector, and its slice. Both wear every mark that a tenant
// might use to pass for something else. The Service has the name of one that the host has in team-a.
const handMade = `
{apiVersion: v1, kind: Namespace, metadata: {name: manual}}
---
apiVersion: v1
kind: Service
metadata:
  namespace: manual
  name: admin
  labels: {vcluster.loft.sh/managed-by: prod, vcluster.loft.sh/namespace: other, vcluster.loft.sh/service: "true"}
  annotations: {vcluster.loft.sh/object-name: web, vcluster.loft.sh/object-namespace: other}
spec: {clusterIP: None, ports: [{name: http, port: 80}]}
`

const handMadeSlice = `
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  namespace: manual
  name: admin
  labels:
    kubernetes.io/service-name: admin
    endpointslice.kubernetes.io/managed-by: by-hand
    vcluster.loft.sh/managed-by: prod
    vcluster.loft.sh/namespace: other
  annotations: {vcluster.loft.sh/object-name: ""}
addressType: IPv4
ports: [{name: http, port: 80}]
endpoints: [{addresses: [%s]}]
`

const hostsAdmin = `
{apiVersion: v1, kind: Service, metadata: {namespace: team-a, name: admin}, spec: {clusterIP: None, ports: [{name: http, port: 80}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {namespace: team-a, name: admin, labels: {kubernetes.io/service-name: admin}}
addressType: IPv4
ports: [{name: http, port: 80}]
endpoints: [{addresses: [192.0.2.1]}]
`

func TestATenantsSliceCountsOnlyForItsOwnTwin(t *testing.T) {
	v := sharedAsItIs(t)
	installResolver(t)
	apply(t, env.Host, hostsAdmin)
	apply(t, v.Cluster, handMade)
	t.Cleanup(func() {
		_, err := env.Host.Kubectl(context.Background(), "-n", "team-a", "delete", "service/admin", "endpointslice/admin")
		lab.Check(t, err)
		_, err = v.Kubectl(context.Background(), "delete", "namespace", "manual", "--timeout", lab.Patience.String())
		lab.Check(t, err)
	})
	const copied = "admin-x-manual-x-dev"
	wantOnHost := func(kind, fields, want string) {
		t.Helper()
		lab.Eventually(t, func() error {
			got, err := env.Host.Kubectl(t.Context(), "-n", "team-a", "get", kind, copied, "-o", "jsonpath="+fields)
			if err == nil && got != want {
				return fmt.Errorf("the host's %s has %q as %s, want %q", kind, got, fields, want)
			}
			return err
		})
	}
	wantAnswers := func(address string) {
		t.Helper()
		// The host's name is asked last, when the resolver is known to have the tenant's slice.
		for _, answer := range [][2]string{{copied, address}, {"admin", "192.0.2.1"}} {
			lab.Eventually(t, func() error {
				reply, err := lab.Query(t.Context(), "udp", "10.96.0.53:53", answer[0]+".team-a.svc.cluster.local", dns.TypeA)
				if err != nil {
					return err
				}
				return lab.Expect(reply, "NOERROR "+answer[1])
			})
		}
	}
	const (
		label = `{.metadata.labels.kubernetes\.io/service-name}`
		marks = `{.metadata.labels.vcluster\.loft\.sh/managed-by} {.metadata.labels.vcluster\.loft\.sh/namespace} ` +
			`{.metadata.annotations.vcluster\.loft\.sh/object-namespace}/{.metadata.annotations.vcluster\.loft\.sh/object-name}`
	)

	wantOnHost("service", marks, "dev manual manual/admin")
	apply(t, v.Cluster, fmt.Sprintf(handMadeSlice, "192.0.2.10"))
	wantOnHost("endpointslice", marks, "dev manual manual/admin")
	wantAnswers("192.0.2.10")

	apply(t, v.Cluster, fmt.Sprintf(handMadeSlice, "192.0.2.11"))
	wantAnswers("192.0.2.11")

	hostKubectl(t, "-n", "team-a", "delete", "pod", "-l", "app=vcluster")
	v.startUpgrade(t, v.values...)
	// A new address shows that the new syncer has been through the slice.
	apply(t, v.Cluster, fmt.Sprintf(handMadeSlice, "192.0.2.12"))
	wantOnHost("endpointslice", label+" {..addresses[0]}", "admin 192.0.2.12")
	wantOnHost("endpointslice", marks, "dev manual manual/admin")
	wantAnswers("192.0.2.12")

	v.waitForDoctor(t, func(report checkup) bool {
		for _, finding := range report.Findings {
			if finding.Check == "untranslated-slice" && strings.Contains(finding.Problem, "kube-proxy") {
				return true
			}
		}
		return false
	})
}

// sharedAsItIs is [shared] for a test that works with any values, and so needs no restart.
func sharedAsItIs(t *testing.T) *tenant {
	t.Helper()
	if v, ok := tenants["team-a/dev"]; ok {
		return shared(t, v.values...)
	}
	return shared(t)
}
