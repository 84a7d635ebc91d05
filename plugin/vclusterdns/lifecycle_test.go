package vclusterdns

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/dns/watch"
	"github.com/vclusterdns/vclusterdns/test/bubble"
)

// silentAPI accepts each request and never replies.
type silentAPI struct{}

func (silentAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestAStartWaitsForItsTimeoutAndNoLonger(t *testing.T) {
	for name, row := range map[string]struct {
		overlay, reload, starts, ready bool
	}{
		"a first start":               {starts: true},
		"a reload to an authority":    {reload: true, ready: true},
		"a reload to an overlay":      {overlay: true, reload: true, starts: true, ready: true},
		"a first start of an overlay": {overlay: true, starts: true, ready: true},
	} {
		bubble.Test(t, func(t *testing.T) {
			h := newTestHandler(t, "host\nstartup_timeout 7s")
			h.options().Overlay, h.replaces = row.overlay, row.reload
			h.connection = connection{config: &rest.Config{Host: "http://api.invalid", Transport: silentAPI{}}, scope: watch.Scope{}}
			defer watchers.releaseInstance(h.block)

			began := time.Now()
			err := h.start()
			if waited := time.Since(began); waited != 7*time.Second || (err == nil) != row.starts || h.Ready() != row.ready {
				t.Errorf("%s: got %v after %s, and ready is %v", name, err, waited, h.Ready())
			}
			if err != nil && (!strings.Contains(err.Error(), "running configuration stays") || len(watchers.users()) > 0) {
				t.Errorf("%s: got %v, and %d blocks keep a watcher", name, err, len(watchers.users()))
			}
		})
	}
}
