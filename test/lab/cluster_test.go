package lab_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

func TestLongAccountMayDoOnlyWhatItWasGranted(t *testing.T) {
	t.Parallel()
	shared.Get(t)
	ctx := t.Context()
	account, err := env.Host.NewAccount(ctx, "default", "reader", lab.CoreDNSGrant())
	lab.Check(t, err)
	services := account.Client.CoreV1().Services("prod")
	_, err = services.List(ctx, metav1.ListOptions{})
	lab.Check(t, err)
	if err := services.Delete(ctx, "billing", metav1.DeleteOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a delete: got %v, want it forbidden", err)
	}

	writes, err := env.Host.Writes(ctx, account.User)
	lab.Check(t, err)
	want := []lab.Write{{User: account.User, Verb: "delete", Resource: "services", Namespace: "prod", Name: "billing", Code: 403}}
	for i := range writes {
		writes[i].UserAgent = ""
	}
	if !slices.Equal(writes, want) {
		t.Errorf("the audit log has %v, want %v", writes, want)
	}

	lab.Check(t, account.Revoke(ctx, lab.CoreDNSGrant()))
	if _, err := services.List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a list after Revoke: got %v, want it forbidden", err)
	}
}

func TestLongFrozenServerDoesNotAnswer(t *testing.T) {
	shared.Get(t)
	c := env.VClusters[1].Cluster
	lab.Check(t, c.Freeze())
	lab.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := c.EnsureNamespace(ctx, "default"); !errors.Is(err, context.DeadlineExceeded) {
			return errors.Join(errors.New("the request did not time out"), err)
		}
		return nil
	})
	lab.Check(t, c.Thaw())
	lab.Check(t, c.EnsureNamespace(t.Context(), "default"))
}

func TestLongExpiredWatchCannotResume(t *testing.T) {
	shared.Get(t)
	ctx, c := t.Context(), env.VClusters[1].Cluster
	services := c.Client.CoreV1().Services("default")
	before, err := services.List(ctx, metav1.ListOptions{})
	lab.Check(t, err)
	api, _ := bothSides(t, "kubernetes")
	lab.Check(t, c.ExpireWatches(ctx))

	lab.Eventually(t, func() error {
		watch, err := services.Watch(ctx, metav1.ListOptions{ResourceVersion: before.ResourceVersion, TimeoutSeconds: new(int64(5))})
		if err == nil {
			defer watch.Stop()
			err = apierrors.FromObject((<-watch.ResultChan()).Object)
		}
		if !apierrors.IsResourceExpired(err) {
			return errors.Join(errors.New("the watch has not expired"), err)
		}
		return nil
	})

	applyService(t, "later", "{selector: {app: none}, clusterIP: None}")
	if _, twin := bothSides(t, "later"); twin == nil {
		t.Error("the syncer does not work after a restart")
	}
	if after, _ := bothSides(t, "kubernetes"); after.Spec.ClusterIP != api.Spec.ClusterIP {
		t.Errorf("the restart moved default/kubernetes from %s to %s", api.Spec.ClusterIP, after.Spec.ClusterIP)
	}
}
