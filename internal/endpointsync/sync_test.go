package endpointsync

import (
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	replicaOfDB  = "fromHost: [{from: prod/db, to: shop/db}]"
	replicaWith  = "fromHost: [{from: prod/db, to: shop/db, type: ClusterIP}]"
	routable     = "fromHost: [{from: prod/db, to: shop/db, routable: true}]"
	published    = "toHost: [{from: shop/web, to: web}]"
	headlessWeb  = "toHost: [{from: shop/web, to: web, type: Headless}]"
	balancedWeb  = "toHost: [{from: shop/web, to: web, type: LoadBalancer}]"
	nothing      = "fromHost: [], toHost: []"
	creation     = "apply services, apply endpointslices, apply endpoints"
	removal      = "delete services, delete endpointslices, delete endpoints"
	nowhereAlias = "patch alias changing-address.vclusterdns.invalid"
	copiedWeb    = "toHost: [{from: shop/web, to: web, endpoints: backends}]"
)

var (
	toHost     = Options{ToHost: true}
	errServer  = apierrors.NewInternalError(errors.New("etcd is slow"))
	errQuota   = forbidden("exceeded quota")
	errDenied  = forbidden("no permission")
	errChanged = apierrors.NewConflict(schema.GroupResource{Resource: "services"}, "db", errors.New("it was edited"))
)

// withSources gives the host the vCluster's own Service, and prod/db and the twin of shop/web, each with one backend.
func (w *world) withSources() {
	w.host.put(service("team/dev", withAddress), service("prod/db", withAddress), slice("prod/db-1", "db", "10.244.0.1"),
		twin("web", selecting), slice("team/web-1", "web-x-shop-x-dev", "10.244.0.2"))
}

// forbidden is what RBAC, a quota or a webhook says.
func forbidden(detail string) error {
	return apierrors.NewForbidden(schema.GroupResource{Resource: "services"}, "db", errors.New(detail))
}

