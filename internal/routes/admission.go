package routes

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
)

// reviewer answers admission reviews, from memory alone.
type reviewer struct {
	planner *plan.Planner
	// current reports whether the planner's index is up to date.
	current func() bool
	// reviewed is told the kind of each route. It must not block.
	reviewed func(plan.Kind)
}

// Handle refuses only what no API server would send: a route is never kept from syncing.
func (r reviewer) Handle(_ context.Context, request admission.Request) admission.Response {
	begin := time.Now()
	patch, err := r.review(&request.AdmissionRequest)
	reviewSeconds.Observe(time.Since(begin).Seconds())
	switch {
	case err != nil:
		reviews.WithLabelValues("refused").Inc()
		slog.Warn("refused a review", "error", err)
		return admission.Errored(http.StatusBadRequest, err)
	case len(patch) == 0:
		reviews.WithLabelValues("unchanged").Inc()
	default:
		reviews.WithLabelValues("patched").Inc()
	}
	return admission.Patched("", patch...)
}

func (r reviewer) review(request *admissionv1.AdmissionRequest) ([]jsonpatch.Operation, error) {
	kinds := plan.Kinds()
	i := slices.IndexFunc(kinds, func(k plan.Kind) bool { return k.Resource() == schema.GroupVersionResource(request.Resource) })
	if i < 0 {
		return nil, fmt.Errorf("request.resource wants v1 of ingresses, httproutes or tlsroutes, got %.200q", request.Resource.String())
	}
	if request.Operation != admissionv1.Create && request.Operation != admissionv1.Update || request.SubResource != "" {
		return nil, nil
	}
	route, err := decode(kinds[i], request.Object.Raw)
	if err != nil {
		return nil, fmt.Errorf("request.object is no %s: %w", kinds[i], err)
	}
	if route == nil {
		return nil, nil
	}
	r.reviewed(route.Kind)
	write := plan.Write{Route: route, User: request.UserInfo.Username}
	if request.Operation == admissionv1.Update {
		if write.Stored, err = decode(kinds[i], request.OldObject.Raw); err != nil {
			return nil, fmt.Errorf("request.oldObject is no %s: %w", kinds[i], err)
		}
	}
	if !r.current() {
		backends, record := r.planner.Hold(write)
		return patch(route, backends, record), nil
	}
	p := r.planner.Admit(write)
	return patch(route, p.Wanted(), p.Record), nil
}

func decode(kind plan.Kind, raw []byte) (*plan.Route, error) {
	object := kind.New()
	if err := json.Unmarshal(raw, object); err != nil {
		return nil, err
	}
	return plan.Read(object), nil
}

// patch names only the fields that change, so those that our types lack are kept.
func patch(route *plan.Route, wanted []plan.Target, record string) []jsonpatch.Operation {
	var operations []jsonpatch.Operation
	for i, backend := range route.Backends {
		want := wanted[i]
		if want.Service != backend.Service {
			operations = append(operations, jsonpatch.NewOperation("add", backend.Pointer+"/name", want.Service))
		}
		if want.PortName != backend.PortName || want.Port != backend.Port {
			port := networkingv1.ServiceBackendPort{Name: want.PortName, Number: want.Port}
			operations = append(operations, jsonpatch.NewOperation("add", backend.Pointer+"/port", port))
		}
	}
	pointer := "/metadata/annotations/" + strings.ReplaceAll(plan.Annotation, "/", "~1")
	switch record {
	case route.Record:
	case "":
		operations = append(operations, jsonpatch.NewOperation("remove", pointer, nil))
	default:
		operations = append(operations, jsonpatch.NewOperation("add", pointer, record))
	}
	return operations
}
