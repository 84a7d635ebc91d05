package node

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	// Registry is the name under which the node pulls from the lab's registry, as it does for docker.io and registry.k8s.io.
	Registry = "registry.example.com"
	// Version is the tag of the project's images, and what their programs report.
	Version = "v0.1.0"
	// ToolsImage has busybox, dig and curl. It sleeps.
	ToolsImage = Registry + "/lab/tools:1"
	// StockImage has the name that vCluster asks for on Kubernetes 1.34, and the CoreDNS of go.mod.
	StockImage = "docker.io/coredns/coredns:1.12.1"

	pauseImage   = Registry + "/lab/pause:1"
	registryAddr = "127.0.0.1:5000"
	stockPackage = "./test/lab/node/stock"
)

var tools = map[string]string{"/bin/busybox": "busybox", "/bin/dig": "dig", "/bin/curl": "curl"}

// Image returns the reference of an image of `make images`, such as "vcluster-coredns".
func Image(name string) string { return Registry + "/vclusterdns/" + name + ":" + Version }

func (n *Node) startRegistry(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", registryAddr)
	if err != nil {
		return err
	}
	blobs := filepath.Join(n.Dir, "blobs")
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithBlobHandler(registry.NewDiskBlobHandler(blobs)))
	go func() { log.Print(http.Serve(listener, handler)) }()
	return os.Mkdir(blobs, 0o700)
}

// downloadModules gets what pushImages compiles.
func downloadModules(ctx context.Context) error {
	return runInRoot(ctx, nil, "go", "list", "-deps", "./cmd/...", "./hack/images", stockPackage)
}

func runInRoot(ctx context.Context, env []string, program string, args ...string) error {
	root, err := lab.Root()
	if err == nil {
		_, err = lab.RunCommand(ctx, lab.Command{Path: program, Args: args, Dir: root, Env: append(env, "CGO_ENABLED=0")})
	}
	return err
}

func (n *Node) pushImages(ctx context.Context) error {
	root, rootErr := lab.Root()
	pkg, pkgErr := os.Getwd()
	// An empty login file keeps the user's own out of it.
	if err := errors.Join(rootErr, pkgErr, os.WriteFile(filepath.Join(n.Dir, "config.json"), []byte("{}"), 0o600)); err != nil {
		return err
	}
	// The programs stay, so that the package's next run need not link them again.
	dist := filepath.Join("bin", "node", filepath.Base(pkg))
	defer os.RemoveAll(filepath.Join(root, dist, "images"))
	err := runInRoot(ctx, []string{"DOCKER_CONFIG=" + n.Dir}, "make", "images",
		"ARCHES="+runtime.GOARCH, "COMPRESSION=0", "DIST="+dist, "PUSH_TO="+registryAddr+"/vclusterdns", "VERSION="+Version)
	if err != nil {
		return err
	}
	stock := filepath.Join(root, dist, "stock")
	return errors.Join(
		runInRoot(ctx, nil, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", stock, stockPackage),
		Push(ctx, StockImage, "/coredns", map[string]string{"/coredns": stock}),
		Push(ctx, pauseImage, "/bin/sleep 2147483647", map[string]string{"/bin/busybox": "busybox"}),
		Push(ctx, ToolsImage, "/bin/sleep 2147483647", tools),
	)
}

// Push makes an image of programs, for the node to pull. They are keyed by their path in the image,
// and each is a file's absolute path or a name for [lab.Program]. A program brings its shared
// libraries, and /bin/busybox its links.
func Push(ctx context.Context, reference, entrypoint string, programs map[string]string) error {
	return pushPrograms(ctx, reference, strings.Fields(entrypoint), programs)
}

// PushScript makes an image that has what [ToolsImage] has, and runs a shell script until it is stopped.
func PushScript(ctx context.Context, reference, script string) error {
	// Process 1 ignores SIGTERM unless it has a handler, and the pod would wait out its grace period.
	return pushPrograms(ctx, reference, []string{"/bin/sh", "-c", "trap exit TERM; (" + script + ") & wait"}, tools)
}

func pushPrograms(ctx context.Context, reference string, entrypoint []string, programs map[string]string) error {
	files, links := map[string]string{}, []string{}
	for inside, program := range programs {
		if err := addProgram(ctx, files, inside, program); err != nil {
			return err
		}
	}
	if busybox, ok := files["/bin/busybox"]; ok {
		applets, err := lab.RunCommand(ctx, lab.Command{Path: busybox, Args: []string{"--list"}})
		if err != nil {
			return err
		}
		links = slices.DeleteFunc(strings.Fields(applets), func(applet string) bool { return files["/bin/"+applet] != "" })
	}
	layer, err := layerOf(files, links)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: entrypoint, WorkingDir: "/", Env: []string{"PATH=/usr/bin:/bin", "LD_LIBRARY_PATH=/lib"}},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	return push(ctx, reference, image)
}

