package lab

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// CoreDNSOptions says what [StartCoreDNS] runs.
type CoreDNSOptions struct {
	// Corefile may be one written for a cluster. Each server block is bound to 127.0.0.1, its port
	// becomes Port unless it came from FreePort, and health, ready, prometheus and pprof get free
	// loopback addresses unless they have one. Imported files are not rewritten.
	Corefile string
	// Kubeconfig is added to each vclusterdns and kubernetes block, unless the Corefile names one.
	Kubeconfig string
	// Upstream replaces the targets of a forward that leaves the lab, and HostDNS those of such a
	// host_dns. Without them, those lines are an error.
	Upstream, HostDNS string

	Port        int      // default: a FreePort
	Binary      string   // default: Binary(ctx, "coredns")
	Args        []string // after -conf and -dns.port
	Env         []string
	MemoryLimit int64
	// NoUDPBatch keeps the lab from adding udpbatch to a Corefile that has vclusterdns.
	NoUDPBatch bool
}

// DNSServer is a running CoreDNS.
type DNSServer struct {
	*Process
	Addr         string // 127.0.0.1:Port, for UDP and TCP
	Port         int
	CorefilePath string

	// Each is HOST:PORT, or empty if the Corefile lacks that plugin.
	HealthAddr, ReadyAddr, MetricsAddr, PprofAddr string

	options   CoreDNSOptions
	removeDir func()
}

// StartCoreDNS starts CoreDNS and waits until it listens, which may be before it is ready. If
// CoreDNS refuses the Corefile, the error holds what it printed.
func StartCoreDNS(ctx context.Context, options CoreDNSOptions) (_ *DNSServer, err error) {
	if options.Binary == "" {
		if options.Binary, err = Binary(ctx, "coredns"); err != nil {
			return nil, err
		}
	}
	if options.Port == 0 {
		if options.Port, err = FreePort(); err != nil {
			return nil, err
		}
	}
	dir, removeDir, err := tempDir()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			removeDir()
		}
	}()
	s := &DNSServer{
		Addr: loopback(options.Port), Port: options.Port, CorefilePath: filepath.Join(dir, "Corefile"),
		options: options, removeDir: removeDir,
	}
	if err := s.WriteCorefile(options.Corefile); err != nil {
		return nil, err
	}
	s.Process, err = StartProcess(Command{
		Path: options.Binary, Args: append([]string{"-conf", s.CorefilePath, "-dns.port", strconv.Itoa(s.Port)}, options.Args...),
		Dir: dir, Env: options.Env, MemoryLimit: options.MemoryLimit,
	})
	if err != nil {
		return nil, err
	}
	// CoreDNS prints its platform once every listener is open.
	if err := s.WaitLog(ctx, "\n"+runtime.GOOS+"/"+runtime.GOARCH+", "); err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

// WaitReady waits until the ready plugin says yes.
func (s *DNSServer) WaitReady(ctx context.Context) error {
	if s.ReadyAddr == "" {
		return errors.New("the Corefile has no ready plugin to wait for")
	}
	return s.WaitFor(ctx, func() error {
		_, err := Get(ctx, "http://"+s.ReadyAddr+"/ready")
		return err
	})
}

// Metrics scrapes the prometheus plugin.
func (s *DNSServer) Metrics(ctx context.Context) (Metrics, error) {
	if s.MetricsAddr == "" {
		return nil, errors.New("the Corefile has no prometheus plugin to scrape")
	}
	return Scrape(ctx, s.MetricsAddr)
}

// WriteCorefile replaces the Corefile in one step, rewritten as at the start.
func (s *DNSServer) WriteCorefile(corefile string) error {
	confined, err := s.confine(corefile)
	if err != nil {
		return err
	}
	return replaceFile(s.CorefilePath, []byte(s.withUDPBatch(confined)))
}

// ErrReloadRefused is returned by [DNSServer.Reload] when CoreDNS keeps its old Corefile.
var ErrReloadRefused = errors.New("CoreDNS refused the new Corefile")

// Reload replaces the Corefile, sends SIGUSR1, and waits for the outcome.
func (s *DNSServer) Reload(ctx context.Context, corefile string) error {
	if err := s.WriteCorefile(corefile); err != nil {
		return err
	}
	seen := len(s.Log())
	if err := s.Signal(syscall.SIGUSR1); err != nil {
		return err
	}
	return s.WaitFor(ctx, func() error {
		log := s.Log()
		switch log = log[min(seen, len(log)):]; {
		case strings.Contains(log, "[ERROR] SIGUSR1"):
			return hopeless{ErrReloadRefused}
		case strings.Contains(log, "Reloading complete"):
			return nil
		}
		return errors.New("the reload has not ended")
	})
}

// Stop is [Process.Stop], and removes the Corefile.
func (s *DNSServer) Stop() error {
	defer s.removeDir()
	return s.Process.Stop()
}

// replaceFile writes by rename, so that a reader never sees half a file.
func replaceFile(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
