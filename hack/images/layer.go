package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// netBindService is what `setcap cap_net_bind_service=+p` stores, the kernel's vfs_cap_data in
// little-endian words: revision 2 without the effective flag, then bit 10 in the permitted set.
const netBindService = "\x00\x00\x00\x02" + "\x00\x04\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// entry is a file or a folder of a layer. It has no time, so the same input gives the same digest.
type entry struct {
	header  tar.Header
	content []byte
}

// certificateLayer holds Mozilla's roots where Go's TLS looks for them.
func certificateLayer() (v1.Layer, error) {
	var roots []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say "distrusted after a date", and would trust such a root in full.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return layerOf(gzip.DefaultCompression,
		entry{header: tar.Header{Name: "etc/", Mode: 0o755}},
		entry{header: tar.Header{Name: "etc/ssl/", Mode: 0o755}},
		entry{header: tar.Header{Name: "etc/ssl/certs/", Mode: 0o755}},
		entry{header: tar.Header{Name: "etc/ssl/certs/ca-certificates.crt", Mode: 0o644}, content: roots},
	)
}

func programLayer(program string, binary []byte, compression int) (v1.Layer, error) {
	header := tar.Header{Name: program, Mode: 0o755}
	if program == "coredns" {
		// Kubernetes sets no ambient capabilities, so a non-root process gets this one only from its file.
		header.PAXRecords = map[string]string{"SCHILY.xattr.security.capability": netBindService}
	}
	return layerOf(compression, entry{header: header, content: binary})
}

func layerOf(compression int, entries ...entry) (v1.Layer, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, e := range entries {
		e.header.Size = int64(len(e.content))
		if err := writer.WriteHeader(&e.header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(e.content); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open,
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressionLevel(compression), tarball.WithCompressedCaching)
}
