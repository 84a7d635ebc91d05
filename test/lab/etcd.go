package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// etcd stores every cluster of a lab, each under a prefix of its own.
type etcd struct {
	*Process
	command  Command
	url, dir string
}

func startEtcd(ctx context.Context, program, dir string) (*etcd, error) {
	client, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	peer, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	e, peer := &etcd{url: "http://" + client, dir: filepath.Join(dir, "etcd")}, "http://"+peer
	e.command = Command{Path: program, Env: []string{relaxedGC}, Args: []string{
		"--data-dir=" + e.dir, "--listen-client-urls=" + e.url, "--advertise-client-urls=" + e.url,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
		"--unsafe-no-fsync", "--logger=zap", "--log-level=error", "--quota-backend-bytes=8589934592",
	}}
	return e, e.start(ctx)
}

func (e *etcd) start(ctx context.Context) (err error) {
	if e.Process, err = StartProcess(e.command); err != nil {
		return err
	}
	err = e.WaitFor(ctx, func() error {
		_, err := Get(ctx, e.url+"/health")
		return err
	})
	if err != nil {
		e.Kill()
	}
	return err
}

// Snapshot copies the store of all the lab's clusters. restore stops their API servers gracefully, puts
// the copy back as one would a volume, so that the store's revision goes back, and starts them again.
func (l *Lab) Snapshot(ctx context.Context) (restore func() error, err error) {
	e, saved := l.etcd, l.etcd.dir+".saved"
	whileStopped := func(change func() error) error {
		for _, c := range l.clusters() {
			_ = c.Server().Stop() // Its exit code says nothing of the store.
		}
		_ = e.Stop()
		if err := errors.Join(change(), e.start(ctx)); err != nil {
			return err
		}
		var group errgroup.Group
		for _, c := range l.clusters() {
			group.Go(func() error { return c.Restart(ctx) })
		}
		return group.Wait()
	}
	restore = func() error {
		return whileStopped(func() error { return errors.Join(os.RemoveAll(e.dir), os.Rename(saved, e.dir)) })
	}
	return restore, whileStopped(func() error { return os.CopyFS(saved, os.DirFS(e.dir)) })
}

// compact makes every revision that a client may hold an old one, and forgets them.
func (e *etcd) compact(ctx context.Context) error {
	var put struct {
		Header struct {
			Revision string `json:"revision"`
		} `json:"header"`
	}
	// A watch may resume from the revision just before the compacted one, so move on by two.
	for range 2 {
		reply, err := fetch(ctx, http.MethodPost, e.url+"/v3/kv/put", `{"key":"bGFi"}`) // "lab"
		if err != nil {
			return err
		}
		if err := json.Unmarshal([]byte(reply), &put); err != nil {
			return fmt.Errorf("read etcd's revision: %w", err)
		}
	}
	_, err := fetch(ctx, http.MethodPost, e.url+"/v3/kv/compaction", fmt.Sprintf(`{"revision":%q,"physical":true}`, put.Header.Revision))
	return err
}
