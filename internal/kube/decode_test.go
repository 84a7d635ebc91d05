package kube

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

func serviceList(count, annotationSize int) *corev1.ServiceList {
	list := &corev1.ServiceList{ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "more", RemainingItemCount: new(int64(9))}}
	for i := range count {
		list.Items = append(list.Items, corev1.Service{
			ObjectMeta: metav1.ObjectMeta{
				Name: fmt.Sprint("s-", i), Annotations: map[string]string{"note": strings.Repeat(fmt.Sprint(i%10), annotationSize)},
			},
			Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
		})
	}
	return list
}

// encodings writes an object as Kubernetes' own serializers do.
func encodings(t testing.TB, object runtime.Object) map[string][]byte {
	t.Helper()
	all := map[string][]byte{}
	for _, mediaType := range []string{runtime.ContentTypeProtobuf, runtime.ContentTypeJSON} {
		info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
		encoded, err := runtime.Encode(scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion), object)
		if err != nil {
			t.Fatal(err)
		}
		all[mediaType] = encoded
	}
	return all
}

func decodeServices(encoded []byte) (list corev1.ServiceList, err error) {
	list.ListMeta, err = decodeList(bytes.NewReader(encoded), new(Watch[*corev1.Service]).newItem, func(s *corev1.Service) {
		list.Items = append(list.Items, *s)
	})
	return list, err
}

func TestAListIsDecodedWholeOrRefused(t *testing.T) {
	for _, want := range []*corev1.ServiceList{serviceList(0, 0), serviceList(3, 200)} {
		for mediaType, encoded := range encodings(t, want) {
			for length := range len(encoded) + 1 {
				got, err := decodeServices(encoded[:length])
				if err != nil && length < len(encoded) {
					continue
				}
				if diff := cmp.Diff(want, &got, cmpopts.EquateEmpty()); err != nil || diff != "" {
					t.Fatalf("%s, cut to %d of %d bytes: %v (-want +got):\n%s", mediaType, length, len(encoded), err, diff)
				}
			}
		}
	}
}

func TestWhatIsNoListIsNoEmptyList(t *testing.T) {
	replies := encodings(t, &metav1.Status{Message: "no"})
	replies["a web page"], replies["null"] = []byte("<html>"), []byte("null")
	for name, reply := range replies {
		if got, err := decodeServices(reply); err == nil {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAnItemIsPassedOnBeforeTheRestIsRead(t *testing.T) {
	const count, size = 20, 25_000
	for mediaType, encoded := range encodings(t, serviceList(count, size)) {
		body, passed := bytes.NewReader(encoded), 0
		_, err := decodeList(body, new(Watch[*corev1.Service]).newItem, func(*corev1.Service) {
			passed++
			if read := len(encoded) - body.Len(); read > (passed+3)*size {
				t.Errorf("%s: %d bytes were read for %d items", mediaType, read, passed)
			}
		})
		if err != nil || passed != count {
			t.Errorf("%s: got %d items (%v), want %d", mediaType, passed, err, count)
		}
	}
}

func FuzzDecodeList(f *testing.F) {
	for _, encoded := range encodings(f, serviceList(2, 10)) {
		f.Add(encoded)
	}
	f.Add([]byte(protobufMagic + "\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, reply []byte) {
		if list, err := decodeServices(reply); err == nil && list.ResourceVersion == "" {
			t.Error("a list with no version was taken")
		}
	})
}
