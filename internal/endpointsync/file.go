package endpointsync

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
)

// pollInterval is how often a file is read. Polling also sees the kubelet's swap of a link.
const pollInterval = 500 * time.Millisecond

// file holds the last good meaning of a file that may be edited.
type file[T any] struct {
	kind, path string
	parse      func([]byte) (T, error)
	// seen is the content at the last look, and judged the last that was parsed.
	seen, judged [sha256.Size]byte

	mu       sync.Mutex
	value    T
	replaced chan struct{}
}

func loadFile[T any](kind, path string, parse func([]byte) (T, error)) (*file[T], error) {
	f := &file[T]{kind: kind, path: path, parse: parse, replaced: make(chan struct{})}
	data, err := f.read()
	if err == nil {
		f.value, err = parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", kind, path, err)
	}
	f.judged = f.seen
	fileValid.WithLabelValues(kind).Set(1)
	return f, nil
}

// current returns the last good value, and a channel that is closed when there is a newer one.
func (f *file[T]) current() (T, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.value, f.replaced
}

func (f *file[T]) watch(ctx context.Context) {
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			f.poll()
		}
	}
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

func (f *file[T]) poll() {
	before := f.seen
	data, err := f.read()
	// Content counts once it has stood still: half of a list is a valid list, and would prune the rest.
	if f.seen != before || f.seen == f.judged {
		return
	}
	f.judged = f.seen
	var value T
	if err == nil {
		value, err = f.parse(data)
	}
	if err != nil {
		slog.Error("the edited "+f.kind+" is refused, and the last good one stays in use", "file", f.path, "error", err)
		fileValid.WithLabelValues(f.kind).Set(0)
		return
	}
	slog.Info("read the "+f.kind+" again", "file", f.path)
	fileValid.WithLabelValues(f.kind).Set(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.replaced)
	f.value, f.replaced = value, make(chan struct{})
}
