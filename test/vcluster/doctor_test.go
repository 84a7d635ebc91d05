package vcluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

// checkup is the part of `doctor -o json` that is checked.
type checkup struct {
	Settings map[string]struct{ Installed, DropIn bool }
	Answers  int
	Findings []finding
	Skipped  []string
}

type finding struct{ Check, Severity, Problem, Remedy string }

const doctorsResolver = "10.96.0.54"

// doctor runs it on one vCluster or, with --all, on the host.
func (v *tenant) doctor(t *testing.T, flags ...string) (checkup, error) {
	t.Helper()
	if !slices.Contains(flags, "--all") {
		flags = append(flags, "--vcluster", v.id(), "--virtual-context", v.Name)
	}
	output, failed := cli(t, append([]string{"doctor", "-o", "json"}, flags...)...)
	if failed != nil && output == "" {
		output = failed.Error()
	}
	var report checkup
	if err := json.NewDecoder(strings.NewReader(output[max(0, strings.Index(output, "{")):])).Decode(&report); err != nil {
		return report, fmt.Errorf("%w: %s", err, output)
	}
	if (failed != nil) != (len(report.Findings) > 0) {
		t.Fatalf("the exit code (%v) does not go with %s", failed, output)
	}
	return report, nil
}

// waitForDoctor waits until a report is as wanted.
func (v *tenant) waitForDoctor(t *testing.T, wanted func(checkup) bool, flags ...string) (report checkup) {
	t.Helper()
	lab.Eventually(t, func() (err error) {
		if report, err = v.doctor(t, flags...); err == nil && !wanted(report) {
			time.Sleep(time.Second) // each try lists both clusters
			err = fmt.Errorf("doctor %s says %+v", flags, report)
		}
		return err
	})
	return report
}

func (v *tenant) wantHealthy(t *testing.T, flags ...string) checkup {
	t.Helper()
	healthy := func(report checkup) bool { return len(report.Findings)+len(report.Skipped) == 0 }
	v.waitForDoctor(t, healthy, "--all", "--ignore", strings.Join(othersFindings(t, v), ","))
	return v.waitForDoctor(t, healthy, append(flags, "--ignore", strings.Join(othersFindings(t, v), ","))...)
}

// othersFindings leaves out what earlier tests have left in their vClusters.
func othersFindings(t *testing.T, own *tenant) (ignore []string) {
	t.Helper()
	checks, err := cli(t, "__complete", "doctor", "--ignore", "")
	lab.Check(t, err)
	for _, check := range regexp.MustCompile(`(?m)^[a-z-]+$`).FindAllString(checks, -1) {
		for id, v := range tenants {
			if v != own {
				ignore = append(ignore, check+":"+id)
			}
		}
	}
	return ignore
}

// wantFinding waits until an error that names its cause is all that is found, from inside and from
// the host alone. It returns the remedy.
func (v *tenant) wantFinding(t *testing.T, check, cause string) string {
	t.Helper()
	ignore := strings.Join(othersFindings(t, v), ",")
	isIt := func(report checkup) bool {
		return len(report.Findings) == 1 && report.Findings[0].Check == check && report.Findings[0].Severity == "error"
	}
	found := v.waitForDoctor(t, func(report checkup) bool {
		return isIt(report) && regexp.MustCompile(cause).MatchString(report.Findings[0].Problem)
	}, "--ignore", ignore).Findings[0]
	t.Logf("%+v", found)
	v.waitForDoctor(t, isIt, "--all", "--ignore", ignore)
	return found.Remedy
}

// wantMended is wantFinding. Then it runs the remedy, and waits until nothing is found.
func (v *tenant) wantMended(t *testing.T, check, cause string) {
	t.Helper()
	v.runRemedy(t, v.wantFinding(t, check, cause))
	v.wantHealthy(t)
}

// mendCorefile follows doctor's advice if vCluster has not passed a new Corefile on to the host.
func (v *tenant) mendCorefile(t *testing.T) {
	t.Helper()
	for _, finding := range v.waitForDoctor(t, func(checkup) bool { return true }).Findings {
		if finding.Check == "stale-corefile" {
			t.Logf("%+v", finding)
			v.runRemedy(t, finding.Remedy)
		}
	}
}

