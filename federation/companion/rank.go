package companion

import (
	"context"
	"slices"
	"sync"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// Reports sort by the same few names again and again, so the orders of some short
// lists are kept.
const keptRankings, keptValues, keptBytes = 64, 1024, 32 << 10

// rankings are the latest orders of text in one server's default collation, which
// never changes.
type rankings struct {
	mu     sync.Mutex
	latest []ranking // it is replaced, never changed
}

type ranking struct {
	oid    uint32
	places map[string]uint32
}

// Rank returns the place of each value in ascending order, counted from 0 with
// no gaps. Equal values share a place.
func (c *Companion) Rank(ctx context.Context, t sqltype.Type, values *vector.Vector) ([]uint32, error) {
	if !t.IsText() || t.User != nil || t.Collation != "" || values.Kind != vector.Bytes || values.Len() > keptValues || values.Size() > keptBytes {
		return c.askRanks(ctx, t, values)
	}
	in, err := c.live(ctx)
	if err != nil {
		return nil, err
	}
	if places := in.rankings.find(t.OID, values); places != nil {
		return places, nil
	}
	places, err := c.askRanks(ctx, t, values)
	if err == nil {
		in.rankings.keep(t.OID, values, places)
	}
	return places, err
}

func (c *Companion) askRanks(ctx context.Context, t sqltype.Type, values *vector.Vector) ([]uint32, error) {
	places := make([]uint32, values.Len())
	ranked, err := c.compute(ctx, sqltype.Settings{}, []sqltype.Type{t}, &vector.Batch{Rows: len(places), Columns: []*vector.Vector{values}},
		func(from string) string {
			return "SELECT n, dense_rank() OVER (ORDER BY c1) FROM (SELECT c1, row_number() OVER () AS n FROM " + from + " AS a) AS b"
		},
		[]sqltype.Type{sqltype.Int8, sqltype.Int8})
	if err != nil {
		return nil, err
	}
	for i, n := range ranked.Columns[0].Ints {
		places[n-1] = uint32(ranked.Columns[1].Ints[i] - 1)
	}
	return places, nil
}

// find ranks the values by an earlier list that has them all, or returns nil.
func (r *rankings) find(oid uint32, values *vector.Vector) []uint32 {
	r.mu.Lock()
	latest := r.latest
	r.mu.Unlock()
	var places []uint32
	for _, known := range latest {
		places = places[:0]
		for row := 0; known.oid == oid && row < values.Len(); row++ {
			place, ok := known.places[string(values.At(row))]
			if !ok {
				break
			}
			places = append(places, place)
		}
		if len(places) == values.Len() {
			taken := slices.Compact(slices.Sorted(slices.Values(places)))
			for i, place := range places {
				below, _ := slices.BinarySearch(taken, place)
				places[i] = uint32(below)
			}
			return places
		}
	}
	return nil
}

func (r *rankings) keep(oid uint32, values *vector.Vector, places []uint32) {
	added := ranking{oid, make(map[string]uint32, len(places))}
	for row, place := range places {
		added.places[string(values.At(row))] = place
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = append([]ranking{added}, r.latest[:min(len(r.latest), keptRankings-1)]...)
}
