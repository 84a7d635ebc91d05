package endpointsync_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// role is what the Service under test is.
type role string

const (
	asReplica   role = "replica"
	asPublished role = "published"
	asTwin      role = "twin"
)

// kindOfChange is an edit of one mapping, from before to after. Each is "SOURCE, OPTIONS", or empty
// for no mapping. The source "own" has a ClusterIP that no other replica asks for, and before may be
// "vcluster" for a Service of vCluster's own replication.
type kindOfChange struct {
	role          role
	before, after string
}

var kindsOfChange = []kindOfChange{
	{asReplica, "", "web"},
	{asReplica, "vcluster", "web"},
	{asReplica, "db", "other"},
	{asReplica, "own", "own, type: LoadBalancer"},
	{asReplica, "own, type: ClusterIP", "own"},
	{asReplica, "web", "missing"},
	{asReplica, "web", "outside"},
	{asReplica, "web", ""},
	{asPublished, "", "web"},
	{asPublished, "vcluster", "web"},
	{asPublished, "web", "other, type: NodePort, endpoints: backends"},
	{asPublished, "web", "web, endpoints: backends"},
	{asPublished, "web, endpoints: backends", "web, type: LoadBalancer"},
	{asPublished, "web", "missing"},
	{asPublished, "web", ""},
	{asTwin, "", "web"},
	{asTwin, "db", "other"},
	{asTwin, "web", "db"},
	{asTwin, "web", "web, endpoints: backends"},
	{asTwin, "web", ""},
}

// keepsAnswering reports whether the name has ready endpoints both before and after the change.
func (k kindOfChange) keepsAnswering() bool {
	madeAgain := k.role == asTwin && strings.Contains(k.after, "backends")
	return k.before != "" && !madeAgain && !slices.Contains([]string{"", "missing", "outside"}, k.after)
}

// lostReply stands among the status codes for a write that is carried out, but not answered.
const lostReply = 0

var faults = []int{
	http.StatusForbidden, http.StatusConflict, http.StatusUnprocessableEntity,
	http.StatusTooManyRequests, http.StatusInternalServerError, lostReply,
}

// trial is one change to one Service, of which the nth write meets a fault. With nth 0, none does.
type trial struct {
	kindOfChange
	name       string
	nth, fault int
	// control is the trial of the same kind without a fault.
	control *trial

	// The saboteur keeps these.
	writes  int
	refused string // the request that the fault stands against
}

func (tr *trial) String() string {
	return fmt.Sprintf("%s (%s, %q to %q, write %d fails with %d)", tr.name, tr.role, tr.before, tr.after, tr.nth, tr.fault)
}

// saboteur stands before both API servers. It fails each trial's nth write, and each repeat of it.
type saboteur struct {
	mu sync.Mutex
	// armed holds the trials under way, by "inside/NAME" or "host/NAME".
	armed map[string]*trial
}

var (
	trialName   = regexp.MustCompile(`trial\d+`)
	trialsWrite = regexp.MustCompile(`/(services|endpoints|endpointslices)/`)
	// version matches what differs between a request and its repeat.
	version = regexp.MustCompile(`"resourceVersion":"\d+"`)
)

func (s *saboteur) before(cluster string) handler {
	return func(proxy http.Handler, w http.ResponseWriter, r *http.Request) {
		fault, failed := s.judge(cluster, r)
		switch {
		case !failed:
			proxy.ServeHTTP(w, r)
		case fault == lostReply:
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			status := apierrors.NewGenericServerResponse(fault, r.Method, schema.GroupResource{}, "", "a fault", 0, false).ErrStatus
			status.Kind, status.APIVersion = "Status", "v1"
			w.Header().Set("Content-Type", runtime.ContentTypeJSON)
			w.WriteHeader(fault)
			_ = json.NewEncoder(w).Encode(status)
		}
	}
}

func (s *saboteur) judge(cluster string, r *http.Request) (fault int, failed bool) {
	if !isWrite(r) || !trialsWrite.MatchString(r.URL.Path) {
		return 0, false
	}
	request := r.Method + " " + r.URL.Path
	if r.Method == http.MethodPatch {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		request += version.ReplaceAllString(string(body), "")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	tr := s.armed[path.Join(cluster, trialName.FindString(r.URL.Path))]
	if tr == nil {
		return 0, false
	}
	tr.writes++
	if tr.writes == tr.nth {
		tr.refused = request
		return tr.fault, true
	}
	return tr.fault, request == tr.refused && tr.fault != lostReply
}

// arm starts the faults of some trials, and ends all others.
func (s *saboteur) arm(trials []*trial) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.armed = map[string]*trial{}
	for _, tr := range trials {
		s.armed[tr.key()] = tr
	}
}

