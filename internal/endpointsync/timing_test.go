package endpointsync

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/reconcile"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// timesOf returns when a server had each write of one kind, since the last call.
func timesOf(s *server, brief string) string {
	var times []time.Duration
	for _, write := range s.takeWrites() {
		if write.brief() == brief {
			times = append(times, write.at.Truncate(time.Second))
		}
	}
	return fmt.Sprint(times)
}

func TestAFailedWriteIsRepeatedAtLeastEvery15Seconds(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		p := w.start(Options{}, replicaOfDB)
		w.forgetWrites()
		w.inside.setFault(failing("delete services", "", errServer))
		p.configure(nothing)
		pass(time.Minute)
		// The first attempts depend on how often the key was queued at the start.
		writes := w.inside.takeWrites()
		for i := len(writes) - 2; i < len(writes); i++ {
			if pause := writes[i].at - writes[i-1].at; pause != 15*time.Second {
				t.Errorf("write %d came after %s", i, pause)
			}
		}
		if len(writes) > 16 || w.countInLog("level=WARN") != 1 {
			t.Errorf("want at most 16 writes and one warning, got %d and %d", len(writes), w.countInLog("level=WARN"))
		}
	})
}

func TestARefusedAddressIsAskedForAgainAfterPausesThatOutlastARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		p := w.start(Options{}, replicaOfDB)
		w.inside.setFault(failing("patch services", `"clusterIP":"10`, forbidden("billing is not configured for this team")))
		p.configure(replicaWith)
		pass(100 * time.Second)
		if got, want := timesOf(w.inside, nowhereAlias), "[0s 10s 30s 1m10s]"; got != want {
			t.Errorf("asked at %s, want %s", got, want)
		}
		p.stop()
		w.start(Options{}, replicaWith)
		pass(time.Minute)
		if got, want := timesOf(w.inside, nowhereAlias), "[1m50s 2m10s]"; got != want {
			t.Errorf("the next process asked at %s, want %s", got, want)
		}
	})
}

func TestANameIsLeftFreeFor3SecondsAfterItsOwnerHasGone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		w.inside.put(service("shop/db", selecting))
		w.start(Options{}, replicaOfDB)
		w.forgetWrites()

		// vCluster does this to give a Service its twin's address.
		w.inside.remove("services", "shop", "db")
		pass(2999 * time.Millisecond)
		w.inside.put(service("shop/db", selecting))
		pass(time.Minute)
		w.expectWrites(w.inside, "")

		w.inside.remove("services", "shop", "db")
		pass(2999 * time.Millisecond)
		w.expectWrites(w.inside, "")
		pass(time.Millisecond)
		w.expectWrites(w.inside, creation)
	})
}

func TestRescueWaits10SecondsForTheVClustersOwnEndpoints(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		own := slice("shop/web-1", "web", "10.244.0.2")
		w.inside.put(service("shop/web", selecting))
		p := w.start(Options{RescueEndpoints: true}, nothing)
		pass(9 * time.Second)
		w.inside.put(own)
		pass(time.Minute)
		w.expectWrites(w.inside, "")

		w.inside.remove("endpointslices", "shop", "web-1")
		pass(9999 * time.Millisecond)
		w.expectWrites(w.inside, "")
		pass(time.Millisecond)
		w.expectWrites(w.inside, "apply endpointslices, event EndpointsRescued")
		if rescued := p.monitor.current.Load().count().Rescued; rescued != 1 {
			t.Errorf("%d Services count as rescued", rescued)
		}

		w.inside.put(own)
		pass(moment)
		w.expectWrites(w.inside, "delete endpointslices, event RescueEnded")
	})
}

func TestAFrozenVClusterDoesNotHoldUpTheHost(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		p := w.start(toHost, copiedWeb+", fromHost: []")
		w.inside.setFault(func(r request) error {
			<-r.done
			return errors.New("timed out")
		})
		var many []string
		for i := range 10 * reconcile.Workers {
			many = append(many, fmt.Sprintf("{from: prod/db, to: shop/db%d}", i))
		}
		p.configure(copiedWeb + ", fromHost: [" + strings.Join(many, ", ") + "]")
		w.forgetWrites()
		w.host.put(slice("team/web-1", "web-x-shop-x-dev", "10.244.0.9"))
		synctest.Wait()
		w.expectWrites(w.host, "apply endpointslices, apply endpoints")
	})
}

