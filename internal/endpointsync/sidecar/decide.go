package sidecar

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/sidecar/settings"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// facts is what a sidecar has read on the host.
type facts struct {
	now      time.Time
	vcluster vcluster.ID
	// self is the sidecar's own pod, and pods has all of the namespace that no tenant made.
	self *corev1.Pod
	pods []*corev1.Pod
	// chart is set while the chart's Deployment for this vCluster exists.
	chart bool
	// config is what the syncer in this pod runs with. newest is what the Secret says now, and so what
	// the syncer in a pod that replaces this one runs with.
	config, newest settings.VClusterConfig
	kubeconfig     []byte
	// missing names the first thing that could not be read yet. The fields for it are then empty.
	missing string
}

// maxMistakes is how many bad entries are told of at once.
const maxMistakes = 10

// notice is a line in the log, and an Event on the pod.
type notice struct{ reason, message string }

// decision is what a sidecar does about its facts.
type decision struct {
	state   settings.State
	message string
	// job is nil in the states that write nothing.
	job *job
	// problems do not stop the job.
	problems []notice
}

func idle(state settings.State, format string, args ...any) decision {
	return decision{state: state, message: fmt.Sprintf(format, args...)}
}

// decide is a pure function, so that every state is a row of a table test.
func decide(flags settings.Flags, f facts) decision {
	if f.vcluster == (vcluster.ID{}) && flags.Mistake == nil {
		// The mappings cannot be checked without the vCluster's name.
		return idle(settings.Waiting, "waiting for %s", f.missing)
	}
	chartName := settings.ChartName(f.vcluster)
	if f.chart || slices.ContainsFunc(f.pods, func(pod *corev1.Pod) bool {
		return pod.Spec.ServiceAccountName == chartName && mayRun(pod, f.now)
	}) {
		return idle(settings.StandingDown, "the chart's %s serves this vCluster, so the sidecar changes nothing; "+
			"to hand over to the sidecar, uninstall that release or set endpointSync.enabled to false", chartName)
	}
	if flags.Release {
		flags.Mappings = nil // a mistake in them must not block the way back
	}
	mappings, err := settings.Merge(f.vcluster, f.config, flags)
	if err != nil {
		return idle(settings.Misconfigured, "%v; the sidecar changes nothing until its args in vcluster.yaml are corrected", err)
	}
	if f.missing != "" {
		return idle(settings.Waiting, "waiting for %s", f.missing)
	}
	if older := f.olderPod(); older != nil {
		return idle(settings.Waiting, "waiting for the older control-plane pod %s to go", older.Name)
	}

	work := &job{
		vcluster:    f.vcluster,
		release:     flags.Release,
		domain:      f.config.Domain,
		kubeconfig:  f.kubeconfig,
		server:      flags.VirtualServer,
		leaderElect: f.config.Replicas > 1,
	}
	if f.config.ExportsServer {
		work.server = cmp.Or(work.server, vcluster.LocalServer)
	}
	if flags.Release {
		return decision{state: settings.Releasing, message: "handing everything back to vCluster", job: work}
	}
	work.mappings = mappings
	work.grantHint = grantHint(f.config)
	work.mappings.VCluster.FromHost = joinSources(mappings.VCluster, f.newest.Lists.VCluster)

	d := decision{
		state:   settings.Serving,
		message: fmt.Sprintf("serving %d fromHost and %d toHost mappings", len(mappings.Mappings), len(mappings.ToHost)),
		job:     work,
	}
	for _, mistake := range mappings.Mistakes[:min(len(mappings.Mistakes), maxMistakes)] {
		d.problems = append(d.problems, notice{string(settings.Misconfigured),
			mistake.Problem + "; the other mappings are served, and nothing is removed until this is corrected in vcluster.yaml"})
	}
	for _, name := range mappings.LeftAlone {
		d.problems = append(d.problems, notice{settings.MappingLeftAlone, fmt.Sprintf(
			"%s is a target of both --mappings and vCluster's own toHost, so the sidecar leaves it alone; remove one entry", name)})
	}
	return d
}

// grantHint gives the rules to paste for a source that may not be read. vCluster's chart lets the syncer
// read Services across the host only while its own list is not empty.
func grantHint(own settings.VClusterConfig) string {
	rules := "{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}"
	if len(own.Lists.VCluster.FromHost) == 0 {
		rules = "{apiGroups: [''], resources: [services], verbs: [list, watch]}, " + rules
	}
	return "in vcluster.yaml, add to rbac.clusterRole.extraRules: [" + rules + "]"
}

// joinSources makes the sidecar yield to the syncer of a newer pod too, which may lead during a rollout.
func joinSources(all ...config.VClusterLists) map[kubename.Ref][]kubename.Ref {
	joined := map[kubename.Ref][]kubename.Ref{}
	for _, lists := range all {
		for target, sources := range lists.FromHost {
			for _, source := range sources {
				if !slices.Contains(joined[target], source) {
					joined[target] = append(joined[target], source)
				}
			}
		}
	}
	return joined
}

// olderPod returns a control-plane pod that this one has to wait for, or nil. With one replica there is
// no Lease, so age decides between the pods of a rollout. With several, the Lease decides among pods that
// have the same config. An older config is waited out, since its syncer would undo what ours asks for.
func (f facts) olderPod() *corev1.Pod {
	for _, pod := range f.pods {
		owner, _ := vcluster.ControlPlaneOf(pod.Namespace, pod.Labels)
		if owner != f.vcluster || !mayRun(pod, f.now) || compareAge(pod, f.self) >= 0 {
			continue
		}
		if f.config.Replicas <= 1 || configHash(pod) != configHash(f.self) {
			return pod
		}
	}
	return nil
}

// compareAge puts the older pod first. Timestamps have whole seconds, so names break a tie.
func compareAge(a, b *corev1.Pod) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

func configHash(pod *corev1.Pod) string { return pod.Annotations[vcluster.AnnotationConfigHash] }

// mayRun reports whether a pod's containers may be running. A deletion timestamp is the end of the grace
// period. A pod that is still there after it is on a lost node, and could stay for ever.
func mayRun(pod *corev1.Pod, now time.Time) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return false
	}
	return pod.DeletionTimestamp == nil || now.Before(pod.DeletionTimestamp.Time)
}
