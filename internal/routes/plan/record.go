package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// Annotation records, on a rewritten route, which aliases vCluster wrote.
const Annotation = "vclusterdns/aliases"

// record is the value of Annotation. The syncer copies annotations both ways, so the tenant can
// write it. That is why it holds virtual names: whatever it says, it names a Service of the tenant's.
type record struct {
	Aliases []recordedAlias `json:"aliases"`
	// Digest is of the backends as we left them. The syncer writes all of them or none, so when it
	// no longer fits, they are all as vCluster wrote them.
	Digest string `json:"digest"`
}

type recordedAlias struct {
	// Name is NS/NAME in the vCluster.
	Name string `json:"name"`
	// Port is a port's name that was replaced by its number.
	Port string `json:"port,omitempty"`
	// Backends index Route.Backends.
	Backends []int `json:"backends"`
}

func digest(backends []Backend) string {
	hash := sha256.New()
	for _, backend := range backends {
		fmt.Fprintln(hash, backend.Pointer, backend.Target)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// encodeRecord returns "" if no backend is rewritten.
func encodeRecord(decisions []Decision) string {
	type key struct{ name, port string }
	var r record
	positions := map[key]int{}
	backends := make([]Backend, len(decisions))
	for i, d := range decisions {
		backends[i] = Backend{Pointer: d.Pointer, Target: d.Wanted}
		if d.Verdict != Rewritten {
			continue
		}
		k := key{name: d.Service.Origin.Virtual.String()}
		if d.Written.PortName != d.Wanted.PortName {
			k.port = d.Written.PortName
		}
		position, ok := positions[k]
		if !ok {
			position, positions[k] = len(r.Aliases), len(r.Aliases)
			r.Aliases = append(r.Aliases, recordedAlias{Name: k.name, Port: k.port})
		}
		r.Aliases[position].Backends = append(r.Aliases[position].Backends, i)
	}
	if len(r.Aliases) == 0 {
		return ""
	}
	r.Digest = digest(backends)
	text, _ := json.Marshal(r) // it holds only strings and integers
	return string(text)
}

// written returns each backend as vCluster wrote it, going by a record. What it cannot accept,
// it ignores: that backend stays until the syncer next writes it.
func (p *Planner) written(route *Route, text string) []Target {
	targets := route.targets()
	var r record
	if text == "" || json.Unmarshal([]byte(text), &r) != nil || r.Digest != digest(route.Backends) {
		return targets
	}
	for _, alias := range r.Aliases {
		name, ok := p.twinName(route, alias.Name)
		if !ok || alias.Port != "" && (route.Kind != Ingress || len(validation.IsValidPortName(alias.Port)) > 0) {
			continue
		}
		for _, i := range alias.Backends {
			if i < 0 || i >= len(targets) {
				continue
			}
			targets[i].Service = name
			if alias.Port != "" {
				targets[i].PortName, targets[i].Port = alias.Port, 0
			}
		}
	}
	return targets
}

// twinName translates a recorded alias, if the tenant could have named it in the route itself and
// no one else's Service has the result as its name.
func (p *Planner) twinName(route *Route, recorded string) (string, bool) {
	origin := vcluster.Origin{VCluster: route.Origin.VCluster}
	origin.Virtual.Namespace, origin.Virtual.Name, _ = strings.Cut(recorded, "/")
	if !kubename.IsLabel(origin.Virtual.Namespace) || !kubename.IsLabel(origin.Virtual.Name) || origin.Virtual == vcluster.APIService() ||
		route.Kind == Ingress && origin.Virtual.Namespace != route.Origin.Virtual.Namespace {
		return "", false
	}
	host := origin.VCluster.HostService(origin.Virtual)
	if holder := p.index.Service(host); holder != nil {
		return host.Name, holder.Origin != nil && *holder.Origin == origin
	}
	// Not every API server takes a name that starts with a digit, and a refusal would block the route.
	return host.Name, len(validation.IsDNS1035Label(host.Name)) == 0
}
