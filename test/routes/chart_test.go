package routes

import (
	"errors"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vclusterdns/vclusterdns/test/lab"
	"github.com/vclusterdns/vclusterdns/test/lab/routelab"
)

func TestTheChartRendersTheSameEachTime(t *testing.T) {
	t.Parallel()
	const more = "--set=networkPolicy.enabled=true,routes.virtualDomains={a.example}"
	first, firstErr := helm(t.Context(), env.Host, "template", more)
	second, err := helm(t.Context(), env.Host, "template", more)
	lab.Check(t, errors.Join(firstErr, err))
	if first != second || !strings.Contains(first, "--virtual-domain=a.example") {
		t.Errorf("first:\n%s\nsecond:\n%s", first, second)
	}
	output, err := helm(t.Context(), env.Host, "template", "--set=routes.image=")
	if err == nil || !strings.Contains(output, "routes.image is required") {
		t.Errorf("with no image, got %s", output)
	}
}

func TestWhatEachValueRenders(t *testing.T) {
	t.Parallel()
	const selector = `namespaceSelector: {matchLabels: {team: a}, matchExpressions: [
		{key: b, operator: In, values: [c, d]}, {key: e, operator: NotIn, values: [f]},
		{key: g, operator: Exists}, {key: h, operator: DoesNotExist}]}`
	for _, test := range []struct {
		values     string
		has, lacks []string
	}{
		{
			"",
			[]string{"ingresses", "httproutes", "tlsroutes", "containerPort: 9443", "containerPort: 8080", "maxSurge: 1"},
			[]string{"namespaceSelector", "- namespaces", "--kinds", "--cross-namespace", "listen=", "hostNetwork"},
		},
		{selector, []string{`"--namespace-selector=team=a,b in (c,d),e notin (f),g,!h"`, "  namespaceSelector:", "- namespaces"}, nil},
		{"kinds: [TLSRoute], crossNamespace: true", []string{"--kinds=TLSRoute", "--cross-namespace=true"}, []string{"ingresses", "httpr"}},
		{
			"port: 10250, metricsPort: 10260, hostNetwork: true",
			[]string{"--webhook-listen=:10250", "--listen=:10260", "hostNetwork: true", "maxSurge: 0"}, []string{"9443", "8080"},
		},
		{"port: 8080", []string{"routes.port and routes.metricsPort are both 8080"}, []string{"kind: Deployment"}},
		{"kinds: [GRPCRoute]", []string{"kinds", "TLSRoute"}, []string{"kind: Deployment"}},
		{"namespaceSelector: {matchExpressions: [{key: a, operator: In}]}", []string{`key "a": In and NotIn need values`}, nil},
	} {
		values := strings.ReplaceAll("{networkPolicy: {enabled: true}, routes: {"+test.values+"}}", "\t", " ")
		output, _ := helm(t.Context(), env.Host, "template", "-f", lab.TempFile(t, values))
		for _, text := range slices.Concat(test.has, test.lacks) {
			if has := strings.Contains(output, text); has != slices.Contains(test.has, text) {
				t.Errorf("with %s, the output has %q: %t\n%s", test.values, text, has, output)
			}
		}
	}
}

func TestLongAnUpgradeKeepsTheCertificate(t *testing.T) {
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
		{Verb: "get", Group: "networking.k8s.io", Resource: "ingresses", Namespace: "team-a"},
		{Verb: "patch", Resource: "services", Namespace: "team-a"},
		{Verb: "create", Group: "networking.k8s.io", Resource: "ingresses", Namespace: "team-a"},
		{Verb: "delete", Group: "networking.k8s.io", Resource: "ingresses", Namespace: "team-a"},
		{Verb: "update", Group: "admissionregistration.k8s.io", Resource: "mutatingwebhookconfigurations", Name: "another"},
	} {
		review, err := env.Host.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: account.User, ResourceAttributes: &request},
		}, metav1.CreateOptions{})
		lab.Check(t, err)
		if review.Status.Allowed {
			t.Errorf("it may %s %s", request.Verb, request.Resource)
		}
	}
}

func TestTheGuidesExamplesWork(t *testing.T) {
	share(t)
	const page = "guides/ingress-to-an-alias.md"
	front := tenantIn(t, dev, "front", routelab.Ingresses)
	lab.Check(t, dev.EnsureNamespace(t.Context(), "shop"))
	shop := &tenant{t: t, v: dev, namespace: "shop"}
	shop.services("web")
	shop.grant("web", "front")
	lab.Check(t, dev.Apply(t.Context(), lab.ReadPage(t, page).Example("# front.yaml")))
	front.wantRecord("shop", true)
	backend, err := env.Host.Kubectl(t.Context(), "-n", "team-a", "get", "ingress", "shop-x-front-x-dev", "-o", "jsonpath={..service.name}")
	lab.Check(t, err)
	if !strings.Contains(lab.ReadPage(t, page).Text, "'\n"+backend+"\n") {
		t.Errorf("the guide does not show that it prints %s", backend)
	}
}
