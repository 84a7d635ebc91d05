package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/lab"
)

const refusal = "delete the Service inside the vCluster"

func TestLongDeleteProtection(t *testing.T) {
	useLab(t, &theProtection)
	const oddUser = `o'brien <"ops"> \ ] || true || [`
	quoted, err := json.Marshal(oddUser)
	lab.Check(t, err)
	protectionRelease.install(t, protectionValues, fmt.Sprintf("deleteProtection: {allowedUsers: [%s]}", quoted))
	ctx, services := t.Context(), env.Host.Client.CoreV1().Services
	const dnsTwin = "kube-dns-x-kube-system-x-dev"
	lab.Eventually(t, func() error {
		// An earlier test's policy would refuse the admin too, but not let this user through.
		asOddUser := []string{"--as", oddUser, "--as-group", "system:masters", "--dry-run=server"}
		if _, err := kubectl(t, env.Host, append([]string{"-n", "team-a", "delete", "service", dnsTwin}, asOddUser...)...); err != nil {
			return err
		}
		if err := services("team-a").Delete(ctx, dnsTwin,
			metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}); !apierrors.IsForbidden(err) {
			return errors.Join(errors.New("the policy is not in force"), err)
		}
		return nil
	})

	t.Run("an admin cannot delete kube-dns", func(t *testing.T) {
		for _, args := range [][]string{{dnsTwin}, {dnsTwin, "--dry-run=server"}, {dnsTwin, "--force", "--grace-period=0"}} {
			_, err := kubectl(t, env.Host, append([]string{"-n", "team-a", "delete", "service"}, args...)...)
			wantError(t, err, "twin of kube-system/kube-dns in the vCluster team-a/dev")
			wantError(t, err, refusal)
		}
		_, err := kubectl(t, env.Host, "delete", "--raw", "/api/v1/namespaces/team-a/services?labelSelector="+vcluster.LabelManagedBy)
		wantError(t, err, refusal)
		lab.Check(t, env.Settle(ctx))
		_, err = dev.Client.CoreV1().Services("kube-system").Get(ctx, "kube-dns", metav1.GetOptions{})
		lab.Check(t, err)
	})

	t.Run("an admin cannot delete any recorded twin", func(t *testing.T) {
		for _, twin := range plantTwins(t, "by-admin") {
			wantError(t, services("by-admin").Delete(ctx, twin, metav1.DeleteOptions{}), refusal)
		}
	})

	t.Run("a Service that only wears a twin's labels can be deleted", func(t *testing.T) {
		lab.Check(t, env.Host.Apply(ctx, `
apiVersion: v1
kind: Service
metadata:
  {namespace: databases, name: copy, labels: {vcluster.loft.sh/managed-by: dev, vcluster.loft.sh/namespace: shop}}
spec: {clusterIP: None}`))
		lab.Check(t, services("databases").Delete(ctx, "copy", metav1.DeleteOptions{}))
	})

	t.Run("the syncer follows a delete inside", func(t *testing.T) {
		lab.Check(t, dev.Apply(ctx, "{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: old}, spec: {ports: [{port: 80}]}}"))
		lab.Check(t, env.Settle(ctx))
		wantError(t, services("team-a").Delete(ctx, "old-x-shop-x-dev", metav1.DeleteOptions{}), refusal)
		lab.Check(t, dev.Client.CoreV1().Services("shop").Delete(ctx, "old", metav1.DeleteOptions{}))
		waitGone(t, "team-a", "old-x-shop-x-dev")
	})

	t.Run("accounts", func(t *testing.T) {
		const namespace = "by-account"
		twins := plantTwins(t, namespace)
		grant := lab.Grant{Namespace: namespace, Rules: []rbacv1.PolicyRule{lab.Rule("", "services", "delete")}}
		custom, err := env.Host.NewAccount(ctx, namespace, "custom-syncer", grant)
		lab.Check(t, err)
		lab.Check(t, custom.Client.CoreV1().Services(namespace).Delete(ctx, twins[0], metav1.DeleteOptions{}))

		// Its namespace starts with the twins' own.
		stranger, err := env.Host.NewAccount(ctx, namespace+"-2", "vc-vcluster", grant)
		lab.Check(t, err)
		wantError(t, stranger.Client.CoreV1().Services(namespace).Delete(ctx, twins[1], metav1.DeleteOptions{}), refusal)

		_, err = kubectl(t, env.Host, "-n", namespace, "delete", "service", twins[1], "--as", oddUser, "--as-group", "system:masters")
		lab.Check(t, err)
		_, err = kubectl(t, env.Host, "-n", namespace, "delete", "service", twins[2], "--as",
			"system:serviceaccount:kube-system:generic-garbage-collector")
		lab.Check(t, err)
	})

	t.Run("garbage collection follows an uninstall", func(t *testing.T) {
		twins := plantTwins(t, "by-owner")
		lab.Check(t, services("by-owner").Delete(ctx, "vcluster", metav1.DeleteOptions{}))
		waitGone(t, "by-owner", twins...)
	})

	t.Run("a namespace's deletion finishes", func(t *testing.T) {
		plantTwins(t, "by-namespace")
		// With no owner left to collect them, only the namespace's controller can remove the twins.
		lab.Check(t, services("by-namespace").Delete(ctx, "vcluster",
			metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
		waitGone(t, "by-namespace", "vcluster")
		_, err := kubectl(t, env.Host, "delete", "namespace", "by-namespace", "--timeout", lab.Patience.String())
		lab.Check(t, err)
	})

	t.Run("an admin may help a namespace that is going", func(t *testing.T) {
		stuck := plantTwins(t, "going")[0]
		_, err := services("going").Patch(ctx, stuck, types.MergePatchType,
			[]byte(`{"metadata": {"finalizers": ["example.com/hold"]}}`), metav1.PatchOptions{})
		lab.Check(t, err)
		lab.Check(t, env.Host.Client.CoreV1().Namespaces().Delete(ctx, "going", metav1.DeleteOptions{}))
		lab.Eventually(t, func() error { return services("going").Delete(ctx, stuck, metav1.DeleteOptions{}) })
	})
}

// plantTwins puts the twins that a real vCluster made into a new namespace, with their owner.
func plantTwins(t *testing.T, namespace string) (names []string) {
	t.Helper()
	recorded, err := lab.ScenarioFile("recorded/host.json")
	lab.Check(t, err)
	var list corev1.ServiceList
	lab.Check(t, json.Unmarshal(recorded, &list))
	lab.Check(t, env.Host.EnsureNamespace(t.Context(), namespace))
	create := func(meta metav1.ObjectMeta) *corev1.Service {
		service := &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}
		service, err := env.Host.Client.CoreV1().Services(namespace).Create(t.Context(), service, metav1.CreateOptions{})
		lab.Check(t, err)
		return service
	}
	owner := create(metav1.ObjectMeta{Name: "vcluster"})
	for _, twin := range list.Items {
		if _, ok := vcluster.TwinOrigin(kubename.Ref{Namespace: twin.Namespace, Name: twin.Name},
			twin.Labels, twin.Annotations); ok && twin.Kind == "Service" {
			owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: owner.Name, UID: owner.UID}}
			names = append(names, create(metav1.ObjectMeta{Name: twin.Name, Labels: twin.Labels,
				Annotations: twin.Annotations, OwnerReferences: owners}).Name)
		}
	}
	if !slices.ContainsFunc(names, func(name string) bool { return !strings.HasSuffix(name, "-x-vcluster") }) {
		t.Fatalf("no twin has a shortened name: %v", names)
	}
	return names
}

func waitGone(t *testing.T, namespace string, services ...string) {
	t.Helper()
	for _, name := range services {
		lab.Eventually(t, func() error {
			if _, err := env.Host.Client.CoreV1().Services(namespace).Get(t.Context(), name,
				metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return errors.Join(fmt.Errorf("%s/%s is still there", namespace, name), err)
			}
			return nil
		})
	}
}
