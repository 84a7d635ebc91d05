package routes

import (
	"bytes"
	"context"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/routelab"
)

const serviceName = routelab.Name + "." + routelab.Namespace + ".svc"

// shop returns a tenant whose Ingress shop leads through alias to blue.
func shop(t *testing.T) *tenant {
	t.Helper()
	n := newTenant(t)
	n.services("blue", "green")
	n.alias("alias", "blue")
	n.ingress("shop", "alias:front")
	n.want("shop", "blue:80")
	return n
}

func (n *tenant) versions(name string) string {
	n.t.Helper()
	own, err := n.virtual().Get(n.t.Context(), name, metav1.GetOptions{})
	lab.Check(n.t, err)
	copied, err := n.host().Get(n.t.Context(), n.hostName(name), metav1.GetOptions{})
	lab.Check(n.t, err)
	return own.GetResourceVersion() + " " + copied.GetResourceVersion()
}

// requests counts a user's requests to write the host's copy of a route, with or without effect.
func (n *tenant) requests(name, user string) (count int) {
	n.t.Helper()
	writes, err := env.Host.Writes(n.t.Context(), user)
	lab.Check(n.t, err)
	for _, write := range writes {
		if write.Name == n.hostName(name) {
			count++
		}
	}
	return count
}

func TestASettledSystemMakesNoWrite(t *testing.T) {
	w := start(t)
	n := shop(t)
	lab.Eventually(t, func() error {
		own, err := n.virtual().Get(t.Context(), "shop", metav1.GetOptions{})
		if err == nil && own.GetAnnotations()[annotation] == "" {
			return errors.New("the syncer has not copied the record back")
		}
		return err
	})
	n.stopSyncer()
	lab.Check(t, w.Stop())
	versions, ours, syncers := n.versions("shop"), n.requests("shop", account.User), n.requests("shop", dev.Syncer.User)

	w = start(t)
	wantMetric(t, w, 1, "route_webhook_routes", "state=rewritten")
	n.startSyncer()
	n.services("unrelated")
	n.alias("another", "green")
	n.ingress("later", "another:80")
	n.want("later", "green:80")
	n.alias("another", "unrelated")
	n.want("later", "unrelated:80")

	if got := n.versions("shop"); got != versions {
		t.Errorf("the route's versions went from %s to %s", versions, got)
	}
	// At its start the syncer sends vCluster's backends, and admission makes that no change.
	ours, syncers = n.requests("shop", account.User)-ours, n.requests("shop", dev.Syncer.User)-syncers
	if ours != 0 || syncers < 1 || syncers > 3 {
		t.Errorf("we sent %d requests and the syncer %d, want 0 and 1 to 3", ours, syncers)
	}
}

// The syncer sends vCluster's backends after every change on the host, and so races the route's
// controller, which writes the status. It reports a conflict in its log and to the tenant.
func TestAStaleWriteThatChangesNothingIsNoConflict(t *testing.T) {
	share(t)
	n := shop(t)
	n.stopSyncer()
	stale := n.want("shop", "blue:80")
	backend := map[string]any{"name": n.hostName("alias"), "port": map[string]any{"name": "front"}}
	lab.Check(t, unstructured.SetNestedMap(stale.Object, backend, "spec", "defaultBackend", "service"))
	n.alias("alias", "green")
	n.want("shop", "green:80")
	status := []byte(`{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}`)
	options := metav1.PatchOptions{FieldManager: "controller"}
	stored, err := n.host().Patch(t.Context(), stale.GetName(), types.MergePatchType, status, options, "status")
	lab.Check(t, err)

	got, err := n.host().Update(t.Context(), stale, metav1.UpdateOptions{})
	lab.Check(t, err)
	if diff := cmp.Diff(stored, got); diff != "" {
		t.Errorf("the route changed: %s", diff)
	}
	stale.SetFinalizers([]string{"example.org/keep"})
	if _, err := n.host().Update(t.Context(), stale, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
		t.Errorf("a stale write that changes something gave %v, want a conflict", err)
	}
}

