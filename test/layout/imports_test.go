// Package layout holds the tree to its rules: what may import what, and that the docs' links lead somewhere.
package layout

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const module = "github.com/vclusterdns/vclusterdns/"

type goPackage struct {
	ImportPath string
	Dir        string
	GoFiles    []string
	Imports    []string
	Deps       []string
}

// product lists the packages that users run, without their tests. Our own paths lose the module's prefix.
func product(t *testing.T) []goPackage {
	t.Helper()
	root, err := lab.Root()
	lab.Check(t, err)
	list := exec.CommandContext(t.Context(), "go", "list", "-json=ImportPath,Dir,GoFiles,Imports,Deps",
		"./cmd/...", "./internal/...", "./plugin/...")
	list.Dir, list.Stderr = root, t.Output()
	output, err := list.Output()
	lab.Check(t, err)
	var packages []goPackage
	for decoder := json.NewDecoder(strings.NewReader(strings.ReplaceAll(string(output), `"`+module, `"`))); ; {
		var p goPackage
		err := decoder.Decode(&p)
		if errors.Is(err, io.EOF) {
			return packages
		}
		lab.Check(t, err)
		packages = append(packages, p)
	}
}

// under reports whether a path is one of the folders, or lies in one.
func under(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") })
}

func TestWhatAPackageMayLink(t *testing.T) {
	packages := product(t)
	everything := []string{"cmd", "internal", "plugin"}
	for _, rule := range []struct {
		name                    string
		packages, except, never []string
	}{
		{"only the CLI has the CLI's code", everything, []string{"cmd/vclusterdns", "internal/cli"}, []string{"internal/cli"}},
		{"only CoreDNS has its server", everything, []string{"cmd/coredns", "plugin"}, []string{"github.com/coredns/coredns/core"}},
		{"the controllers have no part of CoreDNS", []string{"cmd/endpoint-sync", "cmd/route-webhook"},
			nil, []string{"github.com/coredns"}},
		{
			"resolving needs no server and no client",
			[]string{"internal/dns/resolve", "internal/dns/index", "internal/vcluster", "internal/kube/kubename"}, nil,
			[]string{"github.com/coredns", "k8s.io/client-go", "net/http"},
		},
		{
			"what is shared knows no part", []string{"internal/kube", "internal/vcluster"}, nil,
			[]string{"internal/dns", "internal/endpointsync", "internal/routes"},
		},
		{"DNS knows no controller", []string{"internal/dns", "plugin", "cmd/coredns"}, nil,
			[]string{"internal/endpointsync", "internal/routes"}},
		{"the product has no test code", everything, nil, []string{"test", "hack"}},
	} {
		t.Run(rule.name, func(t *testing.T) {
			checked := 0
			for _, p := range packages {
				if !under(p.ImportPath, rule.packages...) || under(p.ImportPath, rule.except...) {
					continue
				}
				checked++
				if i := slices.IndexFunc(p.Deps, func(dep string) bool { return under(dep, rule.never...) }); i >= 0 {
					t.Errorf("%s links %s", p.ImportPath, p.Deps[i])
				}
			}
			if checked == 0 {
				t.Error("the rule covers no package")
			}
		})
	}
}

func TestResolveDoesNoIO(t *testing.T) {
	packages := product(t)
	i := slices.IndexFunc(packages, func(p goPackage) bool { return p.ImportPath == "internal/dns/resolve" })
	if i < 0 {
		t.Fatal("there is no internal/dns/resolve")
	}
	for _, path := range packages[i].Imports {
		if under(path, "os", "io", "log", "context", "syscall", "internal/dns/hostdns", "internal/dns/watch") {
			t.Errorf("it imports %s", path)
		}
	}
}

func TestOnlyOnePackageKnowsVClustersLabels(t *testing.T) {
	literal := regexp.MustCompile(`"vcluster\.loft\.sh/[^"]*"`)
	for _, p := range product(t) {
		if p.ImportPath == "internal/vcluster" {
			continue
		}
		for _, file := range p.GoFiles {
			if found := literal.FindString(readFile(t, p.Dir, file)); found != "" {
				t.Errorf("%s/%s spells out %s", p.ImportPath, file, found)
			}
		}
	}
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	lab.Check(t, err)
	return string(content)
}
