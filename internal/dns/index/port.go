package index

import (
	"cmp"
	"slices"
	"strings"
)

// NoPort is the number of a Port that only says "every port".
const NoPort = -1

// Port is a port of a Service or of its endpoints. Name and Protocol are in lower case.
type Port struct {
	Name     string
	Protocol string
	Number   int32
	// TargetPort is the number or the name that an alias gives as the port's targetPort.
	// It is empty for any other Service.
	TargetPort string
}

// sortPorts orders ports for SelectPorts. Those without a protocol come last.
func sortPorts(ports []Port) {
	slices.SortFunc(ports, func(a, b Port) int {
		return cmp.Or(strings.Compare(b.Protocol, a.Protocol), strings.Compare(a.Name, b.Name))
	})
}

// SelectPorts returns those of an indexed object's ports that have a name and a protocol, either
// of which may be empty for any. It searches, since an object may have thousands.
func SelectPorts(ports []Port, name, protocol string) []Port {
	if protocol != "" {
		from, to := equalRange(ports, func(p Port) int { return strings.Compare(protocol, p.Protocol) })
		ports = ports[from:to]
	}
	if name == "" {
		return ports
	}
	// The API server lets no two ports have one name.
	for len(ports) > 0 {
		_, end := equalRange(ports, func(p Port) int { return strings.Compare(ports[0].Protocol, p.Protocol) })
		if from, to := equalRange(ports[:end], func(p Port) int { return strings.Compare(p.Name, name) }); from < to {
			return ports[from:to]
		}
		ports = ports[end:]
	}
	return nil
}
