package controller

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vclusterdns/vclusterdns/test/bubble"
)

func newTestQueue() *Queue[string] {
	return NewQueue(QueueOptions[string]{Workers: 2, Tenant: path.Dir, FirstRetry: time.Second, MaxRetry: 4 * time.Second})
}

func TestAKeyWaitsOnlyForItsOwnTenant(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		q, begin := newTestQueue(), time.Now()
		var mu sync.Mutex
		started := map[string]time.Duration{}
		for _, key := range []string{"a/1", "a/2", "a/3", "a/4", "a/5", "b/1"} {
			q.Add(key)
		}
		go q.Run(t.Context(), func(_ context.Context, key string) error {
			mu.Lock()
			started[key] = time.Since(begin)
			mu.Unlock()
			time.Sleep(time.Second)
			return nil
		})
		time.Sleep(time.Minute)
		synctest.Wait()
		for key, want := range map[string]time.Duration{"a/2": 0, "a/3": time.Second, "a/5": 2 * time.Second, "b/1": 0} {
			if got, ok := started[key]; !ok || got != want {
				t.Errorf("%s started after %s (%t), want %s", key, got, ok, want)
			}
		}
		if len(q.lanes) > 0 {
			t.Errorf("an idle queue still has the lanes %v", q.lanes)
		}
	})
}

func TestAFailedKeyIsTriedAgainAfterAGrowingPause(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		q, begin := newTestQueue(), time.Now()
		var seconds []float64
		q.Add("a/1")
		go q.Run(t.Context(), func(context.Context, string) error {
			seconds = append(seconds, time.Since(begin).Seconds())
			if len(seconds) < 5 {
				return errors.New("refused")
			}
			return nil
		})
		time.Sleep(time.Minute)
		synctest.Wait()
		if want := []float64{0, 1, 3, 7, 11}; !slices.Equal(seconds, want) || q.NumRequeues("a/1") != 0 {
			t.Errorf("tried at %v with %d failures remembered, want %v and none", seconds, q.NumRequeues("a/1"), want)
		}
	})
}

func TestRunWaitsForWhatHasBegunAndBeginsNoMore(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		q, begin := newTestQueue(), time.Now()
		for _, key := range []string{"a/1", "a/2", "a/3"} {
			q.Add(key)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		q.Run(ctx, func(context.Context, string) error {
			time.Sleep(5 * time.Second)
			return nil
		})
		if took := time.Since(begin); took != 5*time.Second {
			t.Errorf("Run returned after %s, want 5s", took)
		}
	})
}
