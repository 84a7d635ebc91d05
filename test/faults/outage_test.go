package faults

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

const (
	unreachable = "is unreachable"
	recovered   = "is being watched again"
	noReply     = "<error>"
)

func TestAPIServerKilledAndRestarted(t *testing.T) {
	api := ownCluster(t)
	all := startBothSides(t, newAccount(t))
	doomed, ip := unique("doomed"), uniqueIP()
	put(t, quiet.service(doomed, ip))
	all.hold(a(quiet.name(doomed)), "NOERROR "+ip)

	api.Kill()
	all.waitForMetric("api_up", 0)
	killed := float64(time.Now().Unix())
	remove(t, quiet.service(doomed, ip))
	all.waitForRetries(noReply)
	all.catchUp()
	all.waitForMetric("synced", 1)
	all.wantLogged(unreachable, 1)
	all.wantLogged("\n[ERROR]", 1)
	for _, s := range all {
		lab.Check(t, s.WaitReady(t.Context()))
		if contact := s.lastContact(); contact == 0 || contact > killed {
			t.Errorf("the last contact is at %.0f, though the API server was dead by %.0f", contact, killed)
		}
	}

	all.allow(a(quiet.name(doomed)), noName)
	restartAPI(t)
	all.seeChange()
	all.waitForMetric("api_up", 1)
	all.wantLogged(recovered, 1)
	all.wantLogged(unreachable, 1)
	all.wantLogged("missing permission", 0)
	for _, s := range all {
		if contact := s.lastContact(); contact < killed {
			t.Errorf("the last contact is still at %.0f", contact)
		}
	}
}

func TestAPIServerFrozen(t *testing.T) {
	api := ownCluster(t)
	all := startBothSides(t, newAccount(t))
	moved := unique("moved")
	put(t, quiet.service(moved, corev1.ClusterIPNone), quiet.slice(moved, 0, "10.244.2.1"))
	all.hold(a(quiet.name(moved)), "NOERROR 10.244.2.1")

	// The watches stay open and silent, as they do in a cluster where nothing changes.
	lab.Check(t, api.Freeze())
	all.waitForMetric("api_up", 0)
	put(t, quiet.slice(moved, 0, "10.244.2.2"))
	all.catchUp()
	all.wantLogged(unreachable, 1)

	all.allow(a(quiet.name(moved)), "NOERROR 10.244.2.2")
	lab.Check(t, api.Thaw())
	all.catchUp()
	all.waitForMetric("api_up", 1)
	all.wantLogged(recovered, 1)
}

func TestAQuietClusterIsNoOutage(t *testing.T) {
	t.Parallel()
	s := start(t, newAccount(t), corefile(inside))
	servers{s}.waitForMetric("api_up", 1)
	first := s.lastContact()
	lab.Eventually(t, func() error {
		if s.lastContact() < first+2 {
			return fmt.Errorf("the last contact stays at %.0f", first)
		}
		return nil
	})
	if up := s.metric(ourMetrics + "api_up"); up != 1 {
		t.Errorf("api_up is %g", up)
	}
	servers{s}.wantLogged(unreachable, 0)
}

func TestAPIServerAbsentAtStart(t *testing.T) {
	api := ownCluster(t)
	account := newAccount(t)
	api.Kill()
	all := startUnsynced(t, account)
	all.waitForMetric("last_contact_timestamp_seconds", 0)
	all.waitForRetries(noReply)
	all.wantLogged(unreachable, 1)
	all.wantLogged("\n[ERROR]", 1)

	all.allowSteadyAnswers()
	restartAPI(t)
	all.seeChange()
	all.waitForMetric("synced", 1)
	for _, s := range all {
		lab.Check(t, s.WaitReady(t.Context()))
	}
}