func TestWhatAChangeWrites(t *testing.T) {
	onHost := func(manifests ...string) func(*world) { return func(w *world) { w.host.put(manifests...) } }
	for _, test := range []struct {
		name string
		// The change is from the lists before to the lists after, if there are any, or is an edit.
		before, after string
		edit          func(*world)
		inside, host  string
		states        string
	}{
		{name: "a new replica", before: nothing, after: replicaOfDB, inside: creation, states: "ready:1"},
		{name: "the same lists again", before: routable + ", " + published, after: routable + ", " + published, states: "ready:2"},
		{name: "a replica gets its source's address", before: replicaOfDB, after: replicaWith,
			inside: nowhereAlias + ", patch services", states: "ready:1"},
		{name: "a replica's mapping goes", before: replicaOfDB, after: nothing, inside: removal},
		{name: "an absent fromHost list removes nothing", before: routable, after: "toHost: []"},
		{name: "an absent toHost list removes nothing", before: published, after: "fromHost: []"},
		{name: "a source is missing", before: nothing, after: "fromHost: [{from: prod/none, to: shop/db}]",
			inside: "event SourceMissing", states: "degraded:1"},
		{name: "a source is deleted", before: replicaOfDB, edit: func(w *world) { w.host.remove("services", "prod", "db") },
			inside: "patch services, delete endpointslices, apply endpoints, event SourceMissing", states: "degraded:1"},
		{name: "a backend changes that the replica does not copy", before: replicaOfDB,
			edit: onHost(slice("prod/db-1", "db", "10.244.0.9")), states: "ready:1"},
		{name: "a backend changes that it copies", before: "fromHost: [{from: prod/db, to: shop/db, endpoints: backends}]",
			edit: onHost(slice("prod/db-1", "db", "10.244.0.9")), inside: "apply endpointslices, apply endpoints", states: "ready:1"},
		{name: "our slice is deleted", before: replicaOfDB,
			edit:   func(w *world) { w.inside.remove("endpointslices", "shop", "db.vclusterdns-ipv4") },
			inside: "apply endpointslices", states: "ready:1"},
		{name: "the tenant has the name", before: replicaOfDB, edit: func(w *world) { w.inside.put(service("shop/db", selecting)) },
			inside: "delete endpointslices, delete endpoints, event NameTaken", states: "blocked:1"},
		{name: "a replica becomes routable", before: replicaOfDB, after: routable, host: "apply services, apply endpointslices",
			states: "ready:1"},
		{name: "it no longer is", before: routable, after: replicaOfDB, host: "delete services, delete endpointslices", states: "ready:1"},
		{name: "a backend of a routable replica changes", before: routable,
			edit: onHost(slice("prod/db-1", "db", "10.244.0.9")), states: "ready:1"},
		{name: "a new published Service", before: nothing, after: published, host: "apply services", states: "ready:1"},
		{name: "its backend changes", before: published, edit: onHost(slice("team/web-1", "web-x-shop-x-dev", "10.244.0.9")),
			states: "ready:1"},
		{name: "its type changes", before: published, after: balancedWeb, host: "patch services", states: "ready:1"},
		{name: "its type needs another address", before: headlessWeb, after: balancedWeb,
			host: "patch services, event TypeUnavailable", states: "degraded:1"},
		{name: "its source becomes headless", before: published, edit: onHost(twin("web", noAddress+", selector: {app: web}")),
			states: "ready:1"},
		{name: "its source's selector goes", before: published, edit: onHost(twin("web", withAddress)),
			host: "patch services, event SelectorMissing", states: "degraded:1"},
		{name: "its mapping goes", before: published, after: nothing, host: "delete services"},
		{name: "the vCluster's own Service goes", before: routable + ", " + published,
			edit: func(w *world) { w.host.remove("services", "team", "dev") }, states: "ready:2"},
		{name: "a new one with endpoints: backends", before: nothing, after: copiedWeb, host: creation, states: "ready:1"},
		{name: "a backend changes that it copies", before: copiedWeb, edit: onHost(slice("team/web-1", "web-x-shop-x-dev", "10.244.0.9")),
			host: "apply endpointslices, apply endpoints", states: "ready:1"},
		{name: "someone's own Endpoints object has its name", before: copiedWeb,
			edit: onHost("endpoints {metadata: {namespace: team, name: web}}"), states: "ready:1"},
		{name: "it takes up endpoints: backends", before: published, after: copiedWeb,
			host: "apply endpointslices, patch services, apply endpoints", states: "ready:1"},
		{name: "it gives that up, and the host has made no slices yet", before: copiedWeb, after: published,
			host: "patch services", states: "pending:1"},
		{name: "the mapping of one with backends goes", before: copiedWeb, after: nothing, host: removal},
	} {
		t.Run(test.name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.withSources()
				p := w.start(toHost, test.before)
				w.forgetWrites()
				lists := test.before
				if test.edit != nil {
					test.edit(w)
				} else {
					lists = test.after
					p.configure(lists)
				}
				pass(time.Minute)
				w.expectWrites(w.inside, test.inside)
				w.expectWrites(w.host, test.host)
				p.expectStates(test.states)

				// A restart writes nothing.
				p.stop()
				p = w.start(toHost, lists)
				pass(time.Minute)
				w.expectWrites(w.inside, "")
				w.expectWrites(w.host, "")
				p.expectStates(test.states)
			})
		})
	}
}

func TestWithoutToHostThatListIsNotServed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		w.start(toHost, published).stop()
		w.forgetWrites()
		w.start(Options{RescueEndpoints: true}, "fromHost: [], toHost: [{from: shop/web, to: other}]")
		pass(time.Minute)
		w.expectWrites(w.host, "")
	})
}

