package node

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/miekg/dns"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// HostDNS is the ClusterIP of the host's stock CoreDNS.
const HostDNS = "10.96.0.10"

// SetHostDNS rolls the host's CoreDNS onto a usual Corefile and more server blocks, whose port must
// be 53, and waits until only the new pod answers.
func (n *Node) SetHostDNS(ctx context.Context, blocks string) error {
	if _, err := n.Host.CoreDNSAccount(ctx); err != nil {
		return err
	}
	corefile := hostCorefile + blocks
	if err := n.Host.Apply(ctx, fmt.Sprintf(hostDNS, corefile, sha256.Sum256([]byte(corefile)))); err != nil {
		return err
	}
	if _, err := n.Host.ReadyPods(ctx, "kube-system", fmt.Sprintf("corefile=%.8x", sha256.Sum256([]byte(corefile))), 1); err != nil {
		return err
	}
	if _, err := n.Host.ReadyPods(ctx, "kube-system", "k8s-app=kube-dns", 1); err != nil {
		return err
	}
	return lab.Wait(ctx, func() error {
		reply, err := lab.Query(ctx, "tcp", HostDNS+":53", "kube-dns.kube-system.svc.cluster.local", dns.TypeA)
		if err != nil {
			return err
		}
		return lab.Expect(reply, "NOERROR "+HostDNS)
	})
}

const hostCorefile = `.:53 {
    errors
    health {
        lameduck 3s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    forward . /etc/resolv.conf
    loop
    reload
    loadbalance
}
`

const hostDNS = `
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: coredns}, data: {Corefile: %q}}
---
apiVersion: v1
kind: Service
metadata: {namespace: kube-system, name: kube-dns, labels: {k8s-app: kube-dns}}
spec:
  clusterIP: ` + HostDNS + `
  selector: {k8s-app: kube-dns}
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: kube-system, name: coredns, labels: {k8s-app: kube-dns}}
spec:
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns, corefile: "%.8x"}}
    spec:
      serviceAccountName: coredns
      dnsPolicy: Default
      volumes: [{name: config, configMap: {name: coredns}}]
      containers:
        - name: coredns
          image: ` + StockImage + `
          args: [-conf, /etc/coredns/Corefile]
          volumeMounts: [{name: config, mountPath: /etc/coredns}]
          readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 1, timeoutSeconds: 10}
`

// WebServer returns the manifests of a Namespace, and of a Deployment and a Service of one name.
// The Service's port "http", 80, serves a page from the pod's port 8080. The pod has the label app=NAME.
func WebServer(namespace, name, page string) string {
	return fmt.Sprintf(webServer, namespace, name, page)
}

const webServer = `
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
apiVersion: v1
kind: Service
metadata: {namespace: %[1]s, name: %[2]s}
spec: {selector: {app: %[2]s}, ports: [{name: http, port: 80, targetPort: http}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: ` + ToolsImage + `
          command: [sh, -c, 'echo "$PAGE" >/tmp/index.html; exec httpd -f -p 8080 -h /tmp']
          env: [{name: PAGE, value: %[3]q}]
          ports: [{name: http, containerPort: 8080}]
---
`
