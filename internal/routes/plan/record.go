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
	aliasPort
	// Backends index Route.Backends.
	Backends []int `json:"backends"`
}

// aliasPort is a backend as the tenant wrote it. Its port is given only if we replaced that.
type aliasPort struct {
	// Name is NS/NAME in the vCluster.
	Name string `json:"name"`
	// Port is a port's name that was replaced by a number.
	Port string `json:"port,omitempty"`
	// Number is a port's number that was replaced by the alias's targetPort.
	Number int32 `json:"number,omitempty"`
}

// validPort reports whether the API server would take the recorded port in a route of this kind.
func (a aliasPort) validPort(kind Kind) bool {
	switch {
	case a.Port != "":
		return a.Number == 0 && kind == Ingress && len(validation.IsValidPortName(a.Port)) == 0
	case a.Number != 0:
		return len(validation.IsValidPortNum(int(a.Number))) == 0
	}
	return true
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
	var r record
	positions := map[aliasPort]int{}
	backends := make([]Backend, len(decisions))
	for i, d := range decisions {
		backends[i] = Backend{Pointer: d.Pointer, Target: d.Wanted}
		if d.Verdict != Rewritten {
			continue
		}
		alias := aliasPort{Name: d.Service.Origin.Virtual.String()}
		if d.Written.PortName != d.Wanted.PortName || d.Written.Port != d.Wanted.Port {
			alias.Port, alias.Number = d.Written.PortName, d.Written.Port
		}
		position, ok := positions[alias]
		if !ok {
			position = len(r.Aliases)
			positions[alias] = position
			r.Aliases = append(r.Aliases, recordedAlias{aliasPort: alias})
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
	err := json.Unmarshal([]byte(text), &r)
	if err != nil || r.Digest != digest(route.Backends) {
		return targets
	}
	seen := make([]bool, len(targets)) // A record that repeats a backend must not multiply the work.
	for _, alias := range r.Aliases {
		name, ok := p.twinName(route, alias.Name)
		if !ok || !alias.validPort(route.Kind) {
			continue
		}
		for _, i := range alias.Backends {
			if i < 0 || i >= len(targets) || seen[i] {
				continue
			}
			seen[i] = true
			target := targets[i]
			target.Service = name
			if alias.Port != "" || alias.Number != 0 {
				target.PortName, target.Port = alias.Port, alias.Number
			}
			// Only vCluster knows whether a ReferenceGrant lets the route name another namespace's alias.
			// So a record of one may explain a backend, but never moves it. vCluster then writes it again.
			if strings.HasPrefix(alias.Name, route.Origin.Virtual.Namespace+"/") || p.leadsTo(route, target, route.Backends[i]) {
				targets[i] = target
			}
		}
	}
	return targets
}

// leadsTo reports whether a backend is what a written one is rewritten to.
func (p *Planner) leadsTo(route *Route, written Target, backend Backend) bool {
	d := p.follow(route, kubename.Ref{Namespace: route.Namespace, Name: written.Service})
	if d.Verdict != Rewritten {
		return false
	}
	d.Written = written
	verdict, wanted := rewrite(d, backend.pinned)
	return verdict == Rewritten && wanted == backend.Target
}

// twinName translates a recorded alias, if the tenant could have named it in the route itself and
// no one else's Service has the result as its name.
func (p *Planner) twinName(route *Route, recorded string) (string, bool) {
	namespace, name, _ := strings.Cut(recorded, "/")
	origin := vcluster.Origin{VCluster: route.Origin.VCluster, Virtual: kubename.Ref{Namespace: namespace, Name: name}}
	if !kubename.IsLabel(namespace) || !kubename.IsLabel(name) || origin.Virtual == vcluster.APIService() {
		return "", false
	}
	if namespace != route.Origin.Virtual.Namespace && route.Kind == Ingress {
		return "", false
	}
	host := origin.VCluster.HostService(origin.Virtual)
	if holder := p.index.Service(host); holder != nil {
		return host.Name, holder.Origin != nil && *holder.Origin == origin
	}
	// Not every API server takes a name that starts with a digit, and a refusal would block the route.
	return host.Name, len(validation.IsDNS1035Label(host.Name)) == 0
}
