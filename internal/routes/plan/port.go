package plan

import (
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/vclusterdns/vclusterdns/internal/dns/index"
	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

// targetAtEnd returns the backend that stands for an alias's port on the Service at the end of the
// chain, if that Service has such a port.
func targetAtEnd(chain resolve.Chain, alias *index.Service, written Target) (Target, bool) {
	end := chain.Service
	wanted := Target{Service: end.Name, PortName: written.PortName, Port: written.Port}
	// A port's name means what the alias says, since the route was written against the alias.
	if port, ok := findPort(alias, written); ok {
		wanted.PortName, wanted.Port = "", port.Number
	}
	if _, ok := findPort(end, wanted); ok {
		return wanted, true
	}
	if wanted.PortName != "" {
		return Target{}, false
	}

	// Each alias in turn may send the port on to a targetPort.
	for _, link := range chain.Aliases {
		port, ok := findPort(link, wanted)
		if !ok || port.TargetPort == "" {
			continue
		}
		target := intstr.Parse(port.TargetPort)
		wanted.PortName, wanted.Port = target.StrVal, target.IntVal
		if found, ok := findPort(end, wanted); ok {
			// A Gateway route can give only a number.
			return Target{Service: end.Name, Port: found.Number}, true
		}
	}
	return Target{}, false
}

// findPort returns the TCP port of a Service that a target names, by name or else by number.
func findPort(service *index.Service, target Target) (index.Port, bool) {
	for _, port := range index.SelectPorts(service.Ports, target.PortName, "tcp") {
		if target.PortName != "" || port.Number == target.Port {
			return port, true
		}
	}
	return index.Port{}, false
}
