package endpointsync

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/vclusterdns/vclusterdns/internal/endpointsync/config"
	"github.com/vclusterdns/vclusterdns/internal/endpointsync/reconcile"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
	"github.com/vclusterdns/vclusterdns/test/bubble"
)

// The tests' vCluster is dev, in the host namespace team.
var dev = vcluster.ID{Namespace: "team", Name: "dev"}

const (
	http80      = "ports: [{name: http, port: 80, protocol: TCP, targetPort: 8080}]"
	withAddress = "type: ClusterIP, ipFamilies: [IPv4], clusterIP: 10.96.0.1, clusterIPs: [10.96.0.1], " + http80
	noAddress   = "type: ClusterIP, clusterIP: None, clusterIPs: [None], " + http80
	selecting   = withAddress + ", selector: {app: web}"
)

func metadata(name, more string) string {
	namespace, name, _ := strings.Cut(name, "/")
	return fmt.Sprintf("metadata: {namespace: %s, name: %s, %s}", namespace, name, more)
}

func service(name, spec string) string {
	return fmt.Sprintf("services {%s, spec: {%s}}", metadata(name, ""), spec)
}

// twin is vCluster's copy of the Service shop/NAME.
func twin(name, spec string) string {
	more := "labels: {vcluster.loft.sh/managed-by: dev, vcluster.loft.sh/namespace: shop}, " +
		"annotations: {vcluster.loft.sh/object-namespace: shop, vcluster.loft.sh/object-name: " + name + "}"
	return fmt.Sprintf("services {%s, spec: {%s}}", metadata("team/"+name+"-x-shop-x-dev", more), spec)
}

// slice is one that Kubernetes made for a Service.
func slice(name, service, address string) string {
	labels := "labels: {endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io, " +
		"kubernetes.io/service-name: " + service + "}"
	return fmt.Sprintf("endpointslices {%s, addressType: IPv4, endpoints: [{addresses: [%s]}]}", metadata(name, labels), address)
}

// world is a host and a vCluster inside a synctest bubble.
type world struct {
	t            *testing.T
	host, inside *server

	logMu sync.Mutex
	log   bytes.Buffer
}

// inWorld runs a test in a bubble, where time passes only when every goroutine waits.
func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	defer slog.SetDefault(slog.Default())
	bubble.Test(t, func(t *testing.T) {
		w := &world{t: t, host: newServer(), inside: newServer()}
		slog.SetDefault(slog.New(slog.NewTextHandler(w, nil)))
		t.Cleanup(func() {
			time.Sleep(time.Minute) // A lagging watch has to end.
			if t.Failed() {
				t.Log(w.log.String())
			}
		})
		test(w)
	})
}

func (w *world) Write(line []byte) (int, error) {
	w.logMu.Lock()
	defer w.logMu.Unlock()
	return w.log.Write(line)
}

func (w *world) countInLog(text string) int {
	w.logMu.Lock()
	defer w.logMu.Unlock()
	return strings.Count(w.log.String(), text)
}

// process is a call of Run.
type process struct {
	w        *world
	settings Settings
	updates  chan Settings
	monitor  Monitor
	stop     func()
}

// start runs with the given lists, in flow style, and returns once that has nothing to do at once.
func (w *world) start(options Options, lists string) *process {
	w.t.Helper()
	var err error
	options.VCluster, options.HostDomain = dev, "cluster.local"
	options.Host, err = ConnectHost(&rest.Config{Host: "http://host.invalid", Transport: w.host})
	if err != nil {
		w.t.Fatal(err)
	}
	options.Virtual, err = ConnectVirtual(&rest.Config{Host: "http://virtual.invalid", Transport: w.inside})
	if err != nil {
		w.t.Fatal(err)
	}
	p := &process{w: w, settings: Settings{Options: options, Mappings: w.parse(lists)}, updates: make(chan Settings)}
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { Run(ctx, p.settings, p.updates, &p.monitor) })
	p.stop = func() {
		cancel()
		running.Wait()
	}
	w.t.Cleanup(p.stop)
	pass(moment)
	return p
}

func (w *world) parse(lists string) config.Config {
	w.t.Helper()
	parsed, err := config.ParseWithToHost([]byte("networking: {replicateServices: {"+lists+"}}"), dev)
	if err != nil {
		w.t.Fatal(err)
	}
	return parsed
}

func (p *process) configure(lists string) {
	p.updates <- Settings{Options: p.settings.Options, Mappings: p.w.parse(lists)}
	synctest.Wait()
}

func (p *process) leads() bool { return p.monitor.current.Load().leading.Load() }

// expectStates takes the counts of endpoint_sync_mappings that are not 0, as in "ready:1 blocked:2".
func (p *process) expectStates(want string) {
	p.w.t.Helper()
	var counts []string
	for state, count := range p.monitor.current.Load().count().Mappings {
		if count > 0 {
			counts = append(counts, fmt.Sprint(reconcile.State(state), ":", count))
		}
	}
	if got := strings.Join(counts, " "); got != want {
		p.w.t.Errorf("the mappings are %s, want %s", got, want)
	}
}

// moment is long enough for a sync to see its own writes.
const moment = 10 * time.Millisecond

// pass lets time go by.
func pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

var (
	eventReason = regexp.MustCompile(`SourceMissing|SourceUnreadable|SelectorMissing|AddressRefused|NameTaken|WriteFailed|` +
		`TypeUnavailable|OwnerMissing|TakenOver|Recovered|EndpointsRescued|RescueEnded`)
	interimTarget = regexp.MustCompile(`"externalName":"([^"]*)"`)
)

// brief gives a write as "apply services", with the reason of an Event or the target of an alias.
func (r request) brief() string {
	if r.resource == "events" {
		return "event " + string(eventReason.Find(r.body))
	}
	if target := interimTarget.FindSubmatch(r.body); target != nil {
		return r.verb + " alias " + string(target[1])
	}
	return r.verb + " " + r.resource
}

// expectWrites compares the writes that a server has had since the last call.
func (w *world) expectWrites(s *server, want string) {
	w.t.Helper()
	var got []string
	for _, write := range s.takeWrites() {
		got = append(got, write.brief())
	}
	if strings.Join(got, ", ") != want {
		w.t.Errorf("got  the writes %q\nwant %q", strings.Join(got, ", "), want)
	}
}

func (w *world) forgetWrites() {
	w.host.takeWrites()
	w.inside.takeWrites()
}

// failing is a fault for each request that is described as "VERB RESOURCE", and whose body has some text.
func failing(description, text string, err error) func(request) error {
	return func(r request) error {
		if r.verb+" "+r.resource == description && bytes.Contains(r.body, []byte(text)) {
			return err
		}
		return nil
	}
}