func TestWhatAFailedWriteLeadsTo(t *testing.T) {
	for _, test := range []struct {
		name, before, after string
		onHost              bool
		fault               func(request) error
		// writes are those of the first attempt, and rest those that follow once the fault has ended.
		writes, states, rest string
	}{
		{"a slice fails, so the old backends stay", "fromHost: [{from: prod/db, to: shop/db, endpoints: backends}]", replicaOfDB, false,
			failing("apply endpointslices", "", errServer), "apply endpointslices, event WriteFailed", "blocked:1",
			"apply endpointslices, delete endpointslices, apply endpoints"},
		{"a conflict is no problem to report", nothing, replicaOfDB, false,
			failing("apply endpoints", "", errChanged), creation, "pending:1", "apply endpoints"},
		{"a removal is repeated, though no mapping asks for the name", replicaOfDB, nothing, false,
			failing("delete services", "", errDenied), "delete services, event WriteFailed", "", removal},
		{"a refused address leaves a replica headless", replicaOfDB, replicaWith, false,
			failing("patch services", `"clusterIP":"10`, errQuota),
			nowhereAlias + ", patch services, patch services, event AddressRefused", "degraded:1",
			nowhereAlias + ", patch services, event Recovered"},
		{"so does any other failure between two addresses", replicaOfDB, replicaWith, false,
			failing("patch services", `"clusterIP":"10`, errServer),
			nowhereAlias + ", patch services, patch services, event AddressRefused", "degraded:1",
			nowhereAlias + ", patch services, event Recovered"},
		{"a replica that may not be headless keeps its address", replicaWith, replicaOfDB, false,
			failing("patch services", `"clusterIP":"None`, errDenied),
			nowhereAlias + ", patch services, patch services, event AddressRefused", "degraded:1",
			nowhereAlias + ", patch services, event Recovered"},
		{"a published Service that is refused a type stays as it was", published, balancedWeb, true,
			failing("patch services", "", errQuota), "patch services, event WriteFailed", "blocked:1", "patch services"},
		{"a refused Endpoints object does not hold up the Service", nothing, copiedWeb, true,
			failing("apply endpoints", "", errQuota), creation + ", event WriteFailed", "blocked:1", "apply endpoints"},
	} {
		t.Run(test.name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.withSources()
				p := w.start(toHost, test.before)
				w.forgetWrites()
				s := w.inside
				if test.onHost {
					s = w.host
				}
				// With the lag, the first attempt is not followed at once by one that its own writes cause.
				s.edit(func() { s.lag, s.fault = time.Second, test.fault })
				p.configure(test.after)
				w.expectWrites(s, test.writes)
				p.expectStates(test.states)

				s.setFault(nil)
				pass(time.Minute)
				w.expectWrites(s, test.rest)
				if test.after != nothing {
					p.expectStates("ready:1")
				}
			})
		})
	}
}

func TestAWriteIsNotRepeatedWhileTheCacheLags(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		w.inside.edit(func() { w.inside.lag = 4 * time.Second })
		p := w.start(Options{}, replicaOfDB)
		for range 3 {
			pass(time.Second)
			p.configure(replicaOfDB)
		}
		pass(time.Minute)
		w.expectWrites(w.inside, creation)
	})
}

func TestNothingIsRemovedOnTheWordOfACacheThatIsNotSynced(t *testing.T) {
	for _, test := range []struct {
		name   string
		err    error
		writes string
		states string
	}{
		{"the host is unreachable", errors.New("connection refused"), "", "pending:1"},
		{"the host fails", errServer, "", "pending:1"},
		{"the source may not be read", errDenied, "patch services, event SourceUnreadable", "blocked:1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.withSources()
				w.start(Options{}, replicaOfDB).stop()
				w.forgetWrites()
				w.host.setFault(func(request) error { return test.err })
				p := w.start(Options{}, replicaOfDB)
				pass(5 * time.Minute)
				w.expectWrites(w.inside, test.writes)
				p.expectStates(test.states)
			})
		})
	}
}
