package routes

import (
	"reflect"

	patcher "github.com/evanphx/json-patch/v5"
	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// avoidConflict moves a write of an old version onto the stored one, if with the rewrite it changes
// nothing. Only because of us does the syncer write after every change on the host, in a race with
// the route's controller, and it would tell the tenant of each one that it lost.
func avoidConflict(request *admissionv1.AdmissionRequest, rewrite []jsonpatch.Operation) []jsonpatch.Operation {
	var next, stored unstructured.Unstructured
	raw, err := apply(rewrite, request.Object.Raw)
	if err != nil || next.UnmarshalJSON(raw) != nil || stored.UnmarshalJSON(request.OldObject.Raw) != nil {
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