func TestLongRoutesSyncWhileItIsDown(t *testing.T) {
	first := start(t)
	n := shop(t)

	// A second replica shares the certificate, and patches only when it sees a route that is wrong.
	second := startReplica(t)
	n.alias("alias", "green")
	n.want("shop", "green:80")

	first.Kill()
	n.ingress("shop", "alias:front", "alias:80")
	n.want("shop", "alias:front", "alias:80")
	wantMetric(t, second, 1, "route_webhook_routes", "state=pending")
	// With no review, its patches change nothing, so the syncer has nothing to undo.
	generation := n.want("shop", "alias:front", "alias:80").GetGeneration()
	patches := metric(t, second, "route_webhook_writes_total")
	lab.Eventually(t, func() error {
		if metric(t, second, "route_webhook_writes_total") < patches+2 {
			return errors.New("it has not tried again")
		}
		return nil
	})
	if got := n.want("shop", "alias:front", "alias:80").GetGeneration(); got != generation {
		t.Errorf("the generation went from %d to %d", generation, got)
	}

	lab.Check(t, second.Serve(t.Context(), env.Host))
	n.want("shop", "green:80", "green:80")
	wantMetric(t, second, 0, "route_webhook_routes", "state=pending")
}

func secretData(t *testing.T) map[string][]byte {
	t.Helper()
	secret, err := env.Host.Client.CoreV1().Secrets(routelab.Namespace).Get(t.Context(), routelab.Name, metav1.GetOptions{})
	lab.Check(t, err)
	return secret.Data
}

// trusted is the TLS configuration of a client that trusts what the API server does.
func trusted(tb testing.TB, host *lab.Cluster) *tls.Config {
	tb.Helper()
	configurations := host.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	config, err := configurations.Get(tb.Context(), routelab.Name, metav1.GetOptions{})
	lab.Check(tb, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(config.Webhooks[0].ClientConfig.CABundle)
	return &tls.Config{RootCAs: roots, ServerName: serviceName}
}

func TestLongTheCertificateRotates(t *testing.T) {
	replicas := []*routelab.Webhook{start(t), startReplica(t)}
	n := shop(t)

	// The library renews a certificate that has less than 90 days left.
	nearlyExpired := func() map[string][]byte {
		data := maps.Clone(secretData(t))
		pair, err := tls.X509KeyPair(data["ca.crt"], data["ca.key"])
		lab.Check(t, err)
		issuer := rotator.CertRotator{DNSName: serviceName, ExtKeyUsages: &[]x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
		ca := &rotator.KeyPairArtifacts{Cert: pair.Leaf, Key: pair.PrivateKey.(*rsa.PrivateKey)}
		data["tls.crt"], data["tls.key"], err = issuer.CreateCertPEM(ca, time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour))
		lab.Check(t, err)
		return data
	}
	for _, step := range []struct {
		name   string
		data   func() map[string][]byte
		sameCA bool
		target string
	}{
		{"before it expires", nearlyExpired, true, "green"},
		{"with its CA, when the Secret is emptied", func() map[string][]byte { return nil }, false, "blue"},
	} {
		before := secretData(t)
		secrets := env.Host.Client.CoreV1().Secrets(routelab.Namespace)
		secret, err := secrets.Get(t.Context(), routelab.Name, metav1.GetOptions{})
		lab.Check(t, err)
		secret.Data = step.data()
		_, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
		lab.Check(t, err)

		for _, w := range replicas {
			lab.Eventually(t, func() error {
				conn, err := tls.Dial("tcp", w.Addr(), trusted(t, env.Host))
				if err != nil {
					return err
				}
				defer conn.Close()
				served := conn.ConnectionState().PeerCertificates[0]
				old, _ := pem.Decode(before["tls.crt"])
				if bytes.Equal(served.Raw, old.Bytes) || time.Until(served.NotAfter) < 300*24*time.Hour {
					return fmt.Errorf("%s: it serves a certificate from before, good until %s", step.name, served.NotAfter)
				}
				if got := metric(t, w, "route_webhook_certificate_expiry_timestamp_seconds"); got != float64(served.NotAfter.Unix()) {
					return fmt.Errorf("%s: the metric says that it expires at %v", step.name, got)
				}
				return nil
			})
		}
		if same := bytes.Equal(before["ca.crt"], secretData(t)["ca.crt"]); same != step.sameCA {
			t.Errorf("%s: the CA is the same: %t", step.name, same)
		}
		n.alias("alias", step.target)
		n.want("shop", step.target+":80")
	}
}

func TestABadReviewIsRefused(t *testing.T) {
	w := share(t)
	send := reviewer(t, env.Host, w)
	review := func(request string) string {
		return `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", ` + request + `}}`
	}
	const ingresses = `"operation": "CREATE", "resource": {"group": "networking.k8s.io", "version": "v1", "resource": "ingresses"}`
	rules := "{}" + strings.Repeat(",{}", 2_000_000)
	for _, test := range []struct{ name, body, want string }{
		{"empty", "", "request body is empty"},
		{"cut short", `{"request": {`, "unexpected end"},
		{"no request", `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}`, "request.resource wants"},
		{"another resource", review(`"operation": "CREATE", "resource": {"version": "v1", "resource": "pods"}`), "Resource=pods"},
		{"no object", review(ingresses), "request.object is no Ingress"},
		{"a field of the wrong type", review(ingresses + `, "object": {"spec": {"rules": 7}}`), "spec.rules"},
		{"nested without end", strings.Repeat(`{"a":`, 100_000), "depth"},
		{"too many values", review(ingresses + `, "object": {"spec": {"rules": [` + rules + `]}}`), "more than 400000 values"},
		{"too large", review(ingresses + `, "object": {"a": "` + strings.Repeat("x", 7<<20) + `"}`), "limit is 7340032 bytes"},
	} {
		if got := send([]byte(test.body)); got.Allowed || !strings.Contains(got.Result.Message, test.want) {
			t.Errorf("%s: got allowed %t and %q, want a refusal with %q", test.name, got.Allowed, got.Result.Message, test.want)
		}
	}
	lab.Check(t, w.WaitForReview(t.Context(), env.Host))
}

// ingressReview is the body of a review of an Ingress. old is nil for a new one.
func ingressReview(tb testing.TB, object, old runtime.Object) []byte {
	tb.Helper()
	request := &admissionv1.AdmissionRequest{
		UID: "1", Operation: admissionv1.Create, Resource: metav1.GroupVersionResource(routelab.Ingresses),
		Object: runtime.RawExtension{Object: object},
	}
	if old != nil {
		request.Operation, request.OldObject.Object = admissionv1.Update, old
	}
	kind := metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}
	body, err := json.Marshal(admissionv1.AdmissionReview{TypeMeta: kind, Request: request})
	lab.Check(tb, err)
	return body
}

