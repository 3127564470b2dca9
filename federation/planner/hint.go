package planner

import (
	"fmt"
	"slices"

	"starcast/federation/logical"
)

// hintsIn returns the hints of a query that is not rewritten yet.
func hintsIn(q *logical.Query) (hints []*logical.Hint) {
	q.Walk(q.Root, func(n logical.Node) {
		if hint, ok := n.(*logical.Hint); ok {
			hints = append(hints, hint)
		}
	})
	return hints
}

// hintNotices explains each hint that the plan does not follow, once. Rewrites
// copy hints and drop them, so the written ones are known only by their text.
func (p *planner) hintNotices(written []*logical.Hint) (notices []string) {
	for _, hint := range written {
		if !slices.ContainsFunc(p.hintOrder, func(met *logical.Hint) bool { return met.Text == hint.Text }) {
			p.rejectHint(hint, "the result does not depend on what it names")
		}
	}
	for _, hint := range p.hintOrder {
		notice := fmt.Sprintf("hint %s is not followed: %s", hint.Text, p.hints[hint])
		if p.hints[hint] != "" && !slices.Contains(notices, notice) {
			notices = append(notices, notice)
		}
	}
	return notices
}

// noteHint attaches a hint to f. The stronger of two wins.
func (p *planner) noteHint(f *flow, hint *logical.Hint) {
	p.rejectHint(hint, "it names nothing that is joined")
	if f.hint != nil && f.hint.Strategy > hint.Strategy {
		f.hint, hint = hint, f.hint
	}
	if f.hint != nil {
		p.overrule(f.hint, hint)
	}
	f.hint = hint
}

func (p *planner) overrule(loser, winner *logical.Hint) {
	if loser.Strategy == winner.Strategy {
		p.followHint(loser)
	} else {
		p.rejectHint(loser, winner.Text+" wins over it")
	}
}

func (p *planner) followHint(hint *logical.Hint) { p.rejectHint(hint, "") }

func (p *planner) rejectHint(hint *logical.Hint, why string) {
	if _, seen := p.hints[hint]; !seen {
		p.hintOrder = append(p.hintOrder, hint)
	}
	p.hints[hint] = why
}

// strategy returns what f's hint asks for. A broadcast that has proved to be
// over the limit is dropped here.
func (p *planner) strategy(f *flow) logical.Strategy {
	if f.hint != nil && f.hint.Strategy == logical.Broadcast && p.Measured[f.relation] > p.Limit {
		p.rejectHint(f.hint, "its rows exceed starcast.broadcast_limit")
		f.hint = nil
	}
	if f.hint == nil {
		return logical.NoHint
	}
	return f.hint.Strategy
}

// wantsBroadcast reports whether f is hinted to go to every peer.
func (p *planner) wantsBroadcast(f *flow) bool {
	strategy := p.strategy(f)
	return strategy == logical.Broadcast || strategy == logical.NestedLoop
}
