package cli_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// diagnosis is the part of `doctor -o json` that is checked.
type diagnosis struct {
	Answers  int       `json:"answers"`
	Findings []finding `json:"findings"`
}

type finding struct {
	Check  string `json:"check"`
	Object struct {
		Side      string `json:"side"`
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"object"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}

func (f finding) String() string {
	return strings.TrimSpace(f.Check + " " + f.Object.Side + " " + strings.Trim(f.Object.Namespace+"/"+f.Object.Name, "/"))
}

// remedies has, for each finding as "CHECK SIDE OBJECT", a text that its remedy must hold.
type remedies map[string]string

// expectFindings runs doctor, and ends the test unless it has exactly these findings.
func expectFindings(t *testing.T, want remedies, flags ...string) diagnosis {
	t.Helper()
	ran := inLab(t, append([]string{"doctor", "-o", "json"}, flags...)...).expect(t, min(len(want), 1))
	report := decode[diagnosis](t, ran)
	seen := map[string]bool{}
	for _, f := range report.Findings {
		seen[f.String()] = true
		if remedy, ok := want[f.String()]; !ok || f.Problem == "" || !strings.Contains(f.Remedy, remedy) {
			t.Fatalf("unexpected finding %q; want %q, got %s", f, want, ran)
		}
	}
	if len(seen) != len(want) {
		t.Fatalf("want %q, got %s", want, ran)
	}
	return report
}

// quoted returns the part of a remedy that a user would copy.
func (d diagnosis) quoted(t *testing.T, pattern string) string {
	t.Helper()
	for _, f := range d.Findings {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(f.Remedy); match != nil {
			return match[1]
		}
	}
	t.Fatalf("no remedy matches %s: %+v", pattern, d.Findings)
	return ""
}

func withHostOptions(t *testing.T, options ...string) []string {
	t.Helper()
	return []string{"--host-corefile", writeFile(t, "Corefile", hostCorefile(options...))}
}

func pauseSyncer(t *testing.T) {
	t.Helper()
	virtual.PauseSyncer()
	t.Cleanup(func() {
		virtual.ResumeSyncer()
		lab.Check(t, env.Settle(context.Background()))
	})
}

// foreignAlias is the twin of an alias of the vCluster other/vc.
func foreignAlias(name, target string) string {
	return service("other/"+name+"-x-shop-x-vc", fmt.Sprintf(`labels: {vcluster.loft.sh/managed-by: vc, vcluster.loft.sh/namespace: shop},
  annotations: {vcluster.loft.sh/object-name: %s, vcluster.loft.sh/object-namespace: shop}`, name), "type: ExternalName, externalName: "+target)
}

// ingress is on the host, where vCluster puts it, with its backend's name translated.
func ingress(name, twin string) string {
	return object("networking.k8s.io/v1", "Ingress", "vcluster/"+name, "",
		"spec: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: "+twin+", port: {number: 80}}}}]}}]}")
}

func TestDoctorFindsNothingInAHealthyCluster(t *testing.T) {
	plant(t, virtual.Cluster, pod("kube-system/coredns", "labels: {k8s-app: vcluster-kube-dns}"))
	plant(t, env.Host, ingress("plain", "svc-a-x-a-x-vcluster"), ingress("by-twin", "translated-x-b-x-vcluster"),
		ingress("outside", "outside-x-b-x-vcluster"),
		object("v1", "ResourceQuota", "vcluster/roomy", "", "spec: {hard: {count/services: 100, services.nodeports: 0}}"))
	inLab(t, "doctor").expect(t, 0, "no findings", "as it will answer once installed")
	expectFindings(t, nil)
}

func TestDoctorFindsTheScenariosBrokenAliases(t *testing.T) {
	plantScenarioFaults(t)
	plant(t, virtual.Cluster, alias("b/no-pod", "db-9.db.a.svc"))
	expectFindings(t, remedies{
		"dangling-alias inside b/dangling":                     "Create what it points at",
		"dangling-alias inside b/no-pod":                       "correct the externalName",
		"dangling-alias inside b/address":                      "EndpointSlice",
		"dangling-alias inside b/escape":                       "`map service prod/billing host-service prod/billing`",
		"looping-alias inside b/ring-1":                        "vclusterdns explain b/ring-1",
		"looping-alias inside b/ring-2":                        "vclusterdns explain b/ring-2",
		"needs-allow-host host vcluster/escape-x-b-x-vcluster": "`allow_host vcluster/vcluster prod`",
	})
}

func TestDoctorPrintsWhatTheManualShows(t *testing.T) {
	plant(t, virtual.Cluster, alias("b/dangling", "gone.a.svc.cluster.local"))
	if diff := cmp.Diff(shownOutput(t, "vclusterdns doctor"), inLab(t, "doctor").expect(t, 1).stdout); diff != "" {
		t.Error(diff)
	}
}

func TestAnAliasToAHostServiceDanglesUnlessTheVClusterFallsBackToTheHost(t *testing.T) {
	plant(t, virtual.Cluster, alias("b/escape", "billing.prod.svc.cluster.local"))
	corefile, _ := corefileFor(t, "networking: {advanced: {fallbackHostCluster: true}}", "--host-dns", "127.0.0.1")
	allowed := withHostOptions(t, "allow_host * prod")
	expectFindings(t, nil, append(allowed, "--corefile", writeFile(t, "Corefile", corefile))...)

	toNode := strings.Replace(corefile, "forward . 127.0.0.1", "forward . /etc/resolv.conf", 1)
	expectFindings(t, remedies{"dangling-alias inside b/escape": "replicate it"},
		append(allowed, "--corefile", writeFile(t, "Corefile", toNode))...)
}

func TestTheAllowHostLineKeepsAnAliasWorking(t *testing.T) {
	lab.Check(t, virtual.EnsureNamespace(t.Context(), "prod"))
	plant(t, virtual.Cluster, replica("prod/billing", ours, "10.96.2.1"), alias("b/to-replica", "billing.prod.svc.cluster.local"))
	plant(t, env.Host, foreignAlias("source", "source-service.example.svc.cluster.local"))
	report := expectFindings(t, remedies{
		"needs-allow-host host vcluster/to-replica-x-b-x-vcluster": "`allow_host vcluster/vcluster prod`",
		"needs-allow-host host other/source-x-shop-x-vc":           "`allow_host other/vc example`",
	})
	lines := []string{report.quoted(t, "`(allow_host vcluster.*)`"), report.quoted(t, "`(allow_host other.*)`")}
	expectFindings(t, nil, withHostOptions(t, lines...)...)

	today := map[string]string{
		"to-replica-x-b-x-vcluster.vcluster.svc.cluster.local": "NOERROR billing.prod.svc.cluster.local. 10.96.2.1",
		"source-x-shop-x-vc.other.svc.cluster.local":           "NOERROR source-service.example.svc.cluster.local. 10.96.2.2",
	}
	expectAnswers(t, serve(t, hostCoreDNS, stockCorefile), today)
	expectAnswers(t, serve(t, hostCoreDNS, hostCorefile(lines...)), today)
}

const stockCorefile = ".:53 {\n ready\n kubernetes cluster.local\n forward . /etc/resolv.conf\n}\n"

func TestBothRemediesMendAnIngressInFrontOfAnAlias(t *testing.T) {
	plant(t, virtual.Cluster, alias("b/front", longName+".a.svc.cluster.local"))
	plant(t, env.Host, ingress("shop", "front-x-b-x-vcluster"))
	report := expectFindings(t,
		remedies{"ingress-to-alias host vcluster/shop": "externalName of b/front to " + hashedTwin + ".vcluster.svc.cluster.local"})

	expose := report.quoted(t, "`(expose .*)`")
	expectFindings(t, nil, withHostOptions(t, expose)...)
	expectAnswers(t, serve(t, hostCoreDNS, hostCorefile(expose)), map[string]string{
		longName + ".a.svc.cluster.local": "NOERROR " + hashedTwin + ".vcluster.svc.cluster.local. 10.96.1.3",
	})

	change(t, virtual.Cluster, alias("b/front", report.quoted(t, `externalName of \S+ to (\S+),`)))
	expectFindings(t, nil)
}

func TestDoctorReadsTheChartsCorefileAndFindsAnotherVClustersAliasToAnExposedName(t *testing.T) {
	plant(t, env.Host, foreignAlias("web", "svc-a.a.svc.cluster.local"))
	expectFindings(t, nil)

	rendered := helm(t, "--show-only", "templates/resolver.yaml", "--set", "resolver.enabled=true,resolver.image="+image,
		"--set-json", `resolver.expose=[{"vcluster": "vcluster/vcluster", "namespaces": ["a"]}]`).expect(t, 0).stdout
	documents := strings.Split(rendered, "\n---\n")
	plant(t, env.Host, documents[slices.IndexFunc(documents, func(d string) bool { return strings.Contains(d, "\nkind: ConfigMap\n") })])
	expectFindings(t, remedies{"alias-to-exposed-name host other/web-x-shop-x-vc": "write the target as a translated name"})
}

func TestDoctorFindsACorefileThatIsForAnotherVCluster(t *testing.T) {
	corefile, _ := corefileFor(t, "")
	plant(t, virtual.Cluster, corefileConfigMap(strings.Replace(corefile, "inside vcluster/vcluster", "inside other/vc", 1)))
	plant(t, env.Host, corefileConfigMap(strings.Replace(hostCorefile(), "host\n", "host other\n", 1)))
	expectFindings(t, remedies{
		"wrong-vcluster inside":              "--vcluster vcluster/vcluster",
		"dangling-alias inside b/translated": "",
		"namespace-not-watched host":         "Add vcluster to the `host` line",
	})
}

func TestDoctorFindsMissingTwins(t *testing.T) {
	lab.Check(t, virtual.EnsureNamespace(t.Context(), "b-x-a"))
	pauseSyncer(t)
	plant(t, virtual.Cluster, alias("b/unsynced", "svc-a.a"), alias("b-x-a/pay", "svc-a.a"))
	expectFindings(t, remedies{
		"missing-twin inside b/unsynced": "the syncer's log",
		"missing-twin inside b-x-a/pay":  "Rename one of the two",
	})
}

func TestDoctorFindsAMissingKubeDNS(t *testing.T) {
	services := virtual.Client.CoreV1().Services("kube-system")
	original, err := services.Get(t.Context(), "kube-dns", metav1.GetOptions{})
	lab.Check(t, err)
	t.Cleanup(func() {
		original.ResourceVersion, original.UID, original.ManagedFields = "", "", nil
		_, err := services.Create(context.Background(), original, metav1.CreateOptions{})
		lab.Check(t, err)
		lab.Check(t, env.Settle(context.Background()))
	})
	want := remedies{"missing-kube-dns inside kube-system/kube-dns": "Restart vCluster's control plane"}

	pauseSyncer(t)
	lab.Check(t,
		env.Host.Client.CoreV1().Services("vcluster").Delete(t.Context(), "kube-dns-x-kube-system-x-vcluster", metav1.DeleteOptions{}))
	expectFindings(t, want)
	lab.Check(t, services.Delete(t.Context(), "kube-dns", metav1.DeleteOptions{}))
	expectFindings(t, want)
}

func TestDoctorFindsDNSPodsThatAreNotReady(t *testing.T) {
	plant(t, virtual.Cluster,
		pod("kube-system/coredns", `labels: {k8s-app: vcluster-kube-dns}, annotations: {`+lab.PodReadyAnnotation+`: "false"}`))
	expectFindings(t, remedies{"kube-dns-not-ready inside kube-system/kube-dns": "-n kube-system logs coredns"})
}

func TestDoctorFindsAServiceWhoseTwinAloneHasEndpoints(t *testing.T) {
	plant(t, virtual.Cluster, service("b/lost", "", "selector: {app: lost}, ports: [{port: 80}]"))
	expectFindings(t, nil)
	plant(t, env.Host, endpointSlice("vcluster/lost-x-b-x-vcluster", "", "10.244.0.77"))
	expectFindings(t, remedies{"lost-endpoints inside b/lost": "endpointSync.rescueEndpoints"})
}

func TestDoctorFindsAUsedUpQuota(t *testing.T) {
	for _, test := range []struct {
		cluster                  *lab.Cluster
		side, namespace, counted string
		remedy                   string
	}{
		{env.Host, "host", "vcluster", "count/services", "policies.resourceQuota.quota"},
		{env.Host, "host", "vcluster", "count/endpoints", "policies.resourceQuota.quota"},
		{virtual.Cluster, "inside", "a", "services", "Raise it"},
	} {
		t.Run(test.side+" "+test.counted, func(t *testing.T) {
			plant(t, test.cluster, object("v1", "ResourceQuota", test.namespace+"/tight", "", "spec: {hard: {"+test.counted+": 2}}"))
			lab.Eventually(t, func() error {
				quota, err := test.cluster.Client.CoreV1().ResourceQuotas(test.namespace).Get(t.Context(), "tight", metav1.GetOptions{})
				if err == nil && len(quota.Status.Used) == 0 {
					return fmt.Errorf("the quota is not counted yet: %v", quota.Status)
				}
				return err
			})
			expectFindings(t, remedies{"quota-used-up " + test.side + " " + test.namespace + "/tight": test.remedy})
		})
	}
}

func TestDoctorAndExplainWriteNothing(t *testing.T) {
	plantScenarioFaults(t)
	plant(t, virtual.Cluster, replica("shared/billing", vClusters, "10.96.2.1"))
	plant(t, env.Host, workloadPolicy(), ingress("shop", "svc-b-x-b-x-vcluster"))
	inLab(t, "doctor").expect(t, 1, "replica-blocked", "ingress-to-alias")
	inLab(t, "explain", "b/svc-b").expect(t, 0)

	for cluster, account := range map[*lab.Cluster]*lab.Account{env.Host: hostOperator, virtual.Cluster: virtualOperator} {
		// One write of the test's own proves that the log would show the CLI's.
		_ = account.Client.CoreV1().Secrets("default").Delete(t.Context(), "proof", metav1.DeleteOptions{})
		writes, err := cluster.Writes(t.Context(), account.User)
		lab.Check(t, err)
		if len(writes) == 0 || slices.ContainsFunc(writes, func(w lab.Write) bool { return w.Name != "proof" }) {
			t.Errorf("%s: want only the test's own write, got %+v", cluster.Name, writes)
		}
	}
}
