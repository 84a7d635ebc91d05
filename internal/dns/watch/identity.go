package watch

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"sync"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// identityTransport reads the vCluster's name from the TLS certificate of each reply. That takes no
// request of its own, and the name is known before the first Service arrives.
type identityTransport struct {
	watcher *Watcher
	next    http.RoundTripper

	mu      sync.Mutex
	finding string // the last one logged
}

func (t *identityTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		t.learn(response.TLS)
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections, to close them.
func (t *identityTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *identityTransport) learn(connection *tls.ConnectionState) {
	id, finding := identify(connection)
	t.mu.Lock()
	defer t.mu.Unlock()
	if finding == t.finding {
		return
	}
	w := t.watcher
	isFirst := t.finding == ""
	t.finding = finding
	if id == (vcluster.ID{}) {
		w.options.Log.Errorf("%s %s, so translated names do not answer; name the vCluster with: inside HOST_NS/NAME",
			w.health.Server, finding)
	} else {
		w.options.Log.Infof("%s %s", w.health.Server, finding)
	}
	scope := w.Scope()
	if scope.Inside == id {
		return
	}
	scope.Inside = id
	w.scope.Store(&scope)
	if w.options.ScopeChanged != nil {
		w.options.ScopeChanged()
	}
	if !isFirst {
		w.restart() // the translated names in the index were made for another vCluster, or for none
	}
}

func identify(connection *tls.ConnectionState) (id vcluster.ID, finding string) {
	if connection == nil || len(connection.PeerCertificates) == 0 {
		return id, "has no certificate"
	}
	switch ids := vcluster.NamedByCertificate(connection.PeerCertificates[0].DNSNames); len(ids) {
	case 0:
		return id, "has no name of the form " + vcluster.CertificateName + " in its certificate"
	case 1:
		return ids[0], fmt.Sprintf("is the vCluster %s, by its certificate", ids[0])
	default:
		return id, fmt.Sprintf("has a certificate for several vClusters, %s", ids)
	}
}
