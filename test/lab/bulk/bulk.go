// Package bulk writes objects straight into a lab cluster's etcd, as its API server would store
// them. That is many times faster than the API, and works while the API server is down. Nothing
// validates or defaults the objects.
package bulk

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"path"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// A transaction stays within etcd's default limits.
const (
	maxOperations = 120
	maxBytes      = 1 << 20
)

// Object is a Namespace, a Service, an EndpointSlice or an Ingress.
type Object interface {
	metav1.Object
	runtime.Object
}

// Store is one cluster's part of etcd.
type Store struct {
	client  *clientv3.Client
	prefix  string
	encoder runtime.Encoder
}

// Open connects to the cluster's etcd.
func Open(cluster *lab.Cluster) (*Store, error) {
	url, prefix := cluster.Storage()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{url}})
	if err != nil {
		return nil, err
	}
	versions := schema.GroupVersions{corev1.SchemeGroupVersion, discoveryv1.SchemeGroupVersion, networkingv1.SchemeGroupVersion}
	encoder := scheme.Codecs.WithoutConversion().EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), versions)
	return &Store{client: client, prefix: prefix, encoder: encoder}, nil
}

// Close ends the connection.
func (s *Store) Close() { _ = s.client.Close() }

// Version returns etcd's version.
func (s *Store) Version(ctx context.Context) (string, error) {
	status, err := s.client.Status(ctx, s.client.Endpoints()[0])
	if err != nil {
		return "", err
	}
	return status.Version, nil
}

// Load writes many objects to a revision, which an API server never does: stop it first.
func (s *Store) Load(ctx context.Context, objects iter.Seq[Object]) error {
	var batch []clientv3.Op
	size := 0
	for object := range objects {
		puts, err := s.puts(object)
		if err != nil {
			return err
		}
		batch = append(batch, puts...)
		if size += len(puts[len(puts)-1].ValueBytes()); len(batch) >= maxOperations || size >= maxBytes {
			if err := s.commit(ctx, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	return s.commit(ctx, batch)
}

// Put writes one object. Watchers see what they would see of a write through the API.
func (s *Store) Put(ctx context.Context, object Object) error {
	puts, err := s.puts(object)
	if err != nil {
		return err
	}
	return s.commit(ctx, puts)
}

// Delete removes an object, which must be there.
func (s *Store) Delete(ctx context.Context, object Object) error {
	key, err := s.key(object)
	if err != nil {
		return err
	}
	reply, err := s.client.Delete(ctx, key)
	if err == nil && reply.Deleted == 0 {
		return errors.New("etcd has no key " + key)
	}
	return err
}

func (s *Store) commit(ctx context.Context, operations []clientv3.Op) error {
	_, err := s.client.Txn(ctx).Then(operations...).Commit()
	return err
}

func (s *Store) puts(object Object) ([]clientv3.Op, error) {
	var puts []clientv3.Op
	for _, o := range append(allocations(object), object) {
		key, err := s.key(o)
		if err != nil {
			return nil, err
		}
		if o.GetUID() == "" {
			o.SetUID(uuid.NewUUID())
			o.SetCreationTimestamp(metav1.Now())
		}
		value, err := runtime.Encode(s.encoder, o)
		if err != nil {
			return nil, err
		}
		puts = append(puts, clientv3.OpPut(key, string(value)))
	}
	return puts, nil
}

// allocations returns the records of a Service's addresses. An API server that finds them missing
// makes them one by one, and is not ready until it has.
func allocations(object Object) []Object {
	service, ok := object.(*corev1.Service)
	if !ok || service.Spec.ClusterIP == corev1.ClusterIPNone {
		return nil
	}
	var records []Object
	for i, addr := range service.Spec.ClusterIPs {
		records = append(records, &networkingv1.IPAddress{
			ObjectMeta: metav1.ObjectMeta{Name: addr, Labels: map[string]string{
				networkingv1.LabelIPAddressFamily: string(service.Spec.IPFamilies[i]),
				networkingv1.LabelManagedBy:       "ipallocator.k8s.io",
			}},
			Spec: networkingv1.IPAddressSpec{
				ParentRef: &networkingv1.ParentReference{Resource: "services", Namespace: service.Namespace, Name: service.Name},
			},
		})
	}
	return records
}

func (s *Store) key(object Object) (string, error) {
	var resource string
	switch object.(type) {
	case *corev1.Namespace:
		resource = "namespaces"
	case *corev1.Service:
		resource = "services/specs"
	case *discoveryv1.EndpointSlice:
		resource = "endpointslices"
	case *networkingv1.Ingress:
		resource = "ingress"
	case *networkingv1.IPAddress:
		resource = "ipaddresses"
	default:
		return "", fmt.Errorf("cannot store a %T", object)
	}
	return path.Join(s.prefix, resource, object.GetNamespace(), object.GetName()), nil
}