// runRemedy runs a remedy's last command.
func (v *tenant) runRemedy(t *testing.T, remedy string) {
	t.Helper()
	commands := regexp.MustCompile("`(kubectl [^`]*)`").FindAllStringSubmatch(remedy, -1)
	if len(commands) == 0 {
		t.Fatalf("the remedy has no command: %s", remedy)
	}
	_, err := lab.RunCommand(t.Context(), lab.Command{Path: "/bin/sh", Args: []string{"-c", commands[len(commands)-1][1]}, Env: []string{
		"PATH=" + filepath.Dir(lab.Need(t, "kubectl")), "HOME=" + t.TempDir(), "KUBECONFIG=" + env.Host.Kubeconfig + ":" + v.Kubeconfig,
	}})
	lab.Check(t, err)
}

func kubectlIn(t *testing.T, cluster *lab.Cluster, namespace string, args ...string) {
	t.Helper()
	_, err := cluster.Kubectl(t.Context(), append([]string{"-n", namespace}, args...)...)
	lab.Check(t, err)
}

// The vCluster is the test's own, since every finding in it counts.
func TestDoctor(t *testing.T) {
	v := install(t, "clinic/ward")
	apply(t, env.Host, node.WebServer("clinic-prod", "billing", "billing"))
	apply(t, v.Cluster, node.WebServer("shop", "web", "shop")+
		"{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: front}, spec: {type: ExternalName, externalName: web.shop}}")
	dns, err := v.Kubectl(t.Context(), "-n", "kube-system", "get", "service", "kube-dns", "-o", "jsonpath={.spec.clusterIP}")
	lab.Check(t, err)

	t.Run("before any install", func(t *testing.T) {
		if report := v.wantHealthy(t); report.Settings["inside"].Installed {
			t.Errorf("got %+v", report)
		}
	})

	const twoReplicas = "controlPlane: {coredns: {deployment: {replicas: 2}}}"
	v.upgrade(t, dropIn, twoReplicas, "sync: {toHost: {networkPolicies: {enabled: true}}}")
	release := lab.Release{Cluster: env.Host, Namespace: "clinic-dns", Name: "clinic"}
	chart := `
resolver: {enabled: true, replicas: 1, image: ` + node.Image("coredns") + `, service: {clusterIP: ` + doctorsResolver + `}}
endpointSync:
  enabled: true
  image: ` + node.Image("endpoint-sync") + `
  vcluster: ` + v.id() + `
  fromHost: [{from: clinic-prod/billing, to: shop/billing}]
`
	release.Install(t, chart)
	t.Cleanup(func() { lab.Check(t, env.SetHostDNS(context.WithoutCancel(t.Context()), "")) })
	lab.Check(t, env.SetHostDNS(t.Context(), `svc.cluster.local:53 {
    view twins {
        expr name() matches '(-x-[^.]+|-[0-9a-f]{10})[.][^.]+[.]svc[.]cluster[.]local[.]$'
    }
    forward . `+doctorsResolver+`
}
`))
	answers := []string{"--virtual-dns", dns, "--host-dns", node.HostDNS}

	t.Run("the drop-in image and the chart", func(t *testing.T) {
		if report := v.wantHealthy(t, answers...); !report.Settings["inside"].DropIn || !report.Settings["host"].Installed || report.Answers == 0 {
			t.Errorf("got %+v", report)
		}
		output, err := cli(t, "explain", "shop/front", "--vcluster", v.id(), "--virtual-context", v.Name)
		if err != nil || !strings.Contains(output, "the drop-in image") || !strings.Contains(output, "by the view twins") {
			t.Errorf("%v: %s", err, output)
		}
	})
	t.Run("an egress policy for port 53", func(t *testing.T) {
		apply(t, v.Cluster, `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: shop, name: dns},
  spec: {podSelector: {}, policyTypes: [Egress], egress: [{ports: [{protocol: UDP, port: 53}]}]}}`)
		v.wantMended(t, "dns-blocked", "1053")
	})
	t.Run("routes and mappings", func(t *testing.T) {
		route := func(backend string) {
			apply(t, v.Cluster, `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: shop, name: shop},
  spec: {defaultBackend: {service: {name: `+backend+`, port: {number: 80}}}}}`)
		}
		route("front")
		v.wantFinding(t, "ingress-to-alias", "route-webhook is not installed")
		routes := "routes: {enabled: true, replicas: 1, image: " + node.Image("route-webhook") + "}"
		release.Upgrade(t, chart, routes)
		v.wantHealthy(t)
		output, err := cli(t, "explain", "ingress", "shop/shop", "--vcluster", v.id())
		if err != nil || !strings.Contains(output, "=> clinic/web-x-shop-x-ward:80") {
			t.Errorf("%v: %s", err, output)
		}

		route("billing")
		v.wantFinding(t, "route-to-replica", "shop/billing")
		release.Upgrade(t, chart, routes, "endpointSync: {fromHost: [{from: clinic-prod/billing, to: shop/billing, routable: true}], toHost: [{from: shop/later, to: public}]}")
		v.wantFinding(t, "missing-source", "shop/later")
		apply(t, v.Cluster, "{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: later}, spec: {type: ExternalName, externalName: front}}")
		v.wantHealthy(t)
	})
	t.Run("a rollout that is stuck on a mistyped image", func(t *testing.T) {
		v.startUpgrade(t, "controlPlane: {coredns: {deployment: {image: "+node.Registry+"/mistyped:1}}}", twoReplicas)
		v.wantMended(t, "rollout-stuck", `cannot get the image \S+/mistyped:1: (ErrImagePull|ImagePullBackOff)`)
	})
	t.Run("DNS scaled to zero", func(t *testing.T) {
		kubectlIn(t, v.Cluster, "kube-system", "scale", "deployment/coredns", "--replicas=0")
		v.wantMended(t, "kube-dns-not-ready", "scaled to zero")
		v.wantPage(t, "http://front.shop", "shop")
	})
	t.Run("a resolver that crashes", func(t *testing.T) {
		kubectlIn(t, env.Host, release.Namespace, "patch", "deployment/clinic-resolver", "--type=json", "-p", `[
			{"op": "replace", "path": "/spec/strategy", "value": {"type": "Recreate"}},
			{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "stray"}]`)
		v.wantMended(t, "resolver-not-ready", `exit code [12].*Its log ends in`)
		v.wantHealthy(t, answers...)
	})
	t.Run("endpoint-sync stopped", func(t *testing.T) {
		kubectlIn(t, env.Host, v.Namespace, "scale", "deployment/"+v.Name+"-endpoint-sync", "--replicas=0")
		v.wantMended(t, "endpoint-sync-not-ready", "scaled to zero")
	})
	t.Run("the drop-in image under another name", func(t *testing.T) {
		const renamed = node.Registry + "/mirror/dns:1"
		lab.Check(t, node.Push(t.Context(), renamed, "/coredns -drop-in", map[string]string{"/coredns": lab.Built(t, "coredns")}))
		kubectlIn(t, v.Cluster, "kube-system", "set", "image", "deployment/coredns", "coredns="+renamed)
		v.waitForDNS(t)
		if report := v.wantHealthy(t, answers...); !report.Settings["inside"].DropIn {
			t.Errorf("got %+v", report)
		}
	})
	t.Run("the output of values", func(t *testing.T) {
		file := lab.TempFile(t, "")
		_, err := cli(t, "values", "-f", file, "--in-place", "--vcluster", v.id(), "--image", node.Image("coredns"))
		lab.Check(t, err)
		values, err := os.ReadFile(file)
		lab.Check(t, err)
		v.upgrade(t, string(values))
		if inside := v.wantHealthy(t, answers...).Settings["inside"]; !inside.Installed || inside.DropIn {
			t.Errorf("got %+v", inside)
		}
	})
}
