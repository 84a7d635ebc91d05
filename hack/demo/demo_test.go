package main

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// startMake runs a target as a person would, with the lab's files under the returned directory.
func startMake(t *testing.T, target string) (*lab.Process, string) {
	t.Helper()
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager"} {
		lab.Need(t, program)
	}
	for _, name := range []string{"coredns", "endpoint-sync", "route-webhook"} {
		_, err := lab.ReleaseBinary(t.Context(), name)
		lab.Check(t, err)
	}
	root, err := lab.Root()
	lab.Check(t, err)
	temp := t.TempDir()
	return lab.Run(t, lab.Command{Path: "make", Args: []string{target}, Dir: root, Env: []string{"TMPDIR=" + temp}}), temp
}

func TestLongDemoShowsBothSides(t *testing.T) {
	t.Parallel()
	demo, _ := startMake(t, "demo")
	lab.Check(t, demo.Wait(t.Context()))
	var lines []string
	for line := range strings.Lines(demo.Log()) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	for _, want := range []string{
		"inside svc-b.b.svc.cluster.local 10.96.235.165 10.96.235.165",
		"inside translated.b.svc.cluster.local ✗ no address 10.96.235.165",
		"on host svc-b-x-b-x-vcluster.vcluster.svc.cluster.local ✗ no address 10.96.235.165",
		"on host translated-x-b-x-vcluster.vcluster.svc.cluster.local 10.96.235.165 10.96.235.165",
		"svc-b.b.svc.cluster.local. 5 IN CNAME svc-b-x-b-x-vcluster.vcluster.svc.cluster.local.",
		"svc-b-x-b-x-vcluster.vcluster.svc.cluster.local. 5 IN CNAME svc-a-x-a-x-vcluster.vcluster.svc.cluster.local.",
		"svc-a-x-a-x-vcluster.vcluster.svc.cluster.local. 5 IN A 10.96.235.165",
		"source, on host LoadBalancer 10.96.2.2 192.0.2.10 10.245.0.2:8080",
		"replica, inside ClusterIP None <none> 10.96.2.2:80",
		"source-service.example.svc.cluster.local. 5 IN A 10.96.2.2",
		"on host, as vCluster wrote it svc-b-x-b-x-vcluster:80",
		"$ kubectl -n a annotate --overwrite service svc-a vclusterdns/allow-aliases-from=b",
		"on host, before the grant svc-b-x-b-x-vcluster:80",
		"on host, with route-webhook svc-a-x-a-x-vcluster:80",
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("no line reads %q", want)
		}
	}
}

func TestWrongAnswersFailTheDemo(t *testing.T) {
	ignorant := lab.Upstream(t)
	s := servers{inside: pair{ignorant, ignorant}, host: pair{ignorant, ignorant}, hostNames: ignorant}
	for name, err := range map[string]error{
		"aliases":                showAliases(t.Context(), io.Discard, asker{}, s),
		"translated names":       showHostNames(t.Context(), io.Discard, asker{}, s),
		"replica's address":      showReplicaAddress(t.Context(), io.Discard, asker{}, s),
		"Ingress left as it was": showIngress(io.Discard, backends{"svc-b:80", aliasBackend, aliasBackend, aliasBackend}),
		"replica with a status": compareReplica(io.Discard, serviceRow{},
			serviceRow{"ClusterIP", "None", "192.0.2.10", "10.96.2.2:80"}),
		"replica with no endpoints": compareReplica(io.Discard, serviceRow{}, serviceRow{"ClusterIP", "None", none, none}),
	} {
		if err == nil || !strings.HasPrefix(err.Error(), "wrong ") {
			t.Errorf("%s: got %v, want an error about a wrong result", name, err)
		}
	}
}

func TestLongPlayground(t *testing.T) {
	t.Parallel()
	lab.Need(t, "ps")
	playground, temp := startMake(t, "playground")
	lab.Check(t, playground.WaitLog(t.Context(), "Ctrl-C"))

	t.Run("its commands work", func(t *testing.T) {
		lab.Need(t, "kubectl")
		lab.Need(t, "dig")
		commands := regexp.MustCompile(`(?m)^  (.*)$`).FindAllStringSubmatch(playground.Log(), -1)
		wants := []string{
			"translated", "translated-x-b-x-vcluster",
			targetAddress, targetAddress, targetAddress,
			targetAddress, "ANSWER: 0",
			"service/mine created", targetAddress,
			sourceAddress + ":80", sourceAddress,
			"svc-b:80", targetBackend,
		}
		if len(commands) != len(wants) {
			t.Fatalf("got %d commands, want %d", len(commands), len(wants))
		}
		for i, command := range commands {
			lab.Eventually(t, func() error {
				out, err := lab.RunCommand(t.Context(),
					lab.Command{Path: "/bin/sh", Args: []string{"-c", command[1]}, Env: []string{"HOME=" + temp}})
				if err == nil && !strings.Contains(out, wants[i]) {
					return fmt.Errorf("%s printed no %q:\n%s", command[1], wants[i], out)
				}
				return err
			})
		}
	})

	t.Run("Ctrl-C leaves nothing behind", func(t *testing.T) {
		started := descendants(processes(t), playground.PID())
		for _, name := range []string{"etcd", "kube-apiserver", "kube-controller", "coredns", "endpoint-sync", "route-webhook"} {
			if !slices.ContainsFunc(slices.Collect(maps.Values(started)), func(p process) bool { return strings.Contains(p.name, name) }) {
				t.Fatalf("no %s among %v", name, started)
			}
		}
		// A terminal signals the whole foreground group.
		group, err := syscall.Getpgid(playground.PID())
		lab.Check(t, err)
		lab.Check(t, syscall.Kill(-group, syscall.SIGINT))
		lab.Check(t, playground.WaitLog(t.Context(), "Stopping."))
		_ = playground.Wait(t.Context()) // make reports the signal
		lab.Eventually(t, func() error {
			for pid, p := range processes(t) {
				if started[pid].name == p.name {
					return fmt.Errorf("%s (%d) still runs", p.name, pid)
				}
			}
			if left, err := filepath.Glob(filepath.Join(temp, "vclusterdns-lab-*")); err != nil || len(left) > 0 {
				return fmt.Errorf("%q are left (%w)", left, err)
			}
			return nil
		})
	})
}

type process struct {
	parent int
	name   string
}

// processes lists the live processes by id.
func processes(t *testing.T) map[int]process {
	t.Helper()
	out, err := lab.RunCommand(t.Context(), lab.Command{Path: "ps", Args: []string{"-A", "-o", "pid=,ppid=,state=,comm="}})
	lab.Check(t, err)
	all := map[int]process{}
	for line := range strings.Lines(out) {
		var pid int
		var state string
		var p process
		if _, err := fmt.Sscan(line, &pid, &p.parent, &state, &p.name); err == nil && state[0] != 'Z' {
			all[pid] = p
		}
	}
	return all
}

func descendants(all map[int]process, ancestor int) map[int]process {
	found := map[int]process{}
	for pid, p := range all {
		if p.parent == ancestor {
			found[pid] = p
			maps.Copy(found, descendants(all, pid))
		}
	}
	return found
}
