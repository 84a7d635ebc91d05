package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrMissingProgram is wrapped by the error for a program that is absent and could not be had.
var ErrMissingProgram = errors.New("missing program")

// missingProgram is an [ErrMissingProgram] that knows what a person should install.
type missingProgram struct {
	advice   string
	attempts []string
}

func (m missingProgram) Error() string {
	return strings.Join(append([]string{fmt.Sprintf("%v: install %s", ErrMissingProgram, m.advice)}, m.attempts...), "\n")
}

func (missingProgram) Unwrap() error { return ErrMissingProgram }

// recipe says how to get an outside program.
type recipe struct {
	advice     string      // what a person should install
	installers []installer // tried in order
}

func recipeFor(name string) recipe {
	const orAssets = ", or set KUBEBUILDER_ASSETS to a directory that has it"
	controlPlane := condaInstaller("kubernetes-1.34.3", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd")
	containerRuntime := []string{"containerd", "runc", "busybox-static", "containernetworking-plugins"}
	switch name {
	case "etcd":
		return recipe{name + orAssets, []installer{controlPlane, toolInstaller(name, "go.etcd.io/etcd/server/v3")}}
	case "kube-apiserver", "kube-controller-manager", "kubectl":
		return recipe{name + orAssets, []installer{controlPlane, toolInstaller(name, "k8s.io/kubernetes/cmd/"+name)}}
	case "kubelet", "kube-proxy", "kube-scheduler":
		return recipe{name + " (conda-forge: kubernetes-server)" + orAssets, []installer{controlPlane}}
	case "containerd", "runc", "busybox", "host-local":
		return recipe{"Debian's " + strings.Join(containerRuntime, ", "), []installer{
			debianInstaller(containerRuntime, "containerd", "runc", "busybox", "host-local"),
		}}
	case "ip", "iptables", "unshare":
		return recipe{advice: "Linux's iproute2, iptables and util-linux"}
	case "recent-etcd": // conda-forge's is 3.4.16, on which no list is streamed, and vCluster's probes need 3.6
		return recipe{"etcd 3.6 or later, under the name " + name, []installer{toolInstaller(name, "go.etcd.io/etcd/server/v3")}}
	case "musl-gcc":
		return recipe{advice: "Debian's musl-tools"}
	case "traefik":
		return recipe{"Traefik (https://traefik.io)", []installer{condaInstaller(name, name)}}
	case "curl":
		return recipe{name, []installer{debianInstaller([]string{name}, name)}}
	case "helm":
		return recipe{"Helm (https://helm.sh)", []installer{
			condaInstaller("helm", "kubernetes-helm"), toolInstaller(name, "helm.sh/helm/v4/cmd/helm"),
		}}
	case "golangci-lint":
		return goProgram(name, "2.12.2", "github.com/golangci/golangci-lint/v2/cmd/golangci-lint")
	case "actionlint":
		return goProgram(name, "1.7.12", "github.com/rhysd/actionlint/cmd/actionlint")
	case "goreleaser":
		return goProgram(name, "2.11.2", "github.com/goreleaser/goreleaser/v2")
	case "syft":
		return goProgram(name, "1.44.0", "github.com/anchore/syft/cmd/syft")
	case "prometheus", "promtool":
		return recipe{name + " (Debian and Homebrew: prometheus)", []installer{
			debianInstaller([]string{"prometheus"}, "prometheus", "promtool"),
		}}
	case "nginx":
		return recipe{"nginx (Debian: nginx-light)", []installer{
			debianInstaller([]string{"nginx-light"}, name), condaInstaller(name, "nginx"),
		}}
	case "dig":
		return recipe{"dig (Debian: bind9-dnsutils; Homebrew: bind)", []installer{debianInstaller([]string{"bind9-dnsutils"}, name)}}
	case "dnsperf":
		return recipe{"dnsperf (Debian and Homebrew: dnsperf)", []installer{debianInstaller([]string{"dnsperf"}, name)}}
	}
	return recipe{advice: name}
}

// goProgram takes conda-forge's build of a Go program, or else builds it.
func goProgram(name, version, pkg string) recipe {
	entry := name + "-" + version
	return recipe{name + " " + version, []installer{condaInstaller(entry, name+"="+version), goInstaller(entry, pkg+"@v"+version)}}
}

// FindProgram returns the path of a program that is in KUBEBUILDER_ASSETS, on PATH or in the
// lab's cache. It installs nothing.
func FindProgram(name string) (string, bool) {
	var candidates []string
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		candidates = append(candidates, filepath.Join(assets, name))
	}
	candidates = append(candidates, name, "/usr/sbin/"+name) // Debian keeps nginx off a user's PATH
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			path, err = filepath.Abs(path)
			return path, err == nil
		}
	}
	recipe := recipeFor(name)
	for _, installer := range recipe.installers {
		if path, ok := installer.cached(name); ok {
			return path, true
		}
	}
	return "", false
}

// Program is [FindProgram], but installs a program that is absent into the user's cache
// directory, with progress on standard error. It never needs root. With LAB_INSTALL=false it
// installs nothing.
func Program(ctx context.Context, name string) (string, error) {
	if path, ok := FindProgram(name); ok {
		return path, nil
	}
	recipe := recipeFor(name)
	missing := missingProgram{advice: recipe.advice}
	if os.Getenv("LAB_INSTALL") == "false" {
		return "", missing
	}
	for _, installer := range recipe.installers {
		path, err := installer.install(ctx, name)
		if err == nil {
			return path, nil
		}
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		missing.attempts = append(missing.attempts, fmt.Sprintf("with %s: %v", installer.tool, err))
	}
	return "", missing
}
