package index

// Relist brings an index up to date without a second copy of it: begin, put every object that
// exists, then sweep. The old objects keep answering meanwhile, and if the list breaks off and
// nothing is swept, nothing is lost.
type Relist struct {
	index     *Index
	namespace string
	epoch     uint32
}

// BeginRelist starts a Relist of one namespace or, if that is empty, of all.
func (c *Index) BeginRelist(namespace string) Relist {
	c.writer.Lock()
	defer c.writer.Unlock()
	c.epoch++
	return Relist{index: c, namespace: namespace, epoch: c.epoch}
}

func (r Relist) missed(namespace string, epoch uint32) bool {
	return epoch < r.epoch && (r.namespace == "" || r.namespace == namespace)
}

// SweepServices removes the Services that were not put since the Relist began.
func (r Relist) SweepServices() {
	c := r.index
	c.writer.Lock()
	defer c.writer.Unlock()
	for s := range c.services.all() {
		if r.missed(s.Namespace, s.epoch) {
			c.swapService(s, nil)
		}
	}
}

// SweepSlices removes the slices that were not put since the Relist began.
func (r Relist) SweepSlices() {
	c := r.index
	c.writer.Lock()
	defer c.writer.Unlock()
	for s := range c.slices.all() {
		if r.missed(s.Service.Namespace, s.epoch) {
			c.swapSlice(s, nil)
		}
	}
}

// SweepNamespaces removes the namespaces that were not put since the Relist began.
func (r Relist) SweepNamespaces() {
	c := r.index
	c.writer.Lock()
	defer c.writer.Unlock()
	for n := range c.namespaces.all() {
		if r.missed(n.name, n.epoch) {
			c.deleteNamespace(n.name)
		}
	}
}
