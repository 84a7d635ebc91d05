package routes

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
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

// maxValues bounds the JSON values of a route, counted by their commas. The largest Ingress that etcd
// takes has fewer, even with 256 KiB of commas in an annotation.
const maxValues = 400_000

// reviewer answers admission reviews, from memory alone.
type reviewer struct {
	planner *plan.Planner
	// current reports whether what the planner knows of the host is up to date.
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
		refusedReviews.Inc()
		slog.Warn("refused a review", "error", err)
		return admission.Errored(http.StatusBadRequest, err)
	case len(patch) == 0:
		unchangedReviews.Inc()
	default:
		patchedReviews.Inc()
	}
	return admission.Patched("", patch...)
}

func (r reviewer) review(request *admissionv1.AdmissionRequest) ([]jsonpatch.Operation, error) {
	kind, err := kindOf(request)
	if err != nil {
		return nil, err
	}
	isWrite := request.Operation == admissionv1.Create || request.Operation == admissionv1.Update
	if !isWrite || request.SubResource != "" {
		return nil, nil
	}
	object, err := decode(kind, request.Object.Raw)
	if err != nil {
		return nil, fmt.Errorf("request.object is no %s: %w", kind, err)
	}
	route := plan.Read(object)
	if route == nil || r.planner.LeftOut(kind, route.Namespace) != "" {
		return nil, nil
	}
	r.reviewed(kind)

	write := plan.Write{Route: route, User: request.UserInfo.Username}
	if request.Operation == admissionv1.Create {
		return r.rewrite(write), nil
	}
	stored, err := decode(kind, request.OldObject.Raw)
	if err != nil {
		return nil, fmt.Errorf("request.oldObject is no %s: %w", kind, err)
	}
	write.Stored = plan.Read(stored)
	operations := r.rewrite(write)
	if len(operations) > 0 && stored.GetResourceVersion() != object.GetResourceVersion() {
		operations = append(operations, avoidConflict(request, operations)...)
	}
	return operations, nil
}

func (r reviewer) rewrite(write plan.Write) []jsonpatch.Operation {
	if !r.current() {
		backends, record := r.planner.Hold(write)
		return patch(write.Route, backends, record)
	}
	p := r.planner.Admit(write)
	return patch(write.Route, p.Wanted(), p.Record)
}

func kindOf(request *admissionv1.AdmissionRequest) (plan.Kind, error) {
	for _, kind := range plan.Kinds() {
		if kind.Resource() == schema.GroupVersionResource(request.Resource) {
			return kind, nil
		}
	}
	return "", fmt.Errorf("request.resource wants v1 of ingresses, httproutes or tlsroutes, got %.200q", request.Resource.String())
}

func decode(kind plan.Kind, raw []byte) (plan.Object, error) {
	// Each element of a list takes far more memory than its few bytes.
	if bytes.Count(raw, []byte(",")) > maxValues {
		return nil, fmt.Errorf("it has more than %d values", maxValues)
	}
	object := kind.New()
	return object, json.Unmarshal(raw, object)
}

// patch names only the fields that change, so those that our types lack are kept.
func patch(route *plan.Route, wanted []plan.Target, record string) []jsonpatch.Operation {
	var operations []jsonpatch.Operation
	for i, backend := range route.Backends {
		want := wanted[i]
		if want.Service != backend.Service {
			operations = append(operations, jsonpatch.NewOperation("add", backend.Pointer+"/name", want.Service))
		}
		switch {
		case want.PortName == backend.PortName && want.Port == backend.Port:
		case route.Kind == plan.Ingress:
			port := networkingv1.ServiceBackendPort{Name: want.PortName, Number: want.Port}
			operations = append(operations, jsonpatch.NewOperation("add", backend.Pointer+"/port", port))
		default:
			operations = append(operations, jsonpatch.NewOperation("add", backend.Pointer+"/port", want.Port))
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
