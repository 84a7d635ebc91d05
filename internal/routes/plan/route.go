package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Kind is a kind of route.
type Kind string

// The kinds of route that vCluster syncs.
const (
	Ingress   Kind = "Ingress"
	HTTPRoute Kind = "HTTPRoute"
	TLSRoute  Kind = "TLSRoute"
)

// Kinds lists every Kind.
func Kinds() []Kind { return []Kind{Ingress, HTTPRoute, TLSRoute} }

// Resource is the kind's resource, in the version that vCluster writes.
func (k Kind) Resource() schema.GroupVersionResource {
	switch k {
	case HTTPRoute:
		return schema.GroupVersionResource{Group: gatewayv1.GroupName, Version: "v1", Resource: "httproutes"}
	case TLSRoute:
		return schema.GroupVersionResource{Group: gatewayv1.GroupName, Version: "v1", Resource: "tlsroutes"}
	}
	return networkingv1.SchemeGroupVersion.WithResource("ingresses")
}

// Object is a pointer to an Ingress, an HTTPRoute or a TLSRoute.
type Object interface {
	metav1.Object
	runtime.Object
}

// New returns an empty object of the kind, to decode into.
func (k Kind) New() Object {
	switch k {
	case HTTPRoute:
		return &gatewayv1.HTTPRoute{}
	case TLSRoute:
		return &gatewayv1.TLSRoute{}
	}
	return &networkingv1.Ingress{}
}

// Target is a port of a Service in the route's namespace. Only an Ingress can name its port.
type Target struct {
	Service  string
	PortName string
	Port     int32
}

func (t Target) String() string {
	if t.PortName != "" {
		return t.Service + ":" + t.PortName
	}
	return t.Service + ":" + strconv.Itoa(int(t.Port))
}

// Backend is one place where a route names a Service.
type Backend struct {
	// Pointer is the JSON pointer of the field that holds the name and the port.
	Pointer string
	Target

	// pinned says that the syncer would keep a rewritten copy beside the one that it writes.
	pinned bool
}

// Route is what planning needs of a host route that a vCluster has synced.
type Route struct {
	kubename.Ref
	Kind     Kind
	Origin   vcluster.Origin
	Backends []Backend
	// Record is the value of Annotation. Anyone may have written it.
	Record string

	// room is the length of the longest Record that fits beside the other annotations.
	room int
	// ruleNames are the endings, after the last dot, of the keys of an Ingress's annotations, in order. Some
	// controllers take such an annotation as a rule for the backend of that name.
	ruleNames []string
}

func (r *Route) hasRuleFor(backend string) bool {
	_, found := slices.BinarySearch(r.ruleNames, backend)
	return found
}

// Size counts the route's backends, and what else takes as much memory as one.
func (r *Route) Size() int {
	const recordBytes = 200
	return len(r.Backends) + len(r.ruleNames) + len(r.Record)/recordBytes
}

// TooLarge reports whether the route has more than MaxBackends.
func (r *Route) TooLarge() bool { return len(r.Backends) > MaxBackends }

// Read returns nil for an object that is no vCluster's route.
func Read(object Object) *Route {
	origin, ok := vcluster.RouteOrigin(kubename.Of(object), object.GetLabels(), object.GetAnnotations())
	if !ok {
		return nil
	}
	r := read(object)
	r.Origin = origin
	return r
}

// Backends lists the backends of any route. It leaves out those that are not Services of the
// route's own namespace: on the host, vCluster writes none such for a twin.
func Backends(object Object) []Backend { return read(object).Backends }

func read(object Object) *Route {
	annotations := object.GetAnnotations()
	r := &Route{Ref: kubename.Of(object), Record: annotations[Annotation]}
	r.room = apivalidation.TotalAnnotationSizeLimitB - len(Annotation)
	for key, value := range annotations {
		if key != Annotation {
			r.room -= len(key) + len(value)
		}
	}
	switch o := object.(type) {
	case *networkingv1.Ingress:
		r.Kind = Ingress
		r.readIngress(&o.Spec)
		r.readRuleNames(annotations)
	case *gatewayv1.HTTPRoute:
		r.Kind = HTTPRoute
		r.readHTTPRules(o.Spec.Rules, vcluster.KeepsHostMirrors(annotations))
	case *gatewayv1.TLSRoute:
		r.Kind = TLSRoute
		for i, rule := range o.Spec.Rules {
			for j, ref := range rule.BackendRefs {
				r.addRef(fmt.Sprintf("/spec/rules/%d/backendRefs/%d", i, j), ref.BackendObjectReference, false)
			}
		}
	}
	return r
}

func (r *Route) targets() []Target {
	targets := make([]Target, len(r.Backends))
	for i, backend := range r.Backends {
		targets[i] = backend.Target
	}
	return targets
}

func (r *Route) readIngress(spec *networkingv1.IngressSpec) {
	add := func(pointer string, backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			port := backend.Service.Port
			target := Target{Service: backend.Service.Name, PortName: port.Name, Port: port.Number}
			r.Backends = append(r.Backends, Backend{Pointer: pointer + "/service", Target: target})
		}
	}
	add("/spec/defaultBackend", spec.DefaultBackend)
	for i, rule := range spec.Rules {
		if rule.HTTP == nil {
			continue
		}
		for j, path := range rule.HTTP.Paths {
			add(fmt.Sprintf("/spec/rules/%d/http/paths/%d/backend", i, j), &path.Backend)
		}
	}
}

func (r *Route) readRuleNames(annotations map[string]string) {
	for key := range annotations {
		if dot := strings.LastIndexByte(key, '.'); dot > strings.LastIndexByte(key, '/') {
			r.ruleNames = append(r.ruleNames, key[dot+1:])
		}
	}
	slices.Sort(r.ruleNames)
}

func (r *Route) readHTTPRules(rules []gatewayv1.HTTPRouteRule, pinMirrors bool) {
	addFilters := func(parent string, filters []gatewayv1.HTTPRouteFilter, pinMirrors bool) {
		for i, filter := range filters {
			if filter.RequestMirror != nil {
				r.addRef(fmt.Sprintf("%s/filters/%d/requestMirror/backendRef", parent, i), filter.RequestMirror.BackendRef, pinMirrors)
			}
			if filter.ExternalAuth != nil {
				r.addRef(fmt.Sprintf("%s/filters/%d/externalAuth/backendRef", parent, i), filter.ExternalAuth.BackendRef, false)
			}
		}
	}
	for i, rule := range rules {
		for j, ref := range rule.BackendRefs {
			pointer := fmt.Sprintf("/spec/rules/%d/backendRefs/%d", i, j)
			r.addRef(pointer, ref.BackendObjectReference, false)
			addFilters(pointer, ref.Filters, false)
		}
		addFilters(fmt.Sprintf("/spec/rules/%d", i), rule.Filters, pinMirrors)
	}
}

func (r *Route) addRef(pointer string, ref gatewayv1.BackendObjectReference, pinned bool) {
	isService := ptr.Deref(ref.Group, "") == "" && ptr.Deref(ref.Kind, "Service") == "Service"
	if isService && (ref.Namespace == nil || string(*ref.Namespace) == r.Namespace) {
		target := Target{Service: string(ref.Name), Port: ptr.Deref(ref.Port, 0)}
		r.Backends = append(r.Backends, Backend{Pointer: pointer, Target: target, pinned: pinned})
	}
}
