package faults

import (
	"context"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

// ownClusters is how many tests may have a cluster to themselves at once.
const ownClusters = 4

var (
	labOptions = lab.Options{NoControllers: true, NoSyncer: true, RecentEtcd: true}

	// spare holds the clusters that no test has now. One that is empty has yet to be started.
	spare = func() chan cluster {
		clusters := make(chan cluster, ownClusters)
		for range ownClusters {
			clusters <- cluster{}
		}
		return clusters
	}()
	// owned holds the cluster of each test that has one, by the test's name.
	owned sync.Map
)

// cluster is an API server that has the quiet tenant's objects, and its storage.
type cluster struct {
	*lab.Cluster
	store *bulk.Store
}

func withQuietTenant(ctx context.Context, l *lab.Lab) (cluster, error) {
	store, err := bulk.Open(l.Host)
	if err != nil {
		return cluster{}, err
	}
	for _, object := range []bulk.Object{
		quiet.namespace(), quiet.service("web", "10.96.1.1"), quiet.service("db", corev1.ClusterIPNone),
		quiet.slice("db", 0, "10.244.0.1", "10.244.0.2"),
		quiet.alias("front", quiet.name("middle")), quiet.alias("middle", quiet.name("web")),
		quiet.alias("partner", "www.example.org"),
	} {
		if err := store.Put(ctx, object); err != nil {
			return cluster{}, err
		}
	}
	return cluster{l.Host, store}, nil
}

// ownCluster runs a test in parallel, on a cluster that it has to itself. It comes first in a test
// that stops the API server, or that measures memory or watches.
func ownCluster(t *testing.T) cluster {
	t.Helper()
	t.Parallel()
	c := <-spare
	t.Cleanup(func() { spare <- c })
	if c.Cluster == nil {
		l, err := lab.Start(t.Context(), labOptions)
		lab.Check(t, err)
		c, err = withQuietTenant(t.Context(), l)
		lab.Check(t, err)
	}
	// A test that failed may have left the API server frozen or dead.
	if c.Thaw() != nil {
		lab.Check(t, c.Restart(t.Context()))
	}
	owned.Store(t.Name(), c)
	t.Cleanup(func() { owned.Delete(t.Name()) })
	return c
}

// clusterOf returns the cluster of a test or of the test that it is part of, or else the shared one.
func clusterOf(tb testing.TB) cluster {
	for name := tb.Name(); name != ""; name = name[:max(strings.LastIndex(name, "/"), 0)] {
		if c, ok := owned.Load(name); ok {
			return c.(cluster)
		}
	}
	return cluster{api, store}
}