// PushLayout is [Push] for the first image of an OCI layout, such as `make images` writes.
func PushLayout(ctx context.Context, reference, dir string) error {
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return err
	}
	images, err := partial.Manifests(index)
	if err != nil {
		return err
	}
	if len(images) > 0 {
		if image, ok := images[0].(remote.Taggable); ok {
			return push(ctx, reference, image)
		}
	}
	return fmt.Errorf("%s holds no image", dir)
}

// Copy gives an image of the registry a second name.
func Copy(ctx context.Context, from, to string) error {
	tag, err := localTag(from)
	if err != nil {
		return err
	}
	image, err := remote.Get(tag, remote.WithContext(ctx))
	if err != nil {
		return err
	}
	return push(ctx, to, image)
}

// localTag names an image in the lab's registry, which stands for every registry that the node knows.
func localTag(reference string) (name.Tag, error) {
	_, repository, _ := strings.Cut(reference, "/")
	return name.NewTag(registryAddr + "/" + repository)
}

func push(ctx context.Context, reference string, image remote.Taggable) error {
	tag, err := localTag(reference)
	if err != nil {
		return err
	}
	return remote.Push(tag, image, remote.WithContext(ctx))
}

var sharedLibrary = regexp.MustCompile(`=> (/.+) \(0x`)

// addProgram adds what a program needs to files, which maps paths in an image to the machine's.
func addProgram(ctx context.Context, files map[string]string, inside, program string) (err error) {
	var libraryPath []string
	if !filepath.IsAbs(program) {
		if program, libraryPath, err = lab.Unpacked(ctx, program); err != nil {
			return err
		}
	}
	files[inside] = program
	binary, err := elf.Open(program)
	if err != nil {
		return fmt.Errorf("%s is no Linux program: %w", program, err)
	}
	defer binary.Close()
	interpreter := binary.Section(".interp")
	if interpreter == nil {
		return nil
	}
	data, err := interpreter.Data()
	if err != nil {
		return err
	}
	loader := string(bytes.TrimRight(data, "\x00"))
	files[loader] = loader
	libraries, err := lab.RunCommand(ctx, lab.Command{Path: loader, Args: []string{"--library-path", strings.Join(libraryPath, ":"), "--list", program}})
	for _, match := range sharedLibrary.FindAllStringSubmatch(libraries, -1) {
		files["/lib/"+path.Base(match[1])] = match[1]
	}
	return err
}

// layerOf does not compress: the layer travels only over loopback.
func layerOf(files map[string]string, busyboxLinks []string) (v1.Layer, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	failures := []error{writer.WriteHeader(&tar.Header{Name: "tmp/", Mode: 0o1777})}
	for _, inside := range slices.Sorted(maps.Keys(files)) {
		content, err := os.ReadFile(files[inside])
		failures = append(failures, err, writer.WriteHeader(&tar.Header{Name: inside[1:], Mode: 0o755, Size: int64(len(content))}))
		_, err = writer.Write(content)
		failures = append(failures, err)
	}
	for _, link := range busyboxLinks {
		failures = append(failures, writer.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + link, Linkname: "busybox"}))
	}
	err := errors.Join(append(failures, writer.Close())...)
	return static.NewLayer(archive.Bytes(), types.OCIUncompressedLayer), err
}
