package install

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const partsWithoutImages = `
resolver: {enabled: true}
endpointSync: {enabled: true, vcluster: team-a/dev, fromHost: []}
routes: {enabled: true}`

func TestEveryPartGetsItsImageAndPullSecrets(t *testing.T) {
	t.Parallel()
	var chart struct{ AppVersion string }
	lab.Check(t, yaml.Unmarshal([]byte(readFile(t, root, "chart", "Chart.yaml")), &chart))
	for _, tc := range []struct {
		name, values string
		// want has the image and the pull secrets of the resolver, endpoint-sync and route-webhook.
		want []string
	}{
		{
			"the tag is the chart's appVersion",
			"images: {repository: r.example/dns}",
			[]string{
				"r.example/dns/coredns:" + chart.AppVersion,
				"r.example/dns/endpoint-sync:" + chart.AppVersion,
				"r.example/dns/route-webhook:" + chart.AppVersion,
			},
		},
		{
			"a part's own values win",
			`
images: {repository: "r.example:5000", tag: "1.10", pullSecrets: [{name: a}, {name: b}]}
resolver: {image: other.example/dns:v9}
routes: {imagePullSecrets: [{name: own}]}`,
			[]string{"other.example/dns:v9 a b", "r.example:5000/endpoint-sync:1.10 a b", "r.example:5000/route-webhook:1.10 own"},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			objects := hostRelease.render(t, partsWithoutImages, tc.values)
			var got []string
			for _, name := range []string{"vclusterdns/vclusterdns-resolver", "team-a/dev-endpoint-sync", "vclusterdns/vclusterdns-route-webhook"} {
				var deployment appsv1.Deployment
				lab.Check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(objects["Deployment "+name].Object, &deployment))
				pod := deployment.Spec.Template.Spec
				line := pod.Containers[0].Image
				for _, secret := range pod.ImagePullSecrets {
					line += " " + secret.Name
				}
				got = append(got, line)
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestBadImagesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ name, values, want string }{
		{"a tag alone", "{images: {tag: v1}, resolver: {image: a}, routes: {image: b}}", "images.repository or endpointSync.image is required"},
		{"a tag in the repository", "images: {repository: 'r.example/dns:v1'}", "repository"},
		{"a slash at the end", "images: {repository: r.example/dns/}", "repository"},
		{"a tag that YAML reads as a number", "images: {repository: r.example, tag: 1.10}", "tag"},
		{"a pull secret as a bare name", "images: {repository: r.example, pullSecrets: [registry]}", "pullSecrets"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, err := hostRelease.helm(t, "template", []string{partsWithoutImages, tc.values})
			wantError(t, err, tc.want)
		})
	}
}
