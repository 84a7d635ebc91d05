package routes

import (
	"errors"
	"reflect"

	patcher "github.com/evanphx/json-patch/v5"
	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// avoidConflict lets a write that is based on an old version succeed, if after the rewrite it changes
// nothing. The syncer sees our backends as a difference, so it writes the route after every change on
// the host, in a race with the ingress controller's writes of the status. Without this, the tenant
// would get a warning Event for each race that the syncer lost.
func avoidConflict(request *admissionv1.AdmissionRequest, rewrite []jsonpatch.Operation) []jsonpatch.Operation {
	rewritten, err := apply(rewrite, request.Object.Raw)
	if err != nil {
		return nil
	}
	var next, stored unstructured.Unstructured
	if err := errors.Join(next.UnmarshalJSON(rewritten), stored.UnmarshalJSON(request.OldObject.Raw)); err != nil {
		return nil
	}
	operations := []jsonpatch.Operation{
		jsonpatch.NewOperation("add", "/metadata/resourceVersion", stored.GetResourceVersion()),
		jsonpatch.NewOperation("add", "/metadata/managedFields", stored.GetManagedFields()),
	}
	for _, object := range []*unstructured.Unstructured{&next, &stored} {
		// The API server takes neither the status nor the generation from such a write.
		delete(object.Object, "status")
		object.SetGeneration(0)
		object.SetResourceVersion("")
		object.SetManagedFields(nil)
	}
	if !reflect.DeepEqual(next, stored) {
		return nil
	}
	return operations
}

func apply(operations []jsonpatch.Operation, document []byte) ([]byte, error) {
	text, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	decoded, err := patcher.DecodePatch(text)
	if err != nil {
		return nil, err
	}
	return decoded.Apply(document)
}
