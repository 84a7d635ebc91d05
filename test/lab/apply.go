package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
)

// Apply applies YAML or JSON documents in order, as the admin, by server-side apply with the field
// manager "lab". An object that names no namespace goes to "default".
func (c *Cluster) Apply(ctx context.Context, manifests string) error {
	objects, err := decodeManifests(manifests)
	if err != nil {
		return err
	}
	return c.applyObjects(ctx, objects)
}

func decodeManifests(manifests string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifests), 4096)
	for {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("manifest %d: %w", len(objects)+1, err)
		}
		if len(object.Object) > 0 {
			objects = append(objects, object)
		}
	}
}

func (c *Cluster) applyObjects(ctx context.Context, objects []*unstructured.Unstructured) error {
	client, err := dynamic.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	for _, object := range objects {
		kind := object.GroupVersionKind()
		mapping, err := c.mapping(kind)
		if err != nil {
			return err
		}
		namespace := ""
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			namespace = cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
		}
		_, err = client.Resource(mapping.Resource).Namespace(namespace).
			Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "lab", Force: true})
		if err != nil {
			return fmt.Errorf("apply %s %s/%s to %s: %w", kind.Kind, namespace, object.GetName(), c.Name, err)
		}
	}
	return nil
}

// mapping asks the API server only about a kind that is new, since discovery costs more than a write.
func (c *Cluster) mapping(kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	if known, ok := c.mappings.Load(kind); ok {
		return known.(*meta.RESTMapping), nil
	}
	resources, err := c.Client.Discovery().ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if err != nil {
		return nil, fmt.Errorf("find the kind %s: %w", kind, err)
	}
	for _, resource := range resources.APIResources {
		if resource.Kind != kind.Kind || strings.Contains(resource.Name, "/") {
			continue
		}
		mapping := &meta.RESTMapping{Resource: kind.GroupVersion().WithResource(resource.Name), Scope: meta.RESTScopeRoot}
		if resource.Namespaced {
			mapping.Scope = meta.RESTScopeNamespace
		}
		c.mappings.Store(kind, mapping)
		return mapping, nil
	}
	return nil, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
}
