package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/kube"
)

// pollInterval is how often the files are read. Polling also sees the kubelet's swap of a link.
const pollInterval = 500 * time.Millisecond

// settingsFiles gives the controller its settings from the files that the flags name.
type settingsFiles struct {
	options    endpointsync.Options
	config     *file[config.Config]
	kubeconfig *file[cache.Cluster]
}

// loadSettings reads the files. It sends no request, so a cluster that is down does not stop the start.
func (f flags) loadSettings() (*settingsFiles, error) {
	mappings, err := loadFile("config", f.configFile, f.parseConfig)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := f.loadVirtual()
	if err != nil {
		return nil, err
	}
	f.Host, err = f.loadHost()
	if err != nil {
		return nil, err
	}
	return &settingsFiles{options: f.Options, config: mappings, kubeconfig: kubeconfig}, nil
}

func (s *settingsFiles) settings() endpointsync.Settings {
	options := s.options
	options.Virtual = s.kubeconfig.value
	return endpointsync.Settings{Options: options, Mappings: s.config.value}
}

// watch sends the settings after each good edit, until ctx ends.
func (s *settingsFiles) watch(ctx context.Context, updates chan<- endpointsync.Settings) {
	ticks := time.Tick(pollInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		newConfig, newKubeconfig := s.config.poll(), s.kubeconfig.poll()
		if newConfig || newKubeconfig {
			select {
			case <-ctx.Done():
			case updates <- s.settings():
			}
		}
	}
}

func (f flags) loadVirtual() (*file[cache.Cluster], error) {
	// client-go reads the file itself, since paths in a kubeconfig are relative to it.
	return loadFile("kubeconfig", f.virtualKubeconfig, func([]byte) (cache.Cluster, error) {
		rest, err := kube.Load(f.virtualKubeconfig, kube.Target{Program: program, Server: f.virtualServer})
		if err != nil {
			return cache.Cluster{}, err
		}
		return endpointsync.ConnectVirtual(rest)
	})
}

func (f flags) loadHost() (cache.Cluster, error) {
	var host cache.Cluster
	rest, err := kube.Load(f.hostKubeconfig, kube.Target{Program: program})
	if err == nil {
		host, err = endpointsync.ConnectHost(rest)
	}
	switch {
	case err == nil:
		return host, nil
	case f.hostKubeconfig == "":
		return host, fmt.Errorf("outside a pod, give --host-kubeconfig FILE: %w", err)
	}
	return host, fmt.Errorf("kubeconfig %s: %w", f.hostKubeconfig, err)
}

func (f flags) parseConfig(data []byte) (config.Config, error) {
	parse := config.Parse
	if f.ToHost {
		parse = config.ParseWithToHost
	}
	parsed, err := parse(data, f.VCluster)
	if parsed.SkippedToHost > 0 {
		slog.Info("without --to-host, toHost stays vCluster's job: keep that list in vcluster.yaml", "entries", parsed.SkippedToHost)
	}
	if err != nil {
		return parsed, err
	}
	if parsed.Mappings == nil {
		slog.Info("the config has no fromHost list, so any replicas are left as they are")
	}
	if parsed.ToHost == nil && f.ToHost {
		slog.Warn("the config has no toHost list, so --to-host leaves any published Services as they are")
	}
	slog.Info("using the config", "mappings", len(parsed.Mappings)+len(parsed.ToHost))
	return parsed, nil
}
