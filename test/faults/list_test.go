package faults

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

// interceptor may answer a request in the API server's place, and reports whether it did.
type interceptor func(http.ResponseWriter, *http.Request) bool

// refuseStreaming answers as Kubernetes 1.33 does.
func refuseStreaming(w http.ResponseWriter, r *http.Request) bool {
	streamed := r.URL.Query().Has("sendInitialEvents")
	if streamed {
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
	return streamed
}

// throughProxy returns a kubeconfig that leads to the API server past these interceptors.
func throughProxy(t testing.TB, account *lab.Account, interceptors ...interceptor) string {
	t.Helper()
	target, err := url.Parse(api.URL)
	lab.Check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(account.Config)
	lab.Check(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, intercept := range interceptors {
			if intercept(w, r) {
				return
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	lab.Check(t, os.WriteFile(path, fmt.Appendf(nil,
		"current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: %q}}]", server.URL), 0o600))
	return path
}

// annotated makes aliases to quiet's web, with this many bytes of annotations each.
func annotated(count, size int) (aliases []bulk.Object) {
	note := strings.Repeat("x", size)
	for range count {
		alias := quiet.alias(unique("annotated"), "web")
		alias.Annotations["example.org/note"] = note
		aliases = append(aliases, alias)
	}
	return aliases
}

func TestAListInPages(t *testing.T) {
	account := newAccount(t)
	aliases := append(annotated(450, 10), annotated(5, 250_000)...)
	put(t, aliases...)
	defer remove(t, aliases...)

	s := start(t, account, corefile(host, patient, "kubeconfig "+throughProxy(t, account, refuseStreaming)))
	for _, alias := range aliases {
		q := a(alias.GetName() + ".quiet.svc.cluster.local.")
		if got, want := summary(t.Context(), s.Addr, q), "NOERROR "+quiet.name("web")+" 10.96.1.1"; got != want {
			t.Fatalf("%s: got %q, want %q", q, got, want)
		}
	}
	servers{s}.seeChange()
}
