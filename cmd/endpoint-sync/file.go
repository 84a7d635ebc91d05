package main

import (
	"crypto/sha256"
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
)

var fileValid = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "endpoint_sync_file_valid", Help: "0 while an edit of the file is refused and the last good one is in use.",
}, []string{"file"})

// file holds the last good meaning of a file that may be edited.
type file[T any] struct {
	kind, path string
	parse      func([]byte) (T, error)
	value      T
	// seen is the content at the last look, and parsed is the last that was given to parse.
	seen, parsed [sha256.Size]byte
}

func loadFile[T any](kind, path string, parse func([]byte) (T, error)) (*file[T], error) {
	f := &file[T]{kind: kind, path: path, parse: parse}
	data, err := f.read()
	if err == nil {
		f.value, err = parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", kind, path, err)
	}
	f.parsed = f.seen
	fileValid.WithLabelValues(kind).Set(1)
	return f, nil
}

func (f *file[T]) read() ([]byte, error) {
	data, err := config.Read(f.path)
	if err != nil {
		f.seen = sha256.Sum256([]byte(err.Error()))
		return nil, err
	}
	f.seen = sha256.Sum256(data)
	return data, nil
}

// poll looks at the file, and reports whether value has been replaced.
func (f *file[T]) poll() bool {
	before := f.seen
	data, err := f.read()
	// Content counts once it has stood still: half of a list is a valid list, and would prune the rest.
	if f.seen != before || f.seen == f.parsed {
		return false
	}
	f.parsed = f.seen
	var value T
	if err == nil {
		value, err = f.parse(data)
	}
	if err != nil {
		slog.Error("the edited "+f.kind+" is refused, and the last good one stays in use", "file", f.path, "error", err)
		fileValid.WithLabelValues(f.kind).Set(0)
		return false
	}
	slog.Info("read the "+f.kind+" again", "file", f.path)
	fileValid.WithLabelValues(f.kind).Set(1)
	f.value = value
	return true
}