// No watch sees these changes: only a new list can show them.
func TestWatchVersionExpires(t *testing.T) {
	api := ownCluster(t)
	all := startBothSides(t, newAccount(t))
	// A list comes in the order of names, so the filler parts the alias from its new target.
	alias, old, next, resliced := unique("a"), unique("old"), unique("z"), unique("resliced")
	oldIP, nextIP := uniqueIP(), uniqueIP()
	var filler []bulk.Object
	for range 2000 {
		filler = append(filler, quiet.alias(unique("filler"), "web"))
	}
	gone := tenant{quiet.ID}
	gone.Namespace = unique("gone")
	put(t, quiet.service(old, oldIP), quiet.alias(alias, quiet.name(old)), gone.namespace(),
		quiet.service(resliced, corev1.ClusterIPNone), quiet.slice(resliced, 0, "10.244.3.1"))
	all.hold(a(quiet.name(old)), "NOERROR "+oldIP)
	all.hold(a(quiet.name(alias)), "NOERROR "+quiet.name(old)+" "+oldIP)
	all.hold(a(quiet.name(resliced)), "NOERROR 10.244.3.1")
	all.hold(a(gone.Namespace+".svc.cluster.local."), "NOERROR -")

	api.Kill()
	lab.Check(t, api.store.Load(t.Context(), slices.Values(filler)))
	defer remove(t, filler...)
	put(t, quiet.service(next, nextIP), quiet.alias(alias, quiet.name(next)), quiet.slice(resliced, 1, "10.244.3.1"))
	remove(t, quiet.service(old, oldIP), quiet.slice(resliced, 0), gone.namespace())
	all.allow(a(quiet.name(old)), noName)
	all.allow(a(quiet.name(alias)), "NOERROR "+quiet.name(next)+" "+nextIP)
	all.allow(a(gone.Namespace+".svc.cluster.local."), noName)
	lab.Check(t, api.ExpireWatches(t.Context()))
	all.seeChange()
	all.waitForMetric("api_up", 1)

	// The deleted slice must be gone too, or it would keep this address.
	all.allow(a(quiet.name(resliced)), "NOERROR 10.244.3.2")
	put(t, quiet.slice(resliced, 1, "10.244.3.2"))
	all.catchUp()
}

func TestPermissionsWithdrawnAndRestored(t *testing.T) {
	api := ownCluster(t)
	account := newAccount(t)
	all := startBothSides(t, account)
	doomed, ip := unique("doomed"), uniqueIP()
	put(t, quiet.service(doomed, ip))
	all.hold(a(quiet.name(doomed)), "NOERROR "+ip)

	lab.Check(t, account.Revoke(t.Context(), lab.CoreDNSGrant()))
	api.Kill() // an open watch would go on
	remove(t, quiet.service(doomed, ip))
	restartAPI(t)
	all.waitForRetries("403")
	for _, resource := range []string{"services", "endpointslices.discovery.k8s.io", "namespaces"} {
		all.wantLogged("missing permission to list "+resource+" cluster-wide", 1)
	}
	all.waitForMetric("api_up", 0)
	all.catchUp()

	all.allow(a(quiet.name(doomed)), noName)
	lab.Check(t, account.Grant(t.Context(), lab.CoreDNSGrant()))
	all.seeChange()
	all.waitForMetric("api_up", 1)
	all.wantLogged(recovered, 1)
}

func TestOnePermissionMissingAtStart(t *testing.T) {
	t.Parallel()
	account := newAccount(t)
	grant := lab.CoreDNSGrant()
	lab.Check(t, account.Revoke(t.Context(), grant))
	grant.Rules = grant.Rules[:1]
	lab.Check(t, account.Grant(t.Context(), grant))

	// With Services but no slices, a headless Service would seem not to exist.
	all := startUnsynced(t, account)
	all.wantLogged("missing permission to list endpointslices.discovery.k8s.io cluster-wide", 1)
	all.catchUp()

	all.allowSteadyAnswers()
	grant.Rules = append(grant.Rules, lab.Rule("discovery.k8s.io", "endpointslices", "list"))
	lab.Check(t, account.Grant(t.Context(), grant))
	all.catchUp()
	all.waitForRetries("403")
	all.wantLogged("missing permission to watch endpointslices.discovery.k8s.io cluster-wide", 1)
	all.wantLogged("missing permission", 2)
	all.waitForMetric("api_up", 0)

	lab.Check(t, account.Grant(t.Context(), lab.CoreDNSGrant()))
	all.waitForMetric("api_up", 1)
	all.seeChange()
}

func TestTokenFileRotated(t *testing.T) {
	ownCluster(t)
	account := newAccount(t)
	all := startBothSides(t, account)
	old, err := os.ReadFile(account.TokenFile)
	lab.Check(t, err)

	// First the old token is void and the file still has it.
	lab.Check(t, account.RotateToken(t.Context()))
	lab.Check(t, os.Rename(account.TokenFile, account.TokenFile+".next"))
	lab.Check(t, os.WriteFile(account.TokenFile, old, 0o600))
	restartAPI(t) // an open watch would go on
	all.waitForRetries("401")
	all.wantLogged("refuses the credentials", 1)
	all.waitForMetric("api_up", 0)
	all.catchUp()

	lab.Check(t, os.Rename(account.TokenFile+".next", account.TokenFile))
	all.seeChange()
	all.waitForMetric("api_up", 1)
	all.wantLogged(string(old), 0)
}
