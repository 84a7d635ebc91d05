package endpointsync

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// timesOf returns when a server had each write of one kind, since the last call.
func timesOf(s *server, brief string) string {
	var times []time.Duration
	for _, write := range s.takeWrites() {
		if write.brief() == brief {
			times = append(times, write.at)
		}
	}
	return fmt.Sprint(times)
}

func TestAFailedWriteIsRepeatedAtLeastEvery15Seconds(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		p := w.start(Options{}, replica)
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
		p := w.start(toHost, headlessWeb)
		w.host.setFault(failing("apply services", `"type":"LoadBalancer"`, forbidden("billing is not configured for this team")))
		p.configure(balancedWeb)
		pass(100 * time.Second)
		if got, want := timesOf(w.host, twinAlias), "[0s 10s 30s 1m10s]"; got != want {
			t.Errorf("asked at %s, want %s", got, want)
		}
		p.stop()
		w.start(toHost, balancedWeb)
		pass(time.Minute)
		if got, want := timesOf(w.host, twinAlias), "[1m50s 2m10s]"; got != want {
			t.Errorf("the next process asked at %s, want %s", got, want)
		}
	})
}

func TestANameIsLeftFreeFor3SecondsAfterItsOwnerHasGone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		w.inside.put(service("shop/db", selecting))
		w.start(Options{}, replica)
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
		if rescued := p.monitor.current.Load().statuses.countRescued(); rescued != 1 {
			t.Errorf("%d Services count as rescued", rescued)
		}

		w.inside.put(own)
		synctest.Wait()
		w.expectWrites(w.inside, "delete endpointslices, event RescueEnded")
		if kept := p.monitor.current.Load().statuses.byKey; len(kept) > 0 {
			t.Errorf("it still remembers %v", kept)
		}
	})
}

func TestEndpointsObjectsFollowThePermission(t *testing.T) {
	inWorld(t, func(w *world) {
		const warning = "grant create and patch on endpoints in the host namespace team"
		w.withSources()
		w.host.edit(func() { w.host.mayWriteEndpoints = false })
		p := w.start(toHost, published)
		pass(10 * time.Minute)
		w.expectWrites(w.host, "apply services, apply endpointslices")
		p.expectStates("ready:1")
		if w.countInLog("level=WARN") != 1 || w.countInLog(warning) != 1 {
			t.Error("want one warning, which says what to grant")
		}

		w.host.edit(func() { w.host.mayWriteEndpoints = true })
		pass(accessInterval)
		w.expectWrites(w.host, "apply endpoints")

		// One that can no longer be kept current is removed.
		w.host.edit(func() { w.host.mayWriteEndpoints, w.host.fault = false, failing("apply endpoints", "", errDenied) })
		w.host.put(slice("team/web-1", "web-x-shop-x-dev", "10.244.0.9"))
		pass(time.Minute)
		w.expectWrites(w.host, "apply endpointslices, apply endpoints, event WriteFailed, delete endpoints")
		p.expectStates("ready:1")
	})
}

func TestAFrozenVClusterDoesNotHoldUpTheHost(t *testing.T) {
	inWorld(t, func(w *world) {
		w.withSources()
		p := w.start(toHost, published+", fromHost: []")
		w.inside.setFault(func(r request) error {
			<-r.done
			return errors.New("timed out")
		})
		var many []string
		for i := range 10 * workers {
			many = append(many, fmt.Sprintf("{from: prod/db, to: shop/db%d}", i))
		}
		p.configure(published + ", fromHost: [" + strings.Join(many, ", ") + "]")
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
			if r.namespace == dev.Namespace {
				return errDenied
			}
			return nil
		})
		p := w.start(Options{}, replica)
		if !p.monitor.Ready() {
			t.Error("the missing permission holds up readiness")
		}
		pass(time.Hour)
		w.host.setFault(nil)
		pass(5 * time.Minute)
		w.expectWrites(w.host, "delete services, delete endpointslices")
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
			second := w.start(electing, replica)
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
	t.Run("only after a leader that cannot renew has stopped, which later leads again", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.withSources()
			first := w.start(electing, replica)
			second := w.start(electing, replica)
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
