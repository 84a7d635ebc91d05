package main

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// user is numeric because the kubelet cannot check runAsNonRoot against a name.
const user = "65532:65532"

// profile is what sets one image apart. The Dockerfile says the same.
type profile struct {
	name    string
	program string
	args    []string // of the entry point
	ports   []string
}

var profiles = []profile{
	{name: "coredns", program: "coredns", ports: []string{"53/tcp", "53/udp"}},
	{name: "vcluster-coredns", program: "coredns", args: []string{"-drop-in"}, ports: []string{"1053/tcp", "1053/udp"}},
	{name: "endpoint-sync", program: "endpoint-sync", ports: []string{"8080/tcp"}},
	{name: "route-webhook", program: "route-webhook", ports: []string{"8080/tcp", "9443/tcp"}},
}

// build is a compiled program as a layer, which all its images share.
type build struct {
	file, program, arch string
	layer               v1.Layer
}

func readBuild(file string, compression int) (b build, err error) {
	b = build{file: file, program: filepath.Base(file)}
	binary, err := os.ReadFile(file)
	if err != nil {
		return b, err
	}
	if b.arch, err = staticArchitecture(binary); err != nil {
		return b, fmt.Errorf("%s: %w", file, err)
	}
	if !slices.ContainsFunc(profiles, func(p profile) bool { return p.program == b.program }) {
		return b, fmt.Errorf("there is no image for a program named %q, only for coredns, endpoint-sync and route-webhook", b.program)
	}
	b.layer, err = programLayer(b.program, binary, compression)
	return b, err
}

// index makes one image of the builds of the profile's program.
func (p profile) index(version string, builds []build) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	seen := map[string]string{}
	for _, b := range builds {
		if other, twice := seen[b.arch]; twice {
			return nil, fmt.Errorf("%s and %s are both for %s", other, b.file, b.arch)
		}
		seen[b.arch] = b.file
		image, err := p.image(version, b)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.file, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        image,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: b.arch}},
		})
	}
	return index, nil
}

// staticArchitecture reads the architecture from the program itself, so no image is mislabelled.
func staticArchitecture(binary []byte) (string, error) {
	program, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return "", fmt.Errorf("not a Linux program, build it with GOOS=linux: %w", err)
	}
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP {
			return "", errors.New("linked dynamically, and the image has no C library: build it with CGO_ENABLED=0")
		}
	}
	switch program.Machine {
	case elf.EM_X86_64:
		return "amd64", nil
	case elf.EM_AARCH64:
		return "arm64", nil
	default:
		return "", fmt.Errorf("built for %s, wants amd64 or arm64", program.Machine)
	}
}

func (p profile) image(version string, b build) (v1.Image, error) {
	certificates, err := certificateLayer()
	if err != nil {
		return nil, err
	}
	ports := map[string]struct{}{}
	for _, port := range p.ports {
		ports[port] = struct{}{}
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           "linux",
		Architecture: b.arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:         user,
			WorkingDir:   "/",
			Entrypoint:   append([]string{"/" + p.program}, p.args...),
			ExposedPorts: ports,
			Labels: map[string]string{
				"org.opencontainers.image.title":   "vclusterdns " + p.name,
				"org.opencontainers.image.version": version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, certificates, b.layer)
}
