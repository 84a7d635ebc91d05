package lab

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// AdminUser is the user that Cluster.Client, Config and Kubeconfig act as.
const AdminUser = "lab-admin"

const hostCluster = "host"

// Cluster is an API server and its controller manager.
type Cluster struct {
	Name       string // "host", or NAME.HOST_NS
	URL        string // https://127.0.0.1:Port
	Port       int
	CA         []byte // PEM
	Client     kubernetes.Interface
	Config     *rest.Config // has no rate limit
	Kubeconfig string       // a file's path

	lab       *Lab
	dir       string
	admin     *keyPair
	secondary bool     // another server's storage, and no controllers
	mappings  sync.Map // of each kind that Apply has met

	mu                  sync.Mutex
	server, controllers *Process
}

func (l *Lab) startCluster(ctx context.Context, name string, serverNames []string, serviceIP netip.Addr) (*Cluster, error) {
	c := &Cluster{Name: name, lab: l, dir: filepath.Join(l.Dir, name)}
	if err := os.Mkdir(c.dir, 0o700); err != nil {
		return nil, err
	}
	ca, err := newAuthority(name)
	if err != nil {
		return nil, err
	}
	c.CA = ca.certPEM
	serving, err := ca.serverPair(serverNames, serviceIP)
	if err != nil {
		return nil, err
	}
	if c.admin, err = ca.clientPair(AdminUser, "system:masters"); err != nil {
		return nil, err
	}
	manager, err := ca.clientPair("system:kube-controller-manager")
	if err != nil {
		return nil, err
	}
	for file, content := range map[string][]byte{
		"ca.crt": ca.certPEM, "tokens.key": ca.keyPEM, "server.crt": serving.certPEM, "server.key": serving.keyPEM,
		"audit-policy.yaml": []byte(auditPolicy),
	} {
		if err := os.WriteFile(c.path(file), content, 0o600); err != nil {
			return nil, err
		}
	}
	if err := c.connect(); err != nil {
		return nil, err
	}
	if _, err := c.writeKubeconfig(c.path("controllers.kubeconfig"), manager.authInfo()); err != nil {
		return nil, err
	}
	if err := c.Restart(ctx); err != nil {
		return nil, err
	}
	// Kubernetes leaves a pod out of EndpointSlices until its Node exists.
	_, err = c.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: NodeName}}, metav1.CreateOptions{})
	return c, err
}

// connect picks the server's port, makes the admin's clients, and has the lab close the server.
func (c *Cluster) connect() (err error) {
	if c.Port, err = FreePort(); err != nil {
		return err
	}
	c.URL = "https://" + loopback(c.Port)
	c.Kubeconfig = c.ownPath("admin.kubeconfig")
	if c.Config, err = c.writeKubeconfig(c.Kubeconfig, c.admin.authInfo()); err != nil {
		return err
	}
	if c.Client, err = newClient(c.Config); err != nil {
		return err
	}
	c.lab.mu.Lock()
	defer c.lab.mu.Unlock()
	c.lab.servers = append(c.lab.servers, c)
	return nil
}

// Connect returns a cluster that something else runs. It has no process to kill or restart.
func (l *Lab) Connect(name, url string, ca []byte, admin *clientcmdapi.AuthInfo) (c *Cluster, err error) {
	c = &Cluster{Name: name, URL: url, CA: ca, lab: l}
	if c.dir, err = os.MkdirTemp(l.Dir, "cluster-"); err != nil {
		return nil, err
	}
	c.Kubeconfig = c.path("admin.kubeconfig")
	if c.Config, err = c.writeKubeconfig(c.Kubeconfig, admin); err != nil {
		return nil, err
	}
	c.Client, err = newClient(c.Config)
	return c, err
}

// EnsureNamespace creates a namespace unless it exists.
func (c *Cluster) EnsureNamespace(ctx context.Context, name string) error {
	_, err := c.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}},
		metav1.CreateOptions{})
	return ignore(err, apierrors.IsAlreadyExists)
}

func (c *Cluster) path(file string) string { return filepath.Join(c.dir, file) }

func (p *keyPair) authInfo() *clientcmdapi.AuthInfo {
	return &clientcmdapi.AuthInfo{ClientCertificateData: p.certPEM, ClientKeyData: p.keyPEM}
}

func (c *Cluster) kubeconfig(url string, user *clientcmdapi.AuthInfo) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{c.Name: {Server: url, CertificateAuthorityData: c.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{c.Name: user},
		Contexts:       map[string]*clientcmdapi.Context{c.Name: {Cluster: c.Name, AuthInfo: c.Name}},
		CurrentContext: c.Name,
	})
}

func (c *Cluster) writeKubeconfig(path string, user *clientcmdapi.AuthInfo) (*rest.Config, error) {
	content, err := c.kubeconfig(c.URL, user)
	if err != nil {
		return nil, err
	}
	if err := replaceFile(path, content); err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(content)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}

func newClient(config *rest.Config) (*kubernetes.Clientset, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return kubernetes.NewForConfig(config)
}

func ignore(err error, expected func(error) bool) error {
	if expected(err) {
		return nil
	}
	return err
}
