package lab

import (
	"context"
	"strconv"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Restart starts the API server on its old port and storage, killing it first if it runs, and
// waits until it is ready. The controller manager restarts with it, to skip its back-off.
func (c *Cluster) Restart(ctx context.Context) (err error) {
	c.Kill()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.server, err = StartProcess(Command{
		Path: c.lab.programs["kube-apiserver"], Args: c.serverArgs(), Env: []string{relaxedGC, "GOMEMLIMIT=4GiB"}, MemoryLimit: 8 << 30,
	})
	if err != nil {
		return err
	}
	err = c.server.WaitFor(ctx, func() error {
		ready := c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Timeout(10 * time.Second).MaxRetries(0)
		if err := ready.Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.Client.CoreV1().Services("default").Get(ctx, "kubernetes", metav1.GetOptions{})
		return err
	})
	if err != nil || c.secondary || c.lab.options.NoControllers {
		return err
	}
	controllers := "endpoint,endpointslice,endpointslicemirroring,namespace,garbagecollector,serviceaccount,resourcequota"
	if c.runsPods() {
		controllers += ",deployment,replicaset,statefulset,job,disruption,nodelifecycle,root-ca-cert-publisher,clusterrole-aggregation"
		controllers += ",persistentvolume-binder,pvc-protection"
	}
	c.controllers, err = StartProcess(Command{Path: c.lab.programs["kube-controller-manager"], Env: []string{relaxedGC}, Args: []string{
		"--kubeconfig=" + c.path("controllers.kubeconfig"),
		"--controllers=" + controllers, "--root-ca-file=" + c.path("ca.crt"), "--node-monitor-grace-period=1h",
		"--use-service-account-credentials", "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=2000", "--kube-api-burst=4000",
	}})
	return err
}

func (c *Cluster) serverArgs() []string {
	args := []string{
		"--etcd-servers=" + c.lab.etcd.url, "--etcd-prefix=/" + c.Name,
		// Several servers share the etcd, and only a test should expire their watches.
		"--etcd-compaction-interval=0", "--etcd-count-metric-poll-period=0", "--etcd-db-metric-poll-interval=0",
		"--secure-port=" + strconv.Itoa(c.Port),
		"--cert-dir=" + c.dir, "--tls-cert-file=" + c.path("server.crt"), "--tls-private-key-file=" + c.path("server.key"),
		"--client-ca-file=" + c.path("ca.crt"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + c.path("tokens.key"), "--service-account-signing-key-file=" + c.path("tokens.key"),
		"--service-cluster-ip-range=" + c.lab.options.ServiceRange,
		"--enable-priority-and-fairness=false", "--profiling=false", "--shutdown-watch-termination-grace-period=1s",
	}
	if c.lab.options.RealNode {
		args = append(args, "--bind-address=0.0.0.0", "--advertise-address="+NodeAddr)
	} else {
		args = append(args, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1")
	}
	if c.runsPods() {
		args = append(args, "--kubelet-preferred-address-types=InternalIP")
	} else {
		// A pod would otherwise have to wait for its namespace's default service account.
		args = append(args, "--disable-admission-plugins=ServiceAccount", "--endpoint-reconciler-type=none")
	}
	if c.lab.options.Audit {
		args = append(args, "--audit-policy-file="+c.path("audit-policy.yaml"),
			"--audit-log-path="+c.ownPath("audit.log"), "--audit-log-maxsize=4096")
	}
	return args
}

func (c *Cluster) runsPods() bool { return c.lab.options.RealNode && c.Name == hostCluster }

// ownPath is for files that two servers of one cluster must not share.
func (c *Cluster) ownPath(file string) string { return c.path(strconv.Itoa(c.Port) + "-" + file) }

func (c *Cluster) waitForControllers(ctx context.Context) error {
	if c.controllers == nil {
		return nil
	}
	return c.controllers.WaitFor(ctx, func() error {
		_, err := c.Client.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// Server returns the API server's current process.
func (c *Cluster) Server() *Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.server
}

// Kill ends the API server and the controller manager with SIGKILL.
func (c *Cluster) Kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range []*Process{c.controllers, c.server} {
		if process != nil {
			process.Kill()
		}
	}
}

// Freeze stops the API server with SIGSTOP: connections stay open, and nothing answers.
func (c *Cluster) Freeze() error { return c.Server().Signal(syscall.SIGSTOP) }

// Thaw undoes [Cluster.Freeze].
func (c *Cluster) Thaw() error { return c.Server().Signal(syscall.SIGCONT) }

// ExpireWatches makes every client list again: a watch that resumes gets 410 Gone. It compacts
// etcd and restarts the API server, whose watch cache would otherwise still have the old versions.
func (c *Cluster) ExpireWatches(ctx context.Context) error {
	c.Kill()
	if err := c.lab.etcd.compact(ctx); err != nil {
		return err
	}
	return c.Restart(ctx)
}

// SecondServer starts another API server for this cluster, on another port. Through it, a test
// can change objects while the first is down. It ends with the lab, or with its Kill.
func (c *Cluster) SecondServer(ctx context.Context) (*Cluster, error) {
	second := &Cluster{Name: c.Name, CA: c.CA, lab: c.lab, dir: c.dir, admin: c.admin, secondary: true}
	if err := second.connect(); err != nil {
		return nil, err
	}
	return second, second.Restart(ctx)
}
