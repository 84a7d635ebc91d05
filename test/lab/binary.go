package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"time"
)

// built holds the paths that this process has brought up to date. Asking again costs a second.
var built sync.Map

// Root returns the repository's root directory, found from the working directory.
func Root() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "scenario", "answers.tsv")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s is not inside the vclusterdns repository", start)
}

// Binary builds cmd/NAME if it is out of date, and returns its path: bin/race/NAME if the caller
// runs under the race detector, else bin/NAME.
func Binary(ctx context.Context, name string) (string, error) {
	info, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return build(ctx, "bin/race/"+name)
	}
	return ReleaseBinary(ctx, name)
}

// ReleaseBinary is [Binary], but always bin/NAME as `make build` writes it.
func ReleaseBinary(ctx context.Context, name string) (string, error) {
	return build(ctx, "bin/"+name)
}

func build(ctx context.Context, target string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, target)
	// `make test` names the folder whose programs it has just built.
	if _, ok := built.Load(path); ok || os.Getenv("LAB_BUILT") == filepath.Dir(target) {
		return path, nil
	}
	unlock, err := lock(ctx, filepath.Join(root, "bin", ".locks", target))
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := RunCommand(ctx, Command{Path: "make", Args: []string{target}, Dir: root}); err != nil {
		return "", err
	}
	built.Store(path, struct{}{})
	return path, nil
}

// lock waits for an exclusive lock on a file, against other goroutines and other processes.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return unlock, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			unlock()
			return nil, fmt.Errorf("lock %s: %w", path, errors.Join(err, ctx.Err()))
		}
		time.Sleep(100 * time.Millisecond)
	}
}
