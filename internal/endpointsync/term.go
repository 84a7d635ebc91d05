package endpointsync

import (
	"context"
	"log/slog"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/cache"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/rescue"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// term holds the controllers while this process leads, and tells them which names a change concerns.
type term struct {
	*session
	inside, onHost *controller
	rescue         *rescue.Controller
	resync         chan struct{}
}

// lead writes until ctx ends, and returns once nothing is being written.
func (s *session) lead(ctx context.Context) error {
	virtual := func() *cache.Scope { return s.virtual }
	t := &term{
		session: s, resync: make(chan struct{}, 1),
		inside: newController(newWriter(virtualCluster, s.virtualAPI, virtual), s.planVirtual),
		onHost: newController(newWriter(hostCluster, s.hostAPI, s.host.Home), s.planHost),
		rescue: rescue.New(s.options.RescueEndpoints, newQueue(), s.host, newWriter(virtualCluster, s.virtualAPI, virtual)),
	}
	s.term.Store(t)
	defer s.term.Store(nil)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { work(ctx, t.inside.queue, t.inside.sync) })
	running.Go(func() { work(ctx, t.onHost.queue, t.onHost.sync) })
	running.Go(func() { work(ctx, t.rescue.Queue, t.rescue.Sync) })
	for listed := false; ctx.Err() == nil; {
		if !listed && s.virtual.State().Synced {
			listed = true
			slog.Info("the vCluster is listed; replicating")
		}
		t.enqueueAll()
		select {
		case <-ctx.Done():
		case <-t.resync:
		}
	}
	return nil
}

// requestResync is cheap, and many requests at once come to one pass.
func (t *term) requestResync() {
	select {
	case t.resync <- struct{}{}:
	default:
	}
}

// enqueueAll costs no request for a name that is right.
func (t *term) enqueueAll() {
	all := t.mappings.Load()
	for _, m := range all.Mappings {
		t.inside.queue.Add(m.To)
		t.enqueueTwin(m.To)
	}
	for _, m := range all.ToHost {
		t.onHost.queue.Add(m.To)
	}
	for name := range t.virtual.Names() {
		t.inside.queue.Add(name)
		t.rescue.Queue.Add(name)
	}
	if home := t.host.Home(); home != nil {
		for name := range home.Names() {
			t.onHost.queue.Add(name)
		}
	}
}

func (t *term) enqueueTwin(replica kubename.Ref) {
	if t.mappings.Load().replicas[replica].Routable {
		t.onHost.queue.Add(t.options.VCluster.HostService(replica))
	}
}

func (t *term) sourceChanged(source kubename.Ref) {
	for _, name := range t.mappings.Load().names.Replicas(source) {
		t.inside.queue.Add(name)
		t.enqueueTwin(name)
	}
}

func (t *term) hostChanged(name kubename.Ref, service *corev1.Service) {
	t.sourceChanged(name)
	home := t.host.Home()
	if home == nil || name.Namespace != t.options.VCluster.Namespace {
		return
	}
	t.onHost.queue.Add(name)
	if t.host.Chains != nil {
		for _, follower := range t.host.Chains.Followers(name) {
			t.onHost.queue.Add(follower)
		}
	}
	if service == nil {
		service = home.Service(name)
	}
	t.rescue.HostChanged(service)
}

func (t *term) virtualChanged(name kubename.Ref, addresses []string) {
	t.inside.queue.Add(name)
	t.rescue.Queue.Add(name)
	t.enqueueTwin(name)
	for _, address := range addresses { // a replica may be waiting for it
		for _, source := range t.host.ServicesAt(address) {
			t.sourceChanged(kubename.Of(source))
		}
	}
}

// countStates counts a routable mapping once, by the worse of its replica and its twin.
func (t *term) countStates() map[state]int {
	all, counts := t.mappings.Load(), map[state]int{}
	for _, m := range all.Mappings {
		worst := t.inside.status(m.To).state
		if m.Routable {
			worst = max(worst, t.onHost.status(t.options.VCluster.HostService(m.To)).state)
		}
		counts[worst]++
	}
	for _, m := range all.ToHost {
		counts[t.onHost.status(m.To).state]++
	}
	return counts
}
