package kube

import (
	"context"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// clientTransport is what every request of a Client goes through.
type clientTransport struct{ next http.RoundTripper }

func (t clientTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// Without this header our requests would keep an idle vCluster awake. A host may be a vCluster too.
	request = utilnet.CloneRequest(request)
	request.Header.Set(vcluster.SleepModeIgnoreHeader, "true")

	response, err := t.next.RoundTrip(request)
	if header, ok := request.Context().Value(retryAfterKey{}).(*retryAfterHeader); ok && err == nil {
		header.value = response.Header.Get("Retry-After")
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections, to close them.
func (t clientTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

// retryAfterHeader is that header of the latest reply. client-go leaves it out of its error if the
// reply's body is a Status.
type retryAfterHeader struct{ value string }

type retryAfterKey struct{}

// recordRetryAfter returns a context whose requests, made one at a time, fill in the header.
func recordRetryAfter(ctx context.Context) (context.Context, *retryAfterHeader) {
	header := &retryAfterHeader{}
	return context.WithValue(ctx, retryAfterKey{}, header), header
}

// delay returns how long the API server asked us to stay away when it failed with err, or zero.
func (h *retryAfterHeader) delay(err error) time.Duration {
	if !overloaded(err) {
		return 0
	}
	if seconds, invalid := strconv.ParseUint(h.value, 10, 32); invalid == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, invalid := http.ParseTime(h.value); invalid == nil {
		return max(time.Until(date), 0)
	}
	// An error inside a watch has no headers.
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(max(seconds, 0)) * time.Second
}
