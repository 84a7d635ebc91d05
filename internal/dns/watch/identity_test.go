package watch

import (
	"crypto/tls"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

func TestTheVClusterFollowsTheCertificate(t *testing.T) {
	api := startAPI(t)
	api.hold("services", headless("web"))
	var certificate atomic.Pointer[tls.Config]
	server := httptest.NewUnstartedServer(api)
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return certificate.Load(), nil }}
	server.StartTLS()
	t.Cleanup(server.Close)

	var watcher *Watcher
	var log *logLines
	var changes atomic.Int32
	for _, step := range []struct {
		names     string
		want      vcluster.ID
		hostLabel string
		changes   int32
		logged    string
	}{
		{"vc vc.team *.nodes.vcluster.com", vcluster.ID{}, "", 0,
			"ERROR API server " + server.URL + " has no name of the form *.NAME.HOST_NS.nodes.vcluster.com"},
		{"api.example *.vc.team.nodes.vcluster.com", vc, "web-x-team-x-vc", 1,
			"INFO API server " + server.URL + " is the vCluster team/vc"},
		{"*.vc.team.nodes.vcluster.com *.b.a.nodes.vcluster.com", vcluster.ID{}, "", 2,
			"several vClusters, [team/vc a/b], so translated names do not answer"},
	} {
		certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("localhost", nil, strings.Fields(step.names))
		if err != nil {
			t.Fatal(err)
		}
		pair, err := tls.X509KeyPair(certPEM, keyPEM)
		if err != nil {
			t.Fatal(err)
		}
		certificate.Store(&tls.Config{Certificates: []tls.Certificate{pair}})
		if watcher == nil {
			config := &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
			watcher, log = run(t, config, Scope{LearnInside: true}, Options{ScopeChanged: func() { changes.Add(1) }})
		} else {
			server.CloseClientConnections()
		}
		waitUntil(t, "the host label is "+step.hostLabel, func() bool {
			web := watcher.Index().Service(ref("web"))
			return web != nil && web.HostLabel == step.hostLabel && watcher.Current()
		})
		got, logged := watcher.Scope().Inside, strings.Count(strings.Join(log.all(), "\n"), step.logged)
		if got != step.want || changes.Load() != step.changes || logged != 1 {
			t.Errorf("%s: got %v after %d changes, with the log %q; want %+v", step.names, got, changes.Load(), log.all(), step)
		}
	}
}

func TestAServerWithNoCertificateHoldsUpNothing(t *testing.T) {
	watcher, log := startAPI(t).runWatcher(t, Scope{LearnInside: true})
	<-watcher.Synced()
	if lines := log.all(); len(lines) != 1 || !strings.Contains(lines[0], "has no certificate, so translated names do not answer") {
		t.Errorf("the log is %q", lines)
	}
}
