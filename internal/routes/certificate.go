package routes

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/vclusterdns/vclusterdns/internal/kube"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
)

// certificate serves what the rotator keeps in the Secret. It watches the Secret itself: a mounted
// one would lag behind the CA in the webhook's configuration by a minute or more.
type certificate struct {
	// name is that of the Service, the Secret and the MutatingWebhookConfiguration.
	name kubename.Ref
	// dir gets a copy of the public half, because the rotator stops unless it finds one.
	dir     string
	current atomic.Pointer[tls.Certificate]
}

var errNoCertificate = errors.New("there is no certificate yet")

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if current := c.current.Load(); current != nil {
		return current, nil
	}
	return nil, errNoCertificate
}

// addTo has the manager make, rotate and load the certificate. Its config must come from narrow.
func (c *certificate) addTo(m manager.Manager) error {
	client, err := kube.NewClient(m.GetConfig())
	if err != nil {
		return err
	}
	watch := &kube.Watch[*corev1.Secret]{
		Name: "the Secret " + c.name.String(), Client: client.Core.RESTClient(), Resource: "secrets", Namespace: c.name.Namespace,
		Store: c, Health: loggedHealth("secrets"),
	}
	return errors.Join(
		m.Add(manager.RunnableFunc(func(ctx context.Context) error {
			watch.Run(ctx)
			return nil
		})),
		rotator.AddRotator(m, &rotator.CertRotator{
			SecretKey: types.NamespacedName(c.name), CertDir: c.dir, IsReady: make(chan struct{}), FieldOwner: program,
			CAName: "route-webhook-ca", CAOrganization: "vclusterdns", DNSName: c.name.Name + "." + c.name.Namespace + ".svc",
			Webhooks: []rotator.WebhookInfo{{Name: c.name.Name, Type: rotator.Mutating}},
		}),
	)
}

// Put keeps the last good certificate while the Secret has none: the rotator is about to mend it.
func (c *certificate) Put(secret *corev1.Secret) {
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return
	}
	if err := os.WriteFile(filepath.Join(c.dir, corev1.TLSCertKey), secret.Data[corev1.TLSCertKey], 0o600); err != nil {
		slog.Error("cannot copy the certificate", "error", err)
	}
	c.current.Store(&pair)
	certificateExpiry.Set(float64(pair.Leaf.NotAfter.Unix()))
}

func (c *certificate) Delete(*corev1.Secret) {
	slog.Error("the Secret was deleted, so the certificate cannot be renewed; upgrade the release to bring it back",
		"secret", c.name)
}

func (c *certificate) BeginList() (add func(*corev1.Secret), finish func(string)) {
	return c.Put, func(string) {}
}

// narrow limits lists and watches of Secrets and webhook configurations to ours, which RBAC can
// grant by name. The rotator has no such option, and would need every Secret of the namespace.
func (c *certificate) narrow(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return byName{c.name.Name, next} })
	return config
}

type byName struct {
	name string
	next http.RoundTripper
}

func (t byName) RoundTrip(request *http.Request) (*http.Response, error) {
	if resource := path.Base(request.URL.Path); resource == "secrets" || resource == "mutatingwebhookconfigurations" {
		request = request.Clone(request.Context())
		query := request.URL.Query()
		query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", t.name).String())
		request.URL.RawQuery = query.Encode()
	}
	return t.next.RoundTrip(request)
}
