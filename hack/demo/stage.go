package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const (
	vcluster = "vcluster/vcluster"

	sourceNamespace, sourceName = "example", "source-service"
)

var (
	//go:embed virtual.yaml
	virtualObjects string
	//go:embed host.yaml
	hostObjects string
	//go:embed endpoint-sync.yaml
	mappings []byte
)

// servers holds the addresses of the DNS servers.
type servers struct {
	inside, host pair
	hostNames    string // inside, with show_host_names
}

type pair struct{ stock, ours string }

// stage is the lab, with the DNS servers, endpoint-sync and route-webhook running in it.
type stage struct {
	lab          *lab.Lab
	servers      servers
	backends     backends
	mappingsFile string
	stops        []func() error
}

func (s *stage) start(ctx context.Context) (err error) {
	fmt.Fprintln(os.Stderr, "Starting a host cluster and a vCluster on loopback: etcd, API servers, controller managers ...")
	if s.lab, err = lab.Start(ctx, lab.Options{VClusters: []string{vcluster}}); err != nil {
		return err
	}
	if err := s.lab.VClusters[0].Apply(ctx, virtualObjects); err != nil {
		return err
	}
	if err := s.lab.Host.Apply(ctx, hostObjects); err != nil {
		return err
	}
	if err := s.lab.Host.SetLoadBalancerIP(ctx, sourceNamespace, sourceName, "192.0.2.10"); err != nil {
		return err
	}
	if err := s.lab.Settle(ctx); err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "Starting endpoint-sync, route-webhook and the DNS servers ...")
	if err := s.startEndpointSync(ctx); err != nil {
		return err
	}
	if err := s.startRouteWebhook(ctx); err != nil {
		return err
	}
	return s.startDNS(ctx)
}

// startEndpointSync returns once the replica has endpoints, so the DNS servers need no waiting for.
func (s *stage) startEndpointSync(ctx context.Context) error {
	binary, err := lab.Binary(ctx, "endpoint-sync")
	if err != nil {
		return err
	}
	account, err := s.lab.Host.NewAccount(ctx, s.lab.VClusters[0].ID.Namespace, "endpoint-sync", lab.Grant{
		Namespace: sourceNamespace,
		Rules: []rbacv1.PolicyRule{lab.Rule("", "services", "list watch"),
			lab.Rule("discovery.k8s.io", "endpointslices", "list watch")},
	})
	if err != nil {
		return err
	}
	s.mappingsFile = filepath.Join(s.lab.Dir, "endpoint-sync.yaml")
	if err := os.WriteFile(s.mappingsFile, mappings, 0o600); err != nil {
		return err
	}
	listen, err := lab.FreeAddr()
	if err != nil {
		return err
	}
	process, err := lab.StartProcess(lab.Command{Path: binary, Args: []string{
		"--config", s.mappingsFile, "--vcluster", vcluster, "--listen", listen,
		"--host-kubeconfig", account.Kubeconfig, "--virtual-kubeconfig", s.lab.VClusters[0].Kubeconfig,
	}})
	if err != nil {
		return err
	}
	s.stops = append(s.stops, process.Stop)
	return process.WaitFor(ctx, func() error { return replicated(ctx, s.lab.VClusters[0].Cluster) })
}

func (s *stage) startDNS(ctx context.Context) error {
	const stock = "kubernetes cluster.local"
	ours := func(options string) string { return "vclusterdns cluster.local {\n" + options + "\n}" }
	inside, host := s.lab.VClusters[0].Cluster, s.lab.Host
	for _, server := range []struct {
		addr    *string
		cluster *lab.Cluster
		plugin  string
	}{
		{&s.servers.inside.stock, inside, stock},
		{&s.servers.inside.ours, inside, ours("inside " + vcluster)},
		{&s.servers.hostNames, inside, ours("inside " + vcluster + "\nshow_host_names")},
		{&s.servers.host.stock, host, stock},
		{&s.servers.host.ours, host, ours("host")},
	} {
		account, err := server.cluster.CoreDNSAccount(ctx)
		if err != nil {
			return err
		}
		running, err := lab.StartCoreDNS(ctx, lab.CoreDNSOptions{
			Kubeconfig: account.Kubeconfig, Corefile: ".:53 {\nerrors\nready\n" + server.plugin + "\n}",
		})
		if err != nil {
			return err
		}
		s.stops = append(s.stops, running.Stop)
		if err := running.WaitReady(ctx); err != nil {
			return err
		}
		*server.addr = running.Addr
	}
	return nil
}

// close undoes as much of start as was done.
func (s *stage) close() error {
	var err error
	for _, stop := range slices.Backward(s.stops) {
		err = errors.Join(err, stop())
	}
	if s.lab != nil {
		s.lab.Close()
	}
	return err
}
