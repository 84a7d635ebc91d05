package lab_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// bareMachine leaves this test with an empty cache, and a PATH of one empty directory.
func bareMachine(t *testing.T) (bin string) {
	t.Helper()
	bin = t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"XDG_CACHE_HOME", "KUBEBUILDER_ASSETS", "LAB_INSTALL"} {
		t.Setenv(name, "")
	}
	return bin
}

func writeScript(t *testing.T, dir, name, script string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	lab.Check(t, os.WriteFile(path, []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+script), 0o700))
	return path
}

func TestProgramsAreTakenFromTheFirstPlaceThatHasThem(t *testing.T) {
	bin := bareMachine(t)
	expect := func(want string) {
		t.Helper()
		if got, err := lab.Program(t.Context(), "etcd"); err != nil || !strings.Contains(got, want) {
			t.Fatalf("got %q (%v), want %q", got, err, want)
		}
	}

	writeScript(t, bin, "micromamba", `mkdir -p "$4/bin" && cp "$0" "$4/bin/etcd"; echo "the network went away"; exit 1`)
	_, err := lab.Program(t.Context(), "etcd")
	if !errors.Is(err, lab.ErrMissingProgram) || !strings.Contains(err.Error(), "the network went away") {
		t.Fatalf("after a failed installation: got %v", err)
	}
	if path, ok := lab.FindProgram("etcd"); ok {
		t.Fatalf("half an installation counts: %s", path)
	}

	writeScript(t, bin, "go", `while [ "$1" != -o ]; do shift; done; mkdir -p "${2%/*}" && cp "$0" "$2"`)
	expect("/vclusterdns-lab/go-etcd-")
	writeScript(t, bin, "go", "exit 1")
	expect("/vclusterdns-lab/go-etcd-")

	t.Setenv("HOME", t.TempDir())
	writeScript(t, bin, "micromamba", `mkdir -p "$4/bin" && cp "$0" "$4/bin/etcd"`)
	expect("/vclusterdns-lab/conda-")

	expect(writeScript(t, bin, "etcd", ""))

	assets := t.TempDir()
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	expect(writeScript(t, assets, "etcd", ""))
}

func TestWithoutALabTestsAreNamedOrFailInCI(t *testing.T) {
	self, err := os.Executable()
	lab.Check(t, err)
	bareMachine(t)
	skipLog := filepath.Join(t.TempDir(), "skipped")
	run := func(ci string, flags ...string) (string, error) {
		return lab.RunCommand(t.Context(), lab.Command{
			Path: self, Args: flags, Env: []string{"CI=" + ci, "LAB_SKIP_LOG=" + skipLog, withMain + "=true"},
		})
	}
	if out, err := run("true", "-test.run=StandIn"); err == nil || !strings.Contains(out, "install etcd") {
		t.Errorf("in CI: got %v and %q, want a failure that names etcd", err, out)
	}
	// A run that selects no test starts no lab, and so misses no program.
	for _, flags := range [][]string{{"-test.run=^$"}, {"-test.run=StandIn", "-test.skip=^TestLong"}, {"-test.list=."}} {
		_, err = run("true", flags...)
		lab.Check(t, err)
	}
	_, err = run("", "-test.run=StandIn")
	lab.Check(t, err)
	skipped, err := os.ReadFile(skipLog)
	lab.Check(t, err)
	if want := "test/lab TestLongStandInMatchesTheRecordedVCluster: install etcd"; strings.Count(string(skipped), want) != 1 {
		t.Errorf("got %q, want %q once", skipped, want)
	}
}
