package index

const (
	maxSharedValues = 4096
	maxSharedPorts  = 3
)

// sharedValues lets objects share the namespaces and port lists that most of them repeat.
// It forgets everything when it is full, so churn cannot grow it.
type sharedValues struct {
	texts     map[string]string
	portLists map[[maxSharedPorts]Port][]Port
}

func (v *sharedValues) text(s string) string { return share(&v.texts, s, s) }

// ports sorts the list. An object without ports gets one that stands for all, so that it still has a name.
func (v *sharedValues) ports(ports []Port) []Port {
	sortPorts(ports)
	if len(ports) > maxSharedPorts {
		return ports
	}
	if len(ports) == 0 {
		ports = []Port{{Number: NoPort}}
	}
	var key [maxSharedPorts]Port
	copy(key[:], ports)
	return share(&v.portLists, key, ports)
}

func share[K comparable, V any](known *map[K]V, key K, value V) V {
	if shared, ok := (*known)[key]; ok {
		return shared
	}
	if *known == nil || len(*known) >= maxSharedValues {
		*known = map[K]V{}
	}
	(*known)[key] = value
	return value
}
