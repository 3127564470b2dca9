package planner

import (
	"cmp"
	"math"
	"slices"

	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// shardedBonus makes a sharded table the probe side unless another is clearly
// larger, since its rows are already spread over the peers.
const shardedBonus = 4 << 20

// joinGraph orders inner joins. It links the relations into a tree along the
// conditions that multiply rows least, streams the largest relation, and joins
// each branch that hangs off it into one build side, in the same way.
type joinGraph struct {
	*planner
	// pending are the conditions not yet applied.
	pending []*expr.Expr
}

// vertex is a relation, or several that one upstream joins.
type vertex struct {
	*flow
	links []*vertex
}

func (p *planner) joinAll(n *logical.Join) *flow {
	g := &joinGraph{planner: p}
	vertices := g.collectRelations(n, nil)
	g.span(vertices)
	vertices = g.mergeRemote(vertices)
	candidates := slices.DeleteFunc(slices.Clone(vertices), func(v *vertex) bool { return p.wantsBroadcast(v.flow) })
	if len(candidates) == 0 {
		candidates = vertices
	}
	root := g.heaviest(candidates)
	f := g.joinAround(root)
	if len(vertices) > 1 {
		f.hint = nil
	}
	return f
}

func (g *joinGraph) collectRelations(n logical.Node, vertices []*vertex) []*vertex {
	join, ok := n.(*logical.Join)
	if !ok || join.Kind != logical.Inner || g.reasonFor(join) != "" {
		return append(vertices, &vertex{flow: g.lower(n)})
	}
	g.pending = append(g.pending, join.On...)
	return g.collectRelations(join.Right, g.collectRelations(join.Left, vertices))
}

func (p *planner) weight(f *flow) float64 {
	weight := p.bytes(f)
	if !f.whole && f.rows > 1000 {
		weight += shardedBonus
	} else if !f.whole {
		weight *= 16
	}
	return weight
}

func (g *joinGraph) heaviest(vertices []*vertex) *vertex {
	return slices.MaxFunc(vertices, func(a, b *vertex) int { return cmp.Compare(g.weight(a.flow), g.weight(b.flow)) })
}

// between returns the pending conditions that a and b can test together.
func (g *joinGraph) between(a, b *flow) (on []*expr.Expr) {
	both := expr.SetOf(a.columns...).Union(expr.SetOf(b.columns...))
	for _, c := range g.pending {
		if expr.Reads(c).Within(both) {
			on = append(on, c)
		}
	}
	return on
}

func (g *joinGraph) applied(on []*expr.Expr) {
	g.pending = slices.DeleteFunc(g.pending, func(c *expr.Expr) bool { return slices.Contains(on, c) })
}

// fanOut estimates how many rows of b each row of a meets.
func (g *joinGraph) fanOut(a, b *flow) float64 {
	on := g.between(a, b)
	if len(on) == 0 {
		return math.MaxFloat32 * b.rows
	}
	return b.rows * g.stats.JoinSelectivity(on, max(min(a.rows, b.rows), 1))
}

// span links the vertices into a tree, growing it from the heaviest.
func (g *joinGraph) span(vertices []*vertex) {
	type edge struct {
		from, to *vertex
		cost     float64
	}
	last := g.heaviest(vertices)
	var edges []edge
	for _, v := range vertices {
		if v != last {
			edges = append(edges, edge{from: last, to: v, cost: math.Inf(1)})
		}
	}
	for len(edges) > 0 {
		best := 0
		for i := range edges {
			if cost := g.fanOut(last.flow, edges[i].to.flow); cost < edges[i].cost {
				edges[i].from, edges[i].cost = last, cost
			}
			if edges[i].cost < edges[best].cost {
				best = i
			}
		}
		e := edges[best]
		e.from.links, e.to.links = append(e.from.links, e.to), append(e.to.links, e.from)
		last, edges = e.to, slices.Delete(edges, best, best+1)
	}
}

// mergeRemote makes one vertex of the linked ones that one upstream can join.
func (g *joinGraph) mergeRemote(vertices []*vertex) []*vertex {
	for _, a := range vertices {
		for _, b := range a.links {
			on := g.between(a.flow, b.flow)
			if g.weight(a.flow) < g.weight(b.flow) || len(on) == 0 || !g.joinRemotely(&logical.Join{On: on}, a.flow, b.flow) {
				continue
			}
			g.applied(on)
			a.unlink(b)
			for _, other := range b.links {
				other.links[slices.Index(other.links, b)] = a
			}
			a.links = append(a.links, b.links...)
			return g.mergeRemote(slices.DeleteFunc(vertices, func(v *vertex) bool { return v == b }))
		}
	}
	return vertices
}

func (v *vertex) unlink(other *vertex) {
	v.links = slices.DeleteFunc(v.links, func(x *vertex) bool { return x == other })
	other.links = slices.DeleteFunc(other.links, func(x *vertex) bool { return x == v })
}

// reachable returns v and the vertices linked to it, not through from.
func (v *vertex) reachable(from *vertex) []*vertex {
	all := []*vertex{v}
	for _, other := range v.links {
		if other != from {
			all = append(all, other.reachable(v)...)
		}
	}
	return all
}

// joinAround joins all that is linked to root, with root as the probe side.
func (g *joinGraph) joinAround(root *vertex) *flow {
	var branches []*flow
	for _, next := range slices.Clone(root.links) {
		root.unlink(next)
		branches = append(branches, g.joinAround(g.heaviest(next.reachable(nil))))
	}
	slices.SortStableFunc(branches, func(a, b *flow) int { return cmp.Compare(g.fanOut(root.flow, a), g.fanOut(root.flow, b)) })
	hint := root.hint
	var earlier []reducer
	for _, build := range branches {
		on := g.between(root.flow, build)
		g.applied(on)
		root.hint = hint
		if hint != nil && hint.Strategy != logical.Shuffle {
			// The hint is for the join that reads this one's result.
			g.rejectHint(hint, "the other side of its join is broadcast")
			root.hint = nil
		}
		j := g.newJoin(&logical.Join{On: on}, root.flow, build)
		for _, r := range earlier {
			g.reduceSibling(r, j)
		}
		earlier = append(earlier, g.connect(j)...)
	}
	root.hint = hint
	return root.flow
}
