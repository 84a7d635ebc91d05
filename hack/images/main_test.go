package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// stubProgram writes the headers of an ELF file. test/pods packs and runs the real programs.
func stubProgram(t *testing.T, program string, machine elf.Machine, segment elf.ProgType) string {
	t.Helper()
	var content bytes.Buffer
	header := elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
		Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1,
	}
	check(t, binary.Write(&content, binary.LittleEndian, header))
	check(t, binary.Write(&content, binary.LittleEndian, elf.Prog64{Type: uint32(segment)}))
	file := filepath.Join(t.TempDir(), program)
	check(t, os.WriteFile(file, content.Bytes(), 0o600))
	return file
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startRegistry serves a registry that wants a password, and logs in as `docker login` would.
func startRegistry(t *testing.T, loginPassword string) string {
	t.Helper()
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); r.Method != http.MethodGet && password != "right" {
			http.Error(w, "", http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	host, home := server.Listener.Addr().String(), t.TempDir()
	login := `{"auths": {"` + host + `": {"username": "ci", "password": "` + loginPassword + `"}}}`
	check(t, os.WriteFile(filepath.Join(home, "config.json"), []byte(login), 0o600))
	t.Setenv("DOCKER_CONFIG", home)
	return host
}

func filesOf(t *testing.T, image v1.Image) map[string]entry {
	t.Helper()
	files := map[string]entry{}
	for archive := tar.NewReader(mutate.Extract(image)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		content, err := io.ReadAll(archive)
		check(t, err)
		files[header.Name] = entry{header: *header, content: content}
	}
}

func TestPushedImagesHoldTheProgramOfEachArchitecture(t *testing.T) {
	host := startRegistry(t, "right")
	opts := options{version: "v1.2.3", out: t.TempDir(), pushTo: host + "/team"}
	built := map[string]string{}
	for _, program := range []string{"coredns", "endpoint-sync", "route-webhook"} {
		for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
			built[program+"/"+arch] = stubProgram(t, program, machine, elf.PT_LOAD)
		}
	}
	opts.files = slices.Collect(maps.Values(built))
	var report strings.Builder
	check(t, run(t.Context(), opts, &report))

	for _, arch := range []string{"amd64", "arm64"} {
		built["vcluster-coredns/"+arch] = built["coredns/"+arch]
	}
	for key, file := range built {
		repository, arch, _ := strings.Cut(key, "/")
		program := filepath.Base(file)
		tag, err := name.NewTag(host + "/team/" + repository + ":v1.2.3")
		check(t, err)
		index, err := remote.Index(tag)
		check(t, err)
		check(t, validate.Index(index))
		digest, err := index.Digest()
		check(t, err)
		if want := "pushed " + tag.String() + "@" + digest.String(); !strings.Contains(report.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &report)
		}

		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		check(t, err)
		files := filesOf(t, image)
		want, err := os.ReadFile(file)
		check(t, err)
		if !bytes.Equal(files[program].content, want) {
			t.Errorf("%s: the image holds another program", key)
		}
		if privileged := len(files[program].header.PAXRecords) > 0; privileged != (program == "coredns") {
			t.Errorf("%s: has a file capability = %v", key, privileged)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(files["etc/ssl/certs/ca-certificates.crt"].content) {
			t.Errorf("%s: no CA certificates", key)
		}
	}
}

func TestSameInputGivesTheSameLayoutWithOneImage(t *testing.T) {
	opts := options{version: "v1", out: t.TempDir()}
	var reports [2]strings.Builder
	for i := range reports {
		opts.files = []string{stubProgram(t, "coredns", elf.EM_X86_64, elf.PT_LOAD)}
		check(t, run(t.Context(), opts, &reports[i]))
	}
	if reports[0].String() != reports[1].String() {
		t.Errorf("the digest changed:\n%s%s", &reports[0], &reports[1])
	}
	index, err := layout.ImageIndexFromPath(filepath.Join(opts.out, "coredns"))
	check(t, err)
	check(t, validate.Index(index))
	manifest, err := index.IndexManifest()
	check(t, err)
	if len(manifest.Manifests) != 1 || manifest.Manifests[0].Annotations[annotationTag] != "v1" {
		t.Errorf("the layout names %+v, want only v1", manifest.Manifests)
	}
}

