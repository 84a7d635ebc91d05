package watch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
)

const (
	// Where the API server cannot stream a list, a page bounds the whole objects held at once. But
	// for each page it counts all that remain, so a long list gets larger pages, not more of them.
	minPageSize, maxPageSize, pagesPerList = 200, 2000, 50
	// streamStall is how long a streamed list may go without progress before pages are tried.
	streamStall = 10 * time.Second
	pageTimeout = time.Minute
)

// source is one kind of object in one namespace, or in all.
type source struct {
	client    *rest.RESTClient
	resource  schema.GroupVersionResource
	namespace string
	example   runtime.Object
	sweep     func(index.Relist)
	scope     Scope
	index     *index.Index
}

func newSources(config *rest.Config, httpClient *http.Client, scope Scope, c *index.Index) ([]*source, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), discoveryv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	kinds := []source{
		{resource: corev1.SchemeGroupVersion.WithResource("services"), example: &corev1.Service{}, sweep: index.Relist.SweepServices},
		{resource: discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), example: &discoveryv1.EndpointSlice{}, sweep: index.Relist.SweepSlices},
	}
	// Listed namespaces are taken to exist, so that Roles in them are all that is needed.
	namespaces := scope.Namespaces
	for _, name := range namespaces {
		c.PutNamespace(name)
	}
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
		kinds = append(kinds, source{resource: corev1.SchemeGroupVersion.WithResource("namespaces"), example: &corev1.Namespace{}, sweep: index.Relist.SweepNamespaces})
	}

	var sources []*source
	for _, kind := range kinds {
		config := rest.CopyConfig(config)
		config.GroupVersion, config.APIPath = ptr.To(kind.resource.GroupVersion()), "/apis"
		if kind.resource.Group == "" {
			config.APIPath = "/api"
		}
		config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		config.ContentType = runtime.ContentTypeProtobuf
		config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
		config.QPS = -1 // requests are made one at a time, and retries back off
		config.WarningHandler = rest.NoWarnings{}
		client, err := rest.RESTClientForConfigAndClient(config, httpClient)
		if err != nil {
			return nil, err
		}
		for _, namespace := range namespaces {
			s := kind
			s.client, s.namespace, s.scope, s.index = client, namespace, scope, c
			sources = append(sources, &s)
		}
	}
	return sources, nil
}

func (s *source) String() string {
	if s.namespace == "" {
		return s.resource.GroupResource().String() + " cluster-wide"
	}
	return s.resource.GroupResource().String() + " in namespace " + s.namespace
}

func (s *source) request(options metav1.ListOptions) *rest.Request {
	return s.client.Get().NamespaceIfScoped(s.namespace, s.namespace != "").Resource(s.resource.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// relist makes the index agree with the API server, and returns the version that it reached.
// Objects go into the index as they arrive, so no copy of the cluster is ever held.
func (s *source) relist(ctx context.Context) (string, error) {
	version, err := s.stream(ctx)
	// Streaming is off in Kubernetes 1.33, before 1.32 and on an old etcd, and a proxy may break it off.
	if err != nil && ctx.Err() == nil {
		return s.page(ctx)
	}
	return version, err
}

func (s *source) stream(ctx context.Context) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stall := time.AfterFunc(streamStall, cancel)
	defer stall.Stop()

	events, err := s.request(metav1.ListOptions{
		Watch: true, SendInitialEvents: ptr.To(true), AllowWatchBookmarks: true,
		ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}).Watch(ctx)
	if err != nil {
		return "", err
	}
	defer events.Stop()
	listing := s.beginListing()
	for event := range events.ResultChan() {
		if event.Type == apiwatch.Added {
			stall.Reset(streamStall)
			listing.add(event.Object)
			continue
		}
		mark, ok := event.Object.(metav1.Object)
		if !ok || event.Type != apiwatch.Bookmark || mark.GetAnnotations()[metav1.InitialEventsAnnotationKey] != "true" {
			break // an error, or a server that has gone on to changes and may never mark the end
		}
		listing.finish()
		return mark.GetResourceVersion(), nil
	}
	return "", errors.New("the list broke off")
}

func (s *source) page(ctx context.Context) (string, error) {
	listing := s.beginListing()
	for next := (metav1.ListOptions{Limit: minPageSize}); ; {
		page, err := s.request(next).Timeout(pageTimeout).Do(ctx).Get()
		if err != nil {
			return "", err
		}
		list, ok := page.(metav1.ListInterface)
		if !ok {
			return "", fmt.Errorf("the API server sent a %T, not a list", page)
		}
		if err := meta.EachListItem(page, func(item runtime.Object) error {
			listing.add(item)
			return nil
		}); err != nil {
			return "", err
		}
		next.Limit = min(max(next.Limit, ptr.Deref(list.GetRemainingItemCount(), 0)/pagesPerList), maxPageSize)
		if next.Continue = list.GetContinue(); next.Continue == "" {
			listing.finish()
			return list.GetResourceVersion(), nil
		}
	}
}
