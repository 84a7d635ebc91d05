package vcluster

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

const (
	strictNamespace = `
{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {namespace: strict, name: all}
spec:
  hard: {requests.cpu: 2, limits.cpu: 8, requests.memory: 4Gi, limits.memory: 16Gi,
    requests.ephemeral-storage: 8Gi, limits.ephemeral-storage: 64Gi}
`
	// strictValues are what vCluster's own containers need there.
	strictValues = `
controlPlane:
  distro:
    k8s:
      resources: {requests: {ephemeral-storage: "0"}, limits: {ephemeral-storage: 1Gi}}
      securityContext: &restricted
        {runAsUser: 12345, runAsGroup: 12345, runAsNonRoot: true, allowPrivilegeEscalation: false,
         capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
  coredns:
    deployment: {resources: {requests: {ephemeral-storage: "0"}, limits: {ephemeral-storage: 1Gi}}}
    security: {podSecurityContext: {seccompProfile: {type: RuntimeDefault}}}
  statefulSet:
    resources: {limits: {cpu: 2}}
    security: {podSecurityContext: {fsGroup: 12345}, containerSecurityContext: *restricted}
`
)

func TestTheREADMEsSidecarRunsUnderPodSecurityAndAQuota(t *testing.T) {
	apply(t, env.Host, strictNamespace)
	readme := strings.ReplaceAll(lab.ReadPage(t, "../README.md").Example("controlPlane:"), guideVersion, node.Version)
	v := newTenant(t, "strict/tight")
	t.Cleanup(func() { v.remove(t) })
	v.startUpgrade(t, strictValues, readme)
	v.waitForDNS(t)
	wantEvent(t, v.Cluster, "shop", "SourceMissing", "prod/billing")

	for _, fault := range []struct{ name, from, to, check, cause string }{
		{"a quota", `(?s)resources:.*?256Mi, ephemeral-storage: 256Mi}`, "", "control-plane-not-ready", "failed quota: all: must specify"},
		{"Pod Security", `allowPrivilegeEscalation: false`, "allowPrivilegeEscalation: true", "control-plane-not-ready", "violates PodSecurity"},
		{"an image", `/endpoint-sync:`, "/mistyped:", "endpoint-sync-not-ready", "mistyped"},
	} {
		t.Run("doctor says that the control plane is stopped by "+fault.name, func(t *testing.T) {
			broken := regexp.MustCompile(fault.from).ReplaceAllString(readme, fault.to)
			v.release().Must(t, "upgrade", []string{labValues(), strictValues, broken})
			isIt := func(report checkup) bool {
				return slices.ContainsFunc(report.Findings, func(f finding) bool {
					return f.Check == fault.check && f.Severity == "error" && strings.Contains(f.Problem, fault.cause)
				})
			}
			v.waitForDoctor(t, isIt, "--all")
			t.Logf("%+v", v.waitForDoctor(t, isIt).Findings)
		})
	}
}