func TestBadInputWritesNothing(t *testing.T) {
	good := stubProgram(t, "coredns", elf.EM_X86_64, elf.PT_LOAD)
	for _, tc := range []struct {
		name, version, pushTo, file, want string
		compression                       int
	}{
		{name: "compression past gzip's", version: "v1", compression: 10, want: "from 0 to 9, got 10"},
		{name: "version that is no tag", version: "v1+build", want: `version "v1+build" cannot be an image's tag`},
		{name: "no version", want: `version "" cannot be an image's tag`},
		{name: "registry as a URL", version: "v1", pushTo: "http://127.0.0.1:1/team", want: "wants REGISTRY/PATH"},
		{name: "dynamic program", version: "v1", file: stubProgram(t, "endpoint-sync", elf.EM_X86_64, elf.PT_INTERP),
			want: "CGO_ENABLED=0"},
		{name: "other architecture", version: "v1", file: stubProgram(t, "coredns", elf.EM_RISCV, elf.PT_LOAD),
			want: "wants amd64 or arm64"},
		{name: "architecture twice", version: "v1", file: good, want: "both for amd64"},
		{name: "unknown program", version: "v1", file: stubProgram(t, "other", elf.EM_X86_64, elf.PT_LOAD),
			want: `no image for a program named "other"`},
		{name: "not a program", version: "v1", file: "main.go", want: "main.go: not a Linux program"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			opts := options{version: tc.version, out: filepath.Join(t.TempDir(), "out"), pushTo: tc.pushTo,
				files: []string{good}, compression: tc.compression}
			if tc.file != "" {
				opts.files = append(opts.files, tc.file)
			}
			if err := run(t.Context(), opts, io.Discard); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("error = %v, want %q", err, tc.want)
			}
			if _, err := os.Stat(opts.out); err == nil {
				t.Error("it wrote an image all the same")
			}
		})
	}
}

func TestPathWithoutARegistryIsNotDockerHub(t *testing.T) {
	if tag, err := destination("team/images", "coredns", "v1"); err == nil {
		t.Errorf("would push to %s", tag.Name())
	}
}

func TestRefusedPushIsAnError(t *testing.T) {
	opts := options{
		version: "v1", out: t.TempDir(), pushTo: startRegistry(t, "wrong") + "/team",
		files: []string{stubProgram(t, "coredns", elf.EM_X86_64, elf.PT_LOAD)},
	}
	if err := run(t.Context(), opts, io.Discard); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("error = %v, want the registry's 401", err)
	}
}

// dockerfileConfig reads what a target of the Dockerfile, and the stage `base` beneath it, set.
func dockerfileConfig(t *testing.T, dockerfile, target, version string) v1.Config {
	t.Helper()
	config := v1.Config{ExposedPorts: map[string]struct{}{}, Labels: map[string]string{}}
	stage := ""
	for line := range strings.Lines(strings.ReplaceAll(dockerfile, "${VERSION}", version)) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if instruction == "FROM" {
			_, stage, _ = strings.Cut(rest, " AS ")
		}
		if stage != "base" && stage != target {
			continue
		}
		switch instruction {
		case "USER":
			config.User = rest
		case "WORKDIR":
			config.WorkingDir = rest
		case "ENTRYPOINT":
			check(t, json.Unmarshal([]byte(rest), &config.Entrypoint))
		case "LABEL":
			key, value, _ := strings.Cut(rest, "=")
			config.Labels[key] = strings.Trim(value, `"`)
		case "EXPOSE":
			for port := range strings.FieldsSeq(rest) {
				config.ExposedPorts[port] = struct{}{}
			}
		}
	}
	return config
}

func TestDockerfileDescribesTheSameImages(t *testing.T) {
	dockerfile, err := os.ReadFile("../../Dockerfile")
	check(t, err)
	for _, p := range profiles {
		program := p.program
		b, err := readBuild(stubProgram(t, program, elf.EM_X86_64, elf.PT_LOAD), 0)
		check(t, err)
		image, err := p.image("v1", b)
		check(t, err)
		built, err := image.ConfigFile()
		check(t, err)
		if diff := cmp.Diff(built.Config, dockerfileConfig(t, string(dockerfile), p.name, "v1")); diff != "" {
			t.Errorf("%s (-builder +Dockerfile):\n%s", p.name, diff)
		}
		setcap := bytes.Contains(dockerfile, []byte("setcap cap_net_bind_service=+p /out/"+program+"\n"))
		if want := len(filesOf(t, image)[program].header.PAXRecords) > 0; setcap != want {
			t.Errorf("%s: the Dockerfile sets a capability = %v, the builder = %v", program, setcap, want)
		}
	}
}
