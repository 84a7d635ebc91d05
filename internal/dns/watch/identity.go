package watch

import (
	"crypto/tls"
	"fmt"
	"net/http"

	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// learnIdentity reads the vCluster's name from the TLS certificate of each reply. That takes no
// request of its own, and the name is known before the first Service arrives.
func (w *Watcher) learnIdentity(next http.RoundTripper) http.RoundTripper {
	return kube.Observer{Next: next, Observe: func(_ *http.Request, response *http.Response, err error) {
		if err == nil {
			w.learn(response.TLS)
		}
	}}
}

func (w *Watcher) learn(connection *tls.ConnectionState) {
	id, finding := identify(connection)
	w.learning.Lock()
	defer w.learning.Unlock()
	if finding == w.finding {
		return
	}
	isFirst := w.finding == ""
	w.finding = finding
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
