package pods

import (
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/node"
)

const (
	noCapability   = "CapEff:\t0000000000000000"
	bindCapability = "CapEff:\t0000000000000400"
)

// coreDNSPod has the settings that vCluster's CoreDNS pod and a host's have in common.
func coreDNSPod(t *testing.T, image string, port int, corefile string, added ...corev1.Capability) (spec corev1.PodSpec) {
	t.Helper()
	config, err := env.Host.Client.CoreV1().ConfigMaps("kube-system").Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "coredns-"}, Data: map[string]string{"Corefile": corefile, "NodeHosts": ""},
	}, metav1.CreateOptions{})
	lab.Check(t, err)
	lab.Check(t, yaml.UnmarshalStrict(fmt.Appendf(nil, `
serviceAccountName: coredns
dnsPolicy: Default
restartPolicy: Never
volumes: [{name: config, configMap: {name: %s}}]
containers:
  - name: coredns
    image: %s
    args: [-conf, /etc/coredns/Corefile]
    volumeMounts: [{name: config, mountPath: /etc/coredns, readOnly: true}]
    ports: [{name: dns, containerPort: %d, protocol: UDP}, {name: metrics, containerPort: 9153}]
    livenessProbe: {httpGet: {path: /health, port: 8080}, initialDelaySeconds: 60}
    readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 2}
    securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: %v}}
`, config.Name, node.Image(image), port, added), &spec))
	return spec
}

// asSynced changes a pod as vCluster does for its CoreDNS: another user, and the virtual cluster's
// address and credentials in place of the host's.
func asSynced(t *testing.T, spec corev1.PodSpec) corev1.PodSpec {
	t.Helper()
	account, err := dev.CoreDNSAccount(t.Context())
	lab.Check(t, err)
	token, err := os.ReadFile(account.TokenFile)
	lab.Check(t, err)
	secret, err := env.Host.Client.CoreV1().Secrets("kube-system").Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "coredns-"}, Data: map[string][]byte{"token": token, "ca.crt": dev.CA, "namespace": []byte("kube-system")},
	}, metav1.CreateOptions{})
	lab.Check(t, err)
	api, err := dev.Client.CoreV1().Services("default").Get(t.Context(), "kubernetes", metav1.GetOptions{})
	lab.Check(t, err)

	spec.AutomountServiceAccountToken = new(false)
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "token",
		VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret.Name}}})
	container := &spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts,
		corev1.VolumeMount{Name: "token", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"})
	container.Env = []corev1.EnvVar{{Name: "KUBERNETES_SERVICE_HOST", Value: api.Spec.ClusterIP}}
	container.SecurityContext.RunAsUser, container.SecurityContext.RunAsGroup = new(int64(1001)), new(int64(1001))
	return spec
}

// stockCorefile has a port and more plugins to fill in.
const stockCorefile = `.:%d {
    errors
    health
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    prometheus :9153
    forward . /etc/resolv.conf
    cache 30
    loop
    reload
    loadbalance
    %s
}`

func TestImagesReportTheirVersion(t *testing.T) {
	t.Parallel()
	var pods []*corev1.Pod
	for _, image := range []string{"coredns", "vcluster-coredns", "endpoint-sync", "route-webhook"} {
		pods = append(pods, runPod(t, "default", corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: node.Image(image), Args: []string{"--version"}}},
		}))
	}
	for _, pod := range pods {
		waitLog(t, pod, node.Version)
	}
}

func TestImagesServeInVClustersPod(t *testing.T) {
	t.Parallel()
	var converted struct {
		ControlPlane struct {
			CoreDNS struct{ OverwriteConfig string }
		}
	}
	lab.Check(t, yaml.Unmarshal(values(t, ""), &converted))
	for _, tc := range []struct {
		name, image, corefile string
		added                 []corev1.Capability
		status                string
	}{
		{"values, as vCluster sets it up", "coredns", converted.ControlPlane.CoreDNS.OverwriteConfig,
			[]corev1.Capability{"NET_BIND_SERVICE"}, bindCapability},
		{"values, with no capability", "coredns", converted.ControlPlane.CoreDNS.OverwriteConfig, nil, noCapability},
		{"the drop-in, with no capability", "vcluster-coredns", fmt.Sprintf(stockCorefile, 1053, ""), nil, noCapability},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			pod := waitReady(t, runPod(t, "kube-system", asSynced(t, coreDNSPod(t, tc.image, 1053, tc.corefile, tc.added...))))
			wantAnswers(t, address(pod, "dns"), map[string]string{
				checkInside:                            checkInsideAnswer,
				"translated.default.svc.cluster.local": "NOERROR web.shop.svc.cluster.local. 10.96.0.101",
			})
			wantHealthy(t, pod)
			wantStatus(t, pod, "Uid:\t1001\t1001\t1001", tc.status)
			if tc.image == "vcluster-coredns" {
				waitLog(t, pod, "Serving UDP in batches on dns://:1053")
			}
		})
	}
}

func TestImageServesPort53AsAHostsCoreDNS(t *testing.T) {
	t.Parallel()
	corefile := fmt.Sprintf(stockCorefile, 53, lab.ReadPage(t, "guides/resolve-on-the-host.md").Example("vclusterdns cluster.local"))
	t.Run("with NET_BIND_SERVICE", func(t *testing.T) {
		pod := waitReady(t, runPod(t, "kube-system", coreDNSPod(t, "coredns", 53, corefile, "NET_BIND_SERVICE")))
		wantAnswers(t, address(pod, "dns"), map[string]string{checkOnHost: checkOnHostAnswer})
		reply, err := lab.Dig(t.Context(), address(pod, "dns"), checkOnHost, "A")
		lab.Check(t, err)
		lab.Check(t, lab.Expect(reply.Msg, checkOnHostAnswer))
		wantStatus(t, pod, "Uid:\t65532\t65532\t65532", bindCapability)
	})
	t.Run("and not without", func(t *testing.T) {
		waitLog(t, runPod(t, "kube-system", coreDNSPod(t, "coredns", 53, corefile)), ":53: bind: permission denied")
	})
}
