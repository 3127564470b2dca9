package console

import (
	"cmp"
	"slices"
	"time"

	"starcast/federation/coordinator"
)

// thinnest is the least width of a bar, in percent, so that it can be seen.
const thinnest = 0.3

type queryPage struct {
	OnPeer[TracedQuery]
	Timeline timeline
}

// timeline draws a statement's spans against its whole time, peer by peer.
type timeline struct {
	Lanes       []lane
	Half, Whole time.Duration
}

type lane struct {
	Peer  string
	Spans []drawnSpan
}

type drawnSpan struct {
	coordinator.Span
	Bar bar
}

func drawTimeline(q TracedQuery) timeline {
	t := timeline{Whole: max(q.Elapsed(), time.Microsecond)}
	for _, span := range q.Trace.Spans {
		t.Whole = max(t.Whole, span.Began+span.Elapsed)
	}
	t.Half = t.Whole / 2
	percent := func(d time.Duration) float64 { return 100 * float64(d) / float64(t.Whole) }
	byPeer := func(a, b coordinator.Span) int { return cmp.Compare(a.Peer, b.Peer) }
	for _, span := range slices.SortedStableFunc(slices.Values(q.Trace.Spans), byPeer) {
		if len(t.Lanes) == 0 || t.Lanes[len(t.Lanes)-1].Peer != span.Peer {
			t.Lanes = append(t.Lanes, lane{Peer: span.Peer})
		}
		last := &t.Lanes[len(t.Lanes)-1]
		drawn := bar{Kind: span.Kind, Left: min(percent(span.Began), 100-thinnest), Width: max(percent(span.Elapsed), thinnest)}
		last.Spans = append(last.Spans, drawnSpan{span, drawn})
	}
	return t
}