func TestTwinsThatAnEarlierConfigLeftAreRemovedOnceThePermissionComes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		w.start(Options{}, routable).stop()
		w.forgetWrites()
		w.host.setFault(func(r request) error {
			if r.namespace == dev.Namespace && r.resource == "services" {
				return errDenied
			}
			return nil
		})
		p := w.start(Options{}, replicaOfDB)
		pass(20 * time.Second)
		if !p.monitor.Ready() {
			t.Error("the missing permission holds up readiness")
		}
		pass(time.Hour)
		w.host.setFault(nil)
		pass(5 * time.Minute)
		w.expectWrites(w.host, "delete services, delete endpointslices")
	})
}

func TestATenantWhoKeepsEditingIsRepairedWithBackOff(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		p := w.start(Options{}, routable)
		w.forgetWrites()
		for i := range 40 {
			w.inside.label("services", "shop", "db", vcluster.LabelControlledBy, []string{"tenant", "vclusterdns"}[i%2])
			pass(250 * time.Millisecond)
		}
		pass(6 * time.Second)
		if writes := w.host.takeWrites(); len(writes) == 0 || len(writes) >= 20 {
			t.Errorf("40 edits cost %d writes on the host", len(writes))
		}
		p.expectStates("ready:1")

		t.Log("a change of the source does not wait")
		w.inside.remove("endpointslices", "shop", "db.vclusterdns-ipv4")
		pass(moment)
		w.forgetWrites()
		w.host.put(service("prod/db", strings.ReplaceAll(withAddress, "10.96.0.1", "10.96.0.2")))
		synctest.Wait()
		w.expectWrites(w.inside, "apply endpointslices, apply endpoints")
	})
}

// awaitLead returns how long it took a process to lead.
func (p *process) awaitLead() time.Duration {
	began := time.Now()
	for !p.leads() && time.Since(began) < time.Minute {
		pass(100 * time.Millisecond)
	}
	return time.Since(began)
}

func TestAStandbyTakesOver(t *testing.T) {
	electing := Options{LeaderElect: true}
	t.Run("within 5 s of a stop, and writes nothing before", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.withSources()
			first := w.start(electing, nothing)
			second := w.start(electing, replicaOfDB)
			pass(time.Minute)
			w.expectWrites(w.inside, "")
			if !first.leads() || second.leads() || !second.monitor.Ready() {
				t.Error("want the first to lead, and the second to be ready")
			}
			first.stop()
			if took := second.awaitLead(); took > 5*time.Second {
				t.Errorf("it took %s", took)
			}
			w.expectWrites(w.inside, creation)
		})
	})
	t.Run("from a sidecar whose own API server fails, which leads again only once that answers", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.withSources()
			sidecar, shared := Options{LeaderElect: true, OwnAPIServer: true}, w.inside
			w.inside = newServer()
			first, own := w.start(sidecar, nothing), w.inside
			first.awaitLead()
			w.inside = shared
			second := w.start(sidecar, replicaOfDB)
			own.setFault(func(request) error { return errors.New("connection refused") })
			if took := second.awaitLead(); took > 20*time.Second || first.leads() {
				t.Errorf("it took %s, and the first leads: %t", took, first.leads())
			}
			pass(time.Second)
			w.expectWrites(w.inside, creation)

			second.stop()
			pass(time.Minute)
			if first.leads() {
				t.Error("it leads without an API server")
			}
			own.setFault(nil)
			if took := first.awaitLead(); took == time.Minute {
				t.Error("it does not lead again")
			}
		})
	})
	t.Run("only after a leader that cannot renew has stopped, which later leads again", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.withSources()
			first := w.start(electing, replicaOfDB)
			second := w.start(electing, replicaOfDB)
			pass(time.Minute)
			w.forgetWrites()

			w.host.setFault(failing("update leases", "", errServer))
			pass(12*time.Second + time.Millisecond)
			if first.leads() || second.leads() {
				t.Error("12 s after the last renewal, nobody may lead")
			}
			w.host.setFault(nil)
			for began := time.Now(); !first.leads() && !second.leads(); pass(100 * time.Millisecond) {
				if time.Since(began) > 20*time.Second {
					t.Fatal("nobody has taken over")
				}
			}
			second.stop()
			if took := first.awaitLead(); took > 5*time.Second {
				t.Errorf("it took %s to lead again", took)
			}
			w.expectWrites(w.inside, "")
		})
	})
}
