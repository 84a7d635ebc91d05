package snapshot

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/vclusterdns/vclusterdns/internal/routes/plan"
)

func routeKinds(client dynamic.Interface, whole bool) map[plan.Kind]*Kind[*unstructured.Unstructured] {
	kinds := map[plan.Kind]*Kind[*unstructured.Unstructured]{}
	for _, kind := range plan.Kinds() {
		kinds[kind] = newKind[*unstructured.Unstructured](kind.Resource().GroupResource().String(), whole,
			func(namespace string) dynamic.ResourceInterface {
				return client.Resource(kind.Resource()).Namespace(namespace)
			})
	}
	return kinds
}

// Routes returns those of a kind in a namespace, or in all if it is empty.
func (c *Cluster) Routes(ctx context.Context, kind plan.Kind, namespace string) ([]plan.Object, error) {
	list, err := c.routes[kind].List(ctx, namespace, "")
	var routes []plan.Object
	for _, item := range list {
		route := kind.New()
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, route); err != nil {
			return nil, fmt.Errorf("cannot read the %s %s/%s: %w", kind, item.GetNamespace(), item.GetName(), err)
		}
		routes = append(routes, route)
	}
	return routes, err
}