// reviewer sends reviews as the API server does.
func reviewer(tb testing.TB, host *lab.Cluster, w *routelab.Webhook) func(body []byte) *admissionv1.AdmissionResponse {
	tb.Helper()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: trusted(tb, host)}, Timeout: lab.Patience}
	tb.Cleanup(client.CloseIdleConnections)
	return func(body []byte) *admissionv1.AdmissionResponse {
		response, err := client.Post("https://"+w.Addr()+"/routes", "application/json", bytes.NewReader(body))
		lab.Check(tb, err)
		text, err := io.ReadAll(response.Body)
		var answer admissionv1.AdmissionReview
		lab.Check(tb, errors.Join(err, response.Body.Close(), json.Unmarshal(text, &answer)))
		return answer.Response
	}
}

func TestLongAReviewDoesNotWaitForTheAPIServer(t *testing.T) {
	w := start(t)
	n := shop(t)
	stored := n.want("shop", "blue:80")
	written := stored.DeepCopy()
	backend := map[string]any{"name": n.hostName("alias"), "port": map[string]any{"name": "front"}}
	lab.Check(t, unstructured.SetNestedMap(written.Object, backend, "spec", "defaultBackend", "service"))
	send := reviewer(t, env.Host, w)

	lab.Check(t, env.Host.Freeze())
	defer func() { lab.Check(t, env.Host.Thaw()) }()
	for _, when := range []string{"before it notices", "once it has noticed"} {
		if got := send(ingressReview(t, written, stored)); !got.Allowed || !bytes.Contains(got.Patch, []byte(n.hostName("blue"))) {
			t.Errorf("%s, got allowed %t and the patch %s", when, got.Allowed, got.Patch)
		}
		wantMetric(t, w, 0, "route_webhook_api_up")
	}
}

func TestLongRoutesSyncAfterAnUninstall(t *testing.T) {
	w := start(t)
	n := shop(t)
	_, err := env.Host.Helm(t.Context(), "uninstall", "vclusterdns", "--namespace", routelab.Namespace)
	lab.Check(t, err)
	w.Kill()
	t.Cleanup(func() {
		account, err = install(context.Background(), env.Host)
		lab.Check(t, err)
	})

	n.ingress("shop", "alias:80", "green:80")
	n.want("shop", "alias:80", "green:80")
	n.ingress("new", "green:http")
	n.want("new", "green:http")
}
