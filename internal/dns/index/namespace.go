package index

import (
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

type namespace struct {
	name string
	// Only the writer uses these.
	owner vcluster.ID
	epoch uint32
}

// HasNamespace reports whether the namespace exists.
func (c *Index) HasNamespace(name string) bool { return c.namespace(name) != nil }

func (c *Index) namespace(name string) *namespace {
	return c.namespaces.find(name, func(n *namespace) bool { return n.name == name })
}

// PutNamespace records that a namespace exists, and that no vCluster owns it.
func (c *Index) PutNamespace(name string) { c.PutOwnedNamespace(name, vcluster.ID{}) }

// PutOwnedNamespace records a namespace and the vCluster that its mapped twins belong to.
func (c *Index) PutOwnedNamespace(name string, owner vcluster.ID) {
	c.writer.Lock()
	defer c.writer.Unlock()
	n := c.namespace(name)
	if n == nil {
		n = &namespace{name: name}
		c.namespaces.swap(name, nil, n)
		c.touch()
	}
	n.epoch = c.epoch
	if n.owner != owner {
		n.owner = owner
		c.reassignMapped(name)
	}
}

// DeleteNamespace records that a namespace is gone.
func (c *Index) DeleteNamespace(name string) {
	c.writer.Lock()
	defer c.writer.Unlock()
	c.deleteNamespace(name)
}

func (c *Index) deleteNamespace(name string) {
	c.namespaces.swap(name, c.namespace(name), nil)
	c.reassignMapped(name)
	c.touch()
}

// assignMapped gives a mapped twin to the vCluster that its namespace names.
func (c *Index) assignMapped(s *Service) {
	var owner vcluster.ID
	if n := c.namespace(s.Namespace); n != nil {
		owner = n.owner
	}
	s.Origin = new(s.Origin.InNamespace(s.Namespace, owner))
}

// reassignMapped follows a change to a namespace, whose watch is not in step with that of Services.
func (c *Index) reassignMapped(namespace string) {
	for _, name := range c.mapped.members(namespace) {
		old := c.Service(kubename.Ref{Namespace: namespace, Name: name})
		next := *old
		c.assignMapped(&next)
		c.swapService(old, &next)
	}
}

// trackMapped keeps c.mapped as a Service is replaced. One of the two may be nil.
func (c *Index) trackMapped(old, next *Service) {
	if old != nil && old.Mapped {
		c.mapped.remove(old.Namespace, old.Name)
	}
	if next != nil && next.Mapped {
		c.mapped.add(next.Namespace, next.Name)
	}
}
