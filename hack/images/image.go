package main

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// user is numeric because the kubelet cannot check runAsNonRoot against a name.
const user = "65532:65532"

// profile is what sets one program's image apart. The Dockerfile says the same.
type profile struct {
	ports        map[string]struct{}
	bindsLowPort bool
}

func profileOf(program string) (profile, error) {
	switch program {
	case "coredns":
		return profile{ports: map[string]struct{}{"53/tcp": {}, "53/udp": {}}, bindsLowPort: true}, nil
	case "endpoint-sync":
		return profile{ports: map[string]struct{}{"8080/tcp": {}}}, nil
	}
	return profile{}, fmt.Errorf("there is no image for a program named %q, only for coredns and endpoint-sync", program)
}

func buildIndex(program, version string, files []string) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	seen := map[string]string{}
	for _, file := range files {
		binary, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		arch, err := staticArchitecture(binary)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if other, twice := seen[arch]; twice {
			return nil, fmt.Errorf("%s and %s are both for %s", other, file, arch)
		}
		seen[arch] = file
		image, err := buildImage(program, version, arch, binary)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        image,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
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

func buildImage(program, version, arch string, binary []byte) (v1.Image, error) {
	profile, err := profileOf(program)
	if err != nil {
		return nil, err
	}
	certificates, err := certificateLayer()
	if err != nil {
		return nil, err
	}
	executable, err := programLayer(program, binary, profile.bindsLowPort)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:         user,
			WorkingDir:   "/",
			Entrypoint:   []string{"/" + program},
			ExposedPorts: profile.ports,
			Labels: map[string]string{
				"org.opencontainers.image.title":   "vclusterdns " + program,
				"org.opencontainers.image.version": version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, certificates, executable)
}