func (s *saboteur) writesOf(tr *trial) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return tr.writes
}

func (tr *trial) key() string {
	if tr.role == asReplica {
		return "inside/" + tr.name
	}
	return "host/" + tr.name
}

// outcome is what a trial's name holds.
type outcome struct {
	// objects has their JSON, without what differs from one trial to the next.
	objects []string
	// hasAddress is false for a Service that is missing, or is an alias that leads nowhere.
	hasAddress, hasBackend bool
}

var incidental = regexp.MustCompile(`trial\d+(-[a-z0-9]{5}")?|"endpoints.kubernetes.io/last-change-trigger-time":"[^"]*"|10\.96\.\d+\.\d+|fd00:96::\w+|"(nodePort|generation)":\d+|` +
	`"(uid|resourceVersion|creationTimestamp)":"[^"]*"`)

// outcomes lists both clusters, and returns the outcome of each trial by its key.
func (f *fixture) outcomes(t *testing.T) map[string]outcome {
	t.Helper()
	found := map[string]outcome{}
	for _, side := range []struct {
		name, namespace string
		*lab.Cluster
	}{{"inside", f.namespace, f.inside.Cluster}, {"host", hostNamespace, f.host}} {
		add := func(object interface {
			runtime.Object
			metav1.Object
		}, hasAddress, hasBackend bool) {
			object.SetManagedFields(nil)
			text, err := json.Marshal(object)
			lab.Check(t, err)
			key := side.name + "/" + trialName.FindString(object.GetName())
			o := found[key]
			o.objects = append(o.objects, incidental.ReplaceAllString(string(text), "_"))
			slices.Sort(o.objects)
			o.hasAddress, o.hasBackend = o.hasAddress || hasAddress, o.hasBackend || hasBackend
			found[key] = o
		}
		services, err := side.Client.CoreV1().Services(side.namespace).List(t.Context(), metav1.ListOptions{})
		lab.Check(t, err)
		for _, service := range services.Items {
			add(&service, service.Spec.Type != corev1.ServiceTypeExternalName, false)
		}
		all, err := side.Client.DiscoveryV1().EndpointSlices(side.namespace).List(t.Context(), metav1.ListOptions{})
		lab.Check(t, err)
		for _, slice := range all.Items {
			add(&slice, false, leadsSomewhere(&slice))
		}
		legacy, err := side.Client.CoreV1().Endpoints(side.namespace).List(t.Context(), metav1.ListOptions{})
		lab.Check(t, err)
		for _, endpoints := range legacy.Items {
			// Kubernetes puts these on the object while the Service has a selector, and they stay.
			delete(endpoints.Annotations, corev1.EndpointsLastChangeTriggerTime)
			add(&endpoints, false, false)
		}
	}
	return found
}

// setMappings gives each trial the mapping that pick returns, and waits until the process has read it.
func (f *fixture) setMappings(t *testing.T, p process, trials []*trial, pick func(*trial) string) {
	t.Helper()
	var fromHost []string
	f.toHost = []string{}
	for _, tr := range trials {
		mapping := strings.Replace(pick(tr), "own", "own-"+tr.name, 1)
		switch {
		case mapping == "" || mapping == "vcluster":
		case tr.role == asPublished:
			f.toHost = append(f.toHost, "to: "+tr.name+", from: $NS/"+mapping)
		default:
			fromHost = append(fromHost, fmt.Sprintf("to: $NS/%s, routable: %t, from: $NS/%s", tr.name, tr.role == asTwin, mapping))
		}
	}
	f.configure(t, fromHost...)
	p.awaitMetric(t, float64(len(fromHost)+len(f.toHost)), "mappings")
}

// prepare makes what the trials start from, but for their mappings.
func (f *fixture) prepare(t *testing.T, trials []*trial) {
	t.Helper()
	for _, tr := range trials {
		switch {
		case strings.HasPrefix(tr.before, "own"):
			name := "own-" + tr.name
			f.apply(t, f.host, service(name, "type: LoadBalancer, allocateLoadBalancerNodePorts: false, "+http80))
			lab.Check(t, f.host.SetLoadBalancerIP(t.Context(), f.namespace, name, "192.0.2.1"))
		case tr.before == "vcluster" && tr.role == asReplica:
			f.plantBuiltIn(t, tr.name)
		case tr.before == "vcluster":
			f.plantPublished(t, "web", tr.name)
		}
	}
	lab.Check(t, f.lab.Settle(t.Context()))
}

