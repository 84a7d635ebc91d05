package routes

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/routelab"
)

func TestTheChartRendersTheSameEachTime(t *testing.T) {
	const more = "--set=networkPolicy.enabled=true,routes.virtualDomains={a.example}"
	first, firstErr := helm(t.Context(), env.Host, "template", more)
	second, err := helm(t.Context(), env.Host, "template", more)
	lab.Check(t, errors.Join(firstErr, err))
	if first != second || !strings.Contains(first, "--virtual-domain=a.example") {
		t.Errorf("first:\n%s\nsecond:\n%s", first, second)
	}
	if output, err := helm(t.Context(), env.Host, "template", "--set=routes.image="); err == nil || !strings.Contains(output, "routes.image is required") {
		t.Errorf("with no image, got %s", output)
	}
}

func TestAnUpgradeKeepsTheCertificate(t *testing.T) {
	w := start(t)
	lab.Check(t, w.Stop())
	// Helm would not take back the Service and the timeout that Serve has changed.
	_, err := env.Host.Kubectl(t.Context(), "patch", "mutatingwebhookconfiguration", routelab.Name, "--type=json",
		`--patch=[{"op": "add", "path": "/webhooks/0/timeoutSeconds", "value": 2}]`)
	lab.Check(t, err)
	lab.Check(t, env.Host.Client.CoreV1().Services(routelab.Namespace).Delete(t.Context(), routelab.Name, metav1.DeleteOptions{}))
	before, roots := secretData(t)["tls.crt"], trusted(t, env.Host).RootCAs
	_, err = helm(t.Context(), env.Host, "upgrade", "--set=routes.replicas=3")
	lab.Check(t, err)
	if string(secretData(t)["tls.crt"]) != string(before) || !trusted(t, env.Host).RootCAs.Equal(roots) {
		t.Error("the upgrade changed the certificate or the CA")
	}
}

func TestWhatItsAccountMayNotDo(t *testing.T) {
	for _, request := range []authorizationv1.ResourceAttributes{
		{Verb: "list", Resource: "secrets", Namespace: routelab.Namespace},
		{Verb: "create", Resource: "secrets", Namespace: routelab.Namespace},
		{Verb: "watch", Resource: "secrets", Namespace: "team-a", Name: routelab.Name},
		{Verb: "patch", Resource: "services", Namespace: "team-a"},
		{Verb: "create", Group: "networking.k8s.io", Resource: "ingresses", Namespace: "team-a"},
		{Verb: "delete", Group: "networking.k8s.io", Resource: "ingresses", Namespace: "team-a"},
		{Verb: "update", Group: "admissionregistration.k8s.io", Resource: "mutatingwebhookconfigurations", Name: "another"},
	} {
		review, err := env.Host.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: account.User, ResourceAttributes: &request},
		}, metav1.CreateOptions{})
		if lab.Check(t, err); review.Status.Allowed {
			t.Errorf("it may %s %s", request.Verb, request.Resource)
		}
	}
}

func TestTheGuidesExamplesWork(t *testing.T) {
	guide, err := os.ReadFile("../../docs/guides/ingress-to-an-alias.md")
	lab.Check(t, err)
	start(t)
	front := tenantIn(t, dev, "front", routelab.Ingresses)
	lab.Check(t, dev.EnsureNamespace(t.Context(), "shop"))
	(&tenant{t: t, v: dev, namespace: "shop"}).services("web")
	for _, example := range regexp.MustCompile("(?ms)^```yaml\n(.*?)^```$").FindAllStringSubmatch(string(guide), -1) {
		if strings.HasPrefix(example[1], "# chart-values.yaml") {
			_, err = helm(t.Context(), env.Host, "template", "--set=resolver.image=registry.example.com/coredns:v1", "-f", lab.TempFile(t, example[1]))
		} else {
			err = dev.Apply(t.Context(), example[1])
		}
		lab.Check(t, err)
	}
	front.wantRecord("shop", true)
	backend, err := env.Host.Kubectl(t.Context(), "-n", "team-a", "get", "ingress", "shop-x-front-x-dev", "-o", "jsonpath={..service.name}")
	if lab.Check(t, err); !strings.Contains(string(guide), "This prints `"+backend+"`") {
		t.Errorf("the guide does not say that it prints %s", backend)
	}
}
