package endpointsync_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// handler stands before an API server, and is given a proxy to pass requests on.
type handler func(proxy http.Handler, w http.ResponseWriter, r *http.Request)

func passOn(proxy http.Handler, w http.ResponseWriter, r *http.Request) { proxy.ServeHTTP(w, r) }

// proxyInside makes the test's processes reach the vCluster through a handler.
func (f *fixture) proxyInside(t *testing.T, handle handler) {
	t.Helper()
	f.server = ""
	replaceFile(t, f.kubeconfig, f.serveBefore(t, f.inside.Config, handle))
}

// proxyHost does the same for the host, where they act as the test's account.
func (f *fixture) proxyHost(t *testing.T, handle handler) {
	t.Helper()
	f.hostKubeconfig = lab.TempFile(t, f.serveBefore(t, f.account.Config, handle))
}

// serveBefore returns a kubeconfig that leads to an API server through a handler.
func (f *fixture) serveBefore(t *testing.T, config *rest.Config, handle handler) string {
	t.Helper()
	target, err := url.Parse(config.Host)
	lab.Check(t, err)
	proxy := &httputil.ReverseProxy{FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0)}
	proxy.Transport, err = rest.TransportFor(config)
	lab.Check(t, err)
	proxy.Rewrite = func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		if f.parallel && r.In.Method == http.MethodGet {
			// hideOthers needs plain JSON, in one page.
			r.Out.Header.Set("Accept", "application/json")
			r.Out.Header.Del("Accept-Encoding")
			query := r.Out.URL.Query()
			query.Del("limit")
			r.Out.URL.RawQuery = query.Encode()
		}
	}
	if f.parallel {
		proxy.ModifyResponse = f.hideOthers
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(proxy, w, r) }))
	server.Config.ErrorLog = proxy.ErrorLog
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return kubeconfigFor(t, server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), "")
}

func kubeconfigFor(t *testing.T, server string, authority []byte, token string) string {
	t.Helper()
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: server, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"u": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "u"}},
		CurrentContext: "c",
	})
	lab.Check(t, err)
	return string(data)
}

// Whatever a test makes has the test's namespace in its name, or lies in that namespace.
var testNamespace = regexp.MustCompile(`\bns\d+\b`)

// belongsToOthers reports whether an object, as JSON, is another test's.
func (f *fixture) belongsToOthers(object []byte) bool {
	owner := testNamespace.Find(object)
	return owner != nil && string(owner) != f.namespace
}

// hideOthers takes other tests' objects out of a list or a watch.
func (f *fixture) hideOthers(response *http.Response) error {
	if response.Request.Method != http.MethodGet || response.StatusCode != http.StatusOK {
		return nil
	}
	if response.Request.URL.Query().Get("watch") == "true" {
		response.Body = &filteredWatch{Closer: response.Body, lines: bufio.NewReader(response.Body), hide: f.belongsToOthers}
		return nil
	}

	defer response.Body.Close()
	var list map[string]json.RawMessage
	if err := json.NewDecoder(response.Body).Decode(&list); err != nil {
		return err
	}
	var items []json.RawMessage
	if json.Unmarshal(list["items"], &items) == nil {
		list["items"], _ = json.Marshal(slices.DeleteFunc(items, func(item json.RawMessage) bool { return f.belongsToOthers(item) }))
	}
	body, err := json.Marshal(list)
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), -1
	response.Header.Del("Content-Length")
	return err
}

// filteredWatch leaves out some of a watch's events, each of which is one line.
type filteredWatch struct {
	io.Closer
	lines  *bufio.Reader
	hide   func(event []byte) bool
	unread []byte
}

func (w *filteredWatch) Read(buffer []byte) (int, error) {
	for len(w.unread) == 0 {
		line, err := w.lines.ReadBytes('\n')
		if err != nil {
			return 0, err
		}
		if !w.hide(line) {
			w.unread = line
		}
	}
	n := copy(buffer, w.unread)
	w.unread = w.unread[n:]
	return n, nil
}
