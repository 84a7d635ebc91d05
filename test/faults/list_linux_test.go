package faults

import (
	"net/http"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	restwatch "k8s.io/client-go/rest/watch"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/bulk"
)

// BenchmarkLargeAnnotations starts CoreDNS, capped as in vCluster's pod, on Services with 250 KB of
// annotations each. The lab's etcd runs out of memory with 4,000, so a stand-in lists those.
func BenchmarkLargeAnnotations(b *testing.B) {
	account, err := api.CoreDNSAccount(b.Context())
	lab.Check(b, err)
	stored, many := annotated(400, 250_000), annotated(4000, 250_000)
	for _, alias := range stored {
		lab.Check(b, store.Put(b.Context(), alias))
		defer func() { lab.Check(b, store.Delete(b.Context(), alias)) }()
	}
	for _, test := range []struct {
		name, kubeconfig string
		count            int
	}{
		{"400/streamed", account.Kubeconfig, len(stored)},
		{"400/paged", throughProxy(b, account, refuseStreaming), len(stored)},
		{"4000/streamed", throughProxy(b, account, listServices(many)), len(many)},
		{"4000/paged", throughProxy(b, account, refuseStreaming, listServices(many)), len(many)},
	} {
		b.Run(test.name, func(b *testing.B) {
			var peak float64
			for b.Loop() {
				peak = max(peak, peakMemoryOfAStart(b, test.kubeconfig, test.count))
			}
			b.ReportMetric(peak, "peak-MiB")
		})
	}
}

func peakMemoryOfAStart(b *testing.B, kubeconfig string, services int) float64 {
	s, err := lab.StartCoreDNS(b.Context(), lab.CoreDNSOptions{
		Corefile: corefile(host, patient), Kubeconfig: kubeconfig, Upstream: lab.Upstream(b), MemoryLimit: 170 << 20,
	})
	lab.Check(b, err)
	defer func() { lab.Check(b, s.Stop()) }()
	lab.Check(b, s.WaitReady(b.Context()))
	metrics, err := s.Metrics(b.Context())
	lab.Check(b, err)
	if indexed, _ := metrics.Value(ourMetrics+"index_objects", "kind=services"); int(indexed) < services {
		b.Errorf("it has %g Services, want at least %d", indexed, services)
	}
	return peakMiB(b, s.PID())
}

// listServices stands in for the API server's Services, in protobuf. It drops errors of writing,
// which show as a server that does not get ready.
func listServices(services []bulk.Object) interceptor {
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	encoder := scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion)
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/api/v1/services" {
			return false
		}
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		if r.FormValue("watch") == "" {
			from, _ := strconv.Atoi(r.FormValue("continue"))
			limit, _ := strconv.Atoi(r.FormValue("limit"))
			page := &corev1.ServiceList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}}
			for _, service := range services[from:min(from+limit, len(services))] {
				page.Items = append(page.Items, *service.(*corev1.Service))
			}
			if from+limit < len(services) {
				page.Continue = strconv.Itoa(from + limit)
			}
			_ = encoder.Encode(page, w)
			return true
		}
		if r.URL.Query().Has("sendInitialEvents") {
			events := restwatch.NewEncoder(streaming.NewEncoder(info.StreamSerializer.NewFrameWriter(w), info.StreamSerializer), encoder)
			for _, service := range services {
				_ = events.Encode(&watch.Event{Type: watch.Added, Object: service})
			}
			_ = events.Encode(&watch.Event{Type: watch.Bookmark, Object: &corev1.Service{ObjectMeta: metav1.ObjectMeta{
				ResourceVersion: "1", Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
			}}})
		}
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return true
	}
}
