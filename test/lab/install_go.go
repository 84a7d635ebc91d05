package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

var kubernetesRelease = regexp.MustCompile(`k8s\.io/kubernetes (v1\.(\d+)\.\d+)`)

// toolInstaller builds a tool of the module in test/tools, anew whenever its go.mod changes.
func toolInstaller(name, pkg string) installer {
	module, goMod, readErr := toolsModule()
	sum := sha256.Sum256(goMod)
	return installer{
		tool: "go", entry: fmt.Sprintf("go-%s-%x", name, sum[:4]),
		what: "building " + name + " (once; the whole control plane takes about ten minutes on two cores)",
		fill: func(ctx context.Context, dir string) error {
			if readErr != nil {
				return readErr
			}
			release := kubernetesRelease.FindSubmatch(goMod)
			if release == nil {
				return fmt.Errorf("%s/go.mod requires no release of k8s.io/kubernetes", module)
			}
			// Kubernetes picks its feature gates by the version that it is stamped with.
			ldflags := fmt.Sprintf("-s -w -X %[1]s.gitVersion=%[2]s -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%[3]s",
				"k8s.io/component-base/version", release[1], release[2])
			return runWithProgress(ctx, Command{
				Path: "go", Dir: module, Env: []string{"CGO_ENABLED=0", "GOWORK=off"},
				Args: []string{"build", "-v", "-trimpath", "-buildvcs=false", "-ldflags", ldflags,
					"-o", filepath.Join(dir, "bin", name), pkg},
			})
		},
	}
}

func toolsModule() (dir string, goMod []byte, err error) {
	root, err := Root()
	if err != nil {
		return "", nil, err
	}
	dir = filepath.Join(root, "test", "tools")
	goMod, err = os.ReadFile(filepath.Join(dir, "go.mod"))
	return dir, goMod, err
}

// goInstaller builds PACKAGE@VERSION with the dependencies that its makers chose.
func goInstaller(entry, pkg string) installer {
	return installer{
		tool: "go", entry: "go-" + entry, what: "building " + pkg,
		fill: func(ctx context.Context, dir string) error {
			return runWithProgress(ctx, Command{
				Path: "go", Args: []string{"install", "-v", "-trimpath", pkg},
				Env: []string{"CGO_ENABLED=0", "GOBIN=" + filepath.Join(dir, "bin")},
			})
		},
	}
}