// awaitQuiet waits until every mapping is served, and the trials' objects have stopped changing.
func (f *fixture) awaitQuiet(t *testing.T, p process, done func(map[string]outcome) error) map[string]outcome {
	t.Helper()
	var last map[string]outcome
	lab.Eventually(t, func() error {
		for _, state := range []string{"state=pending", "state=blocked"} {
			if err := p.metric(t.Context(), 0, "mappings", state); err != nil {
				return err
			}
		}
		before := last
		last = f.outcomes(t)
		if !maps.EqualFunc(before, last, func(a, b outcome) bool { return slices.Equal(a.objects, b.objects) }) {
			return errors.New("the objects are still changing")
		}
		return done(last)
	})
	return last
}

func TestLongEveryChangeConvergesAfterAnyFailedWrite(t *testing.T) {
	t.Parallel()
	const seed = 19
	random := rand.New(rand.NewPCG(seed, seed))
	f := fixtureIn(t, lab.New(t, lab.Options{VClusters: []string{lab.ScenarioVCluster}}), chartGrant(t, hostNamespace, toHostValues))
	f.apply(t, f.host, service("web", http80), slice("web-1", "web", "10.244.20.1"), alias("outside", "www.example.org"),
		service("db", "clusterIP: None, "+http80), slice("db-1", "db", "10.244.20.2"),
		service("other", "clusterIP: None, ports: [{name: http, port: 81}]"), slice("other-1", "other", "10.244.20.3"))
	f.apply(t, f.inside.Cluster, selecting("web", "web"), pod("web-0", "web", "10.244.20.4"),
		service("other", http80), slice("other-1", "other", "10.244.20.5"))
	s := &saboteur{}
	f.proxyInside(t, s.before("inside"))
	f.proxyHost(t, s.before("host"))
	f.publish(t)
	p := f.start(t, "--to-host")
	before, after := func(tr *trial) string { return tr.before }, func(tr *trial) string { return tr.after }
	begin := func(trials []*trial) map[string]outcome {
		f.prepare(t, trials)
		f.setMappings(t, p, trials, before)
		start := f.awaitQuiet(t, p, func(map[string]outcome) error { return nil })
		s.arm(trials)
		f.setMappings(t, p, trials, after)
		return start
	}

	t.Log("a run with no fault gives each kind's writes, and its result")
	var controls []*trial
	for i, kind := range kindsOfChange {
		controls = append(controls, &trial{kindOfChange: kind, name: fmt.Sprint("trial", i)})
	}
	start := begin(controls)
	want := f.awaitQuiet(t, p, func(now map[string]outcome) error {
		for _, tr := range controls {
			if slices.Equal(now[tr.key()].objects, start[tr.key()].objects) {
				return fmt.Errorf("%s has not changed", tr)
			}
		}
		return nil
	})

	var trials []*trial
	for _, control := range controls {
		t.Logf("%s: %d writes", control, s.writesOf(control))
		for nth := range s.writesOf(control) {
			for _, fault := range faults {
				name := fmt.Sprint("trial", len(controls)+len(trials))
				trials = append(trials,
					&trial{kindOfChange: control.kindOfChange, name: name, nth: nth + 1, fault: fault, control: control})
			}
		}
	}
	random.Shuffle(len(trials), func(i, j int) { trials[i], trials[j] = trials[j], trials[i] })
	asControl := func(tr *trial, now map[string]outcome) error {
		if diff := cmp.Diff(want[tr.control.key()].objects, now[tr.key()].objects); diff != "" {
			return fmt.Errorf("%s differs from the run with no fault:\n%s", tr, diff)
		}
		return nil
	}

	t.Logf("while the faults of %d trials stand, each name that should answer does", len(trials))
	s.arm(nil)
	begin(trials)
	waiting, unmet := slices.Clone(trials), 0
	lab.Eventually(t, func() error {
		met := map[*trial]bool{}
		for _, tr := range waiting {
			met[tr] = s.writesOf(tr) >= tr.nth
		}
		now := f.outcomes(t)
		waiting = slices.DeleteFunc(waiting, func(tr *trial) bool {
			// Kubernetes' controllers may do the last writes of a takeover or a removal first.
			if !met[tr] && asControl(tr, now) == nil && s.writesOf(tr) < tr.nth {
				unmet++
				return true
			}
			return met[tr] && (!tr.keepsAnswering() || now[tr.key()].hasAddress && now[tr.key()].hasBackend)
		})
		if len(waiting) > 0 {
			return fmt.Errorf("%s has not met its fault, or does not answer: %v", waiting[0], now[waiting[0].key()])
		}
		return nil
	})
	if unmet > len(trials)/5 {
		t.Errorf("%d trials ended before their fault", unmet)
	}

	t.Logf("once they end, every trial ends as its run with no fault did (%d met no fault)", unmet)
	s.arm(nil)
	lab.Eventually(t, func() error {
		now := f.outcomes(t)
		for _, tr := range trials {
			if err := asControl(tr, now); err != nil {
				return err
			}
		}
		return nil
	})
}
