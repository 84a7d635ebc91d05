package kube

import (
	"context"
	"net/http"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Observer is a transport that shows each request's outcome to Observe.
type Observer struct {
	Next    http.RoundTripper
	Observe func(*http.Request, *http.Response, error)
}

// RoundTrip implements http.RoundTripper.
func (o Observer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := o.Next.RoundTrip(request)
	o.Observe(request, response, err)
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections, to close them.
func (o Observer) WrappedRoundTripper() http.RoundTripper { return o.Next }

// clientTransport is what every request of a Client goes through.
type clientTransport struct{ next http.RoundTripper }

func (t clientTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// Without this header our requests would keep an idle vCluster awake. A host may be a vCluster too.
	request = utilnet.CloneRequest(request)
	request.Header.Set(vcluster.SleepModeIgnoreHeader, "true")

	response, err := t.next.RoundTrip(request)
	if limit, ok := request.Context().Value(replyLimitKey{}).(int64); ok && err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, limit)
	}
	return response, err
}

func (t clientTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

type replyLimitKey struct{}

// withReplyLimit returns a context whose requests fail with an *http.MaxBytesError past that many bytes.
func withReplyLimit(ctx context.Context, bytes int64) context.Context {
	return context.WithValue(ctx, replyLimitKey{}, bytes)
}
