package doctor_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/vclusterdns/vclusterdns/internal/cli/doctor"
	"github.com/vclusterdns/vclusterdns/internal/cli/snapshot"
	st "github.com/vclusterdns/vclusterdns/internal/cli/snapshot/snapshottest"
)

func TestAControlPlaneThatDoesNotRunIsExplainedFromTheHost(t *testing.T) {
	const (
		refused  = "control-plane-not-ready team/dev"
		template = "spec: {template: {spec: {containers: [{name: endpoint-sync, image: a/endpoint-sync, args: [sidecar]}]}}}\n"
	)
	controlPlane := func(kind, status string) string {
		return st.Object("apps/v1", kind, "team/dev", "uid: set, labels: {app: vcluster, release: dev}", template+"status: {"+status+"}")
	}
	refusal := func(name, uid, message string) string {
		return st.Object("v1", "Event", "team/"+name, "", "involvedObject: {uid: "+uid+"}\nreason: FailedCreate\nmessage: "+message)
	}
	pull := func(container string) string {
		return controlPlanePod("sidecar", "{name: "+container+", state: {waiting: {reason: ImagePullBackOff, message: not found}}}")
	}
	for name, test := range map[string]struct {
		host []string
		want findings
	}{
		"by Pod Security": {[]string{controlPlane("StatefulSet", ""), refusal("a", "set", "violates PodSecurity"), refusal("b", "other", "not ours")},
			findings{refused: "violates PodSecurity"}},
		"by a quota": {[]string{controlPlane("Deployment", "conditions: [{type: ReplicaFailure, status: 'True', message: must specify limits.cpu}]")},
			findings{refused: "must specify limits.cpu"}},
		"once, but no longer":  {[]string{controlPlane("StatefulSet", "replicas: 1"), refusal("a", "set", "violates PodSecurity")}, nil},
		"the sidecar's image":  {[]string{pull("endpoint-sync")}, findings{"endpoint-sync-not-ready team/dev-0": "not found"}},
		"vCluster's own image": {[]string{pull("syncer")}, findings{"control-plane-not-ready team/dev-0": "controlPlane.statefulSet.image"}},
	} {
		t.Run(name, func(t *testing.T) {
			source := st.Clusters{Host: test.host, NoTwins: true}.Source(t)
			all, err := snapshot.TakeAll(t.Context(), source)
			source.Virtual = nil
			one, oneErr := snapshot.Take(t.Context(), source)
			if err := errors.Join(err, oneErr); err != nil {
				t.Fatal(err)
			}
			fleet, report := doctor.ExamineAll(all, doctor.Options{}), doctor.ExamineControlPlane(one, errors.New("no route"), doctor.Options{})
			test.want.check(t, fleet.Findings, fleet)
			test.want.check(t, report.Findings, report)
			if !strings.Contains(report.String(), "not read: no route") {
				t.Errorf("got:\n%s", report)
			}
		})
	}

	t.Run("while an older pod still serves, nobody is told to add the sidecar", func(t *testing.T) {
		clusters := st.Clusters{
			Host:   []string{controlPlane("Deployment", "conditions: [{type: ReplicaFailure, status: 'True', message: quota}]"), controlPlanePod("", "")},
			Inside: []string{st.Service("shop/db", "labels: {vcluster.loft.sh/controlled-by: vcluster}", "type: ExternalName, externalName: a.example")},
		}
		report := doctor.Examine(t.Context(), clusters.Take(t), doctor.Options{})
		findings{refused: "quota"}.check(t, report.Findings, report)
	})
}
