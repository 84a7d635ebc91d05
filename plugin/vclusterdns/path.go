package vclusterdns

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

const (
	// maxPathCNAMEs leaves room for the CNAMEs that show_host_names and expose add.
	maxPathCNAMEs = 2 * resolve.MaxAliases
	// maxPathLookups bounds all the lookups that one leads to, since a path can branch.
	maxPathLookups = 4 * resolve.MaxAliases
)

var errLoop = errors.New("the question came back to a name that it had passed")

// queryPath is the lookups that a client's question has led to, the latest first. A lookup enters
// the server again, and so may reach this plugin again. The path travels in its context.
type queryPath struct {
	parent *queryPath
	target lookupTarget
	// cnames counts the CNAMEs on the way from the client's question to target.
	cnames int
	// lookups is shared by all paths that begin with the same lookup.
	lookups *atomic.Int32
	// looped outlives the plugins in between, some of which turn SERVFAIL into an empty answer.
	looped atomic.Bool
}

type queryPathKey struct{}

// pathOf returns nil for a question that comes from a client.
func pathOf(ctx context.Context) *queryPath {
	path, _ := ctx.Value(queryPathKey{}).(*queryPath)
	return path
}

func withPath(ctx context.Context, path *queryPath) context.Context {
	return context.WithValue(ctx, queryPathKey{}, path)
}

// extend returns the path with one more lookup. It fails if that repeats an earlier one, or if the
// path has grown too large.
func (p *queryPath) extend(target lookupTarget, cnames int) (*queryPath, error) {
	if p == nil {
		return &queryPath{target: target, cnames: max(cnames, 1), lookups: new(atomic.Int32)}, nil
	}
	for earlier := p; earlier != nil; earlier = earlier.parent {
		if earlier.target == target {
			return nil, errLoop
		}
	}
	next := &queryPath{parent: p, target: target, cnames: p.cnames + max(cnames, 1), lookups: p.lookups}
	lookups := p.lookups.Add(1)
	if next.cnames > maxPathCNAMEs || lookups > maxPathLookups {
		return nil, errLoop
	}
	return next, nil
}
