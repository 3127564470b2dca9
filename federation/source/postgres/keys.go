package postgres

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"starcast/federation/source"
	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// What a PostgreSQL 15 backend spends, in nanoseconds, measured on a fact table
// of Star Schema Benchmark's shape. Scanning a row takes 35.
const (
	sendCost       = 120 // a row of four integers through COPY
	rangeCost      = 4   // a row
	bitmapCost     = 9   // a row
	hashedListCost = 18  // a row
	linearListCost = 2.3 // a row and key
	bitCost        = 1   // once, to parse a bit of a bitmap
	keyCost        = 70  // once, to parse and hash a key of a list
)

const (
	// minHashedList is the shortest list that PostgreSQL hashes.
	minHashedList = 9
	// maxListBytes and maxBitmapBits keep a statement to a few megabytes.
	maxListBytes  = 8 << 20
	maxBitmapBits = 1 << 24
	// indexShare is the share of rows below which an index beats a split scan.
	indexShare = 0.02
	// maxPruningList is the longest list that is worth planning each partition for.
	maxPruningList = 100
)

// target is the table and server that key filters are planned for.
type target struct {
	rows              float64
	hashesLists, utf8 bool
}

// keyPlan is how a scan applies its key filters. The conditions pass every row
// that has a listed key, and may pass a few others.
type keyPlan struct {
	conditions []string
	notes      []string
	// lookup says that an index will serve one of the conditions.
	lookup bool
}

// planKeys gives each filter, most selective first, its cheapest form.
//
// Ranges, and lists that could use an index or prune partitions, are shown to
// the planner. The other tests go inside one COALESCE, where they run in our
// order and are not estimated key by key, which costs more than parsing them.
func planKeys(t *source.Table, filters []source.KeyFilter, on target) (plan keyPlan) {
	filters = slices.Clone(filters)
	slices.SortStableFunc(filters, func(a, b source.KeyFilter) int { return cmp.Compare(a.Selectivity, b.Selectivity) })
	var hidden []string
	for _, filter := range filters {
		column := t.Columns[filter.Column]
		k := newKeySet(column, filter, on)
		if k != nil && k.values.Len() == 0 {
			return keyPlan{conditions: []string{"false"}, notes: []string{column.Name + ": no keys"}, lookup: true}
		}
		var form keyForm
		if k != nil {
			form = k.choose(t, on)
		}
		var how []string
		if form.ranged {
			plan.conditions, how = append(plan.conditions, k.rangeSQL()), append(how, "range")
		}
		switch {
		case form.bitmapBits > 0:
			hidden, how = append(hidden, k.bitmapSQL(form.bitmapBits)), append(how, "bitmap")
		case form.listed && form.shown:
			plan.conditions, how = append(plan.conditions, k.listSQL()), append(how, "list")
		case form.listed:
			hidden, how = append(hidden, k.listSQL()), append(how, "list")
		}
		if how == nil {
			plan.notes = append(plan.notes, fmt.Sprintf("%s: %d keys not sent", column.Name, filter.Values.Len()))
			continue
		}
		plan.notes = append(plan.notes, fmt.Sprintf("%s: %d keys as %s", column.Name, k.values.Len(), strings.Join(how, " and ")))
		plan.lookup = plan.lookup || k.servedByIndex()
		on.rows *= k.selectivity
	}
	if len(hidden) > 0 {
		plan.conditions = append(plan.conditions, "COALESCE("+strings.Join(hidden, " AND ")+", false)")
	}
	return plan
}

// keySet is the keys of a filter that the column can hold.
type keySet struct {
	column      source.Column
	values      *vector.Vector
	selectivity float64
	// ordered says that the values are sorted Ints, in the order of their type.
	ordered bool
}

// newKeySet returns nil if the keys cannot be sent.
func newKeySet(column source.Column, filter source.KeyFilter, on target) *keySet {
	k := &keySet{column: column, values: filter.Values, selectivity: min(max(filter.Selectivity, 0), 1)}
	low, high := int64(math.MinInt64), int64(math.MaxInt64)
	switch column.Type.OID {
	case sqltype.Int2OID:
		low, high, k.ordered = math.MinInt16, math.MaxInt16, true
	case sqltype.Int4OID:
		low, high, k.ordered = math.MinInt32, math.MaxInt32, true
	case sqltype.Int8OID, sqltype.DateOID, sqltype.TimestampOID, sqltype.TimestamptzOID:
		k.ordered = true
	case sqltype.TextOID, sqltype.VarcharOID, sqltype.BPCharOID:
		// Another encoding may lack a key's characters, which would be an error.
		if !on.utf8 && slices.ContainsFunc(k.values.Data, func(b byte) bool { return b >= utf8.RuneSelf }) {
			return nil
		}
	case sqltype.BoolOID, sqltype.NumericOID, sqltype.UUIDOID, sqltype.ByteaOID, sqltype.TimeOID:
	default:
		return nil
	}
	if k.ordered {
		ints := slices.DeleteFunc(slices.Clone(k.values.Ints), func(n int64) bool { return n < low || n > high })
		slices.Sort(ints)
		k.values = &vector.Vector{Kind: vector.Ints, Ints: ints}
	}
	return k
}

func (k *keySet) servedByIndex() bool {
	return k.column.Indexed && k.selectivity < indexShare && k.operand() == name(k.column)
}

// keyForm is a way to test for keys: a range or not, and then a bitmap, a list
// or nothing. The zero form sends no test.
type keyForm struct {
	ranged, listed, shown bool
	bitmapBits            int64
}

// choose returns the form that costs the server least, counting the rows that
// it sends in vain.
func (k *keySet) choose(t *source.Table, on target) (best keyForm) {
	n := float64(k.values.Len())
	fits := k.values.Size() < maxListBytes/3 // text takes up to three times the room
	// inRange estimates the share of rows within the keys' range, as if every
	// value there were as common as a key.
	inRange, span := 1.0, math.Inf(1)
	if k.ordered {
		span = float64(uint64(k.values.Ints[len(k.values.Ints)-1]-k.values.Ints[0])) + 1
		inRange = min(1, max(k.selectivity, 1e-9)*span/n)
	}
	// What lies below a view or a foreign table may have indexes of its own.
	opaque := t.Kind == source.View || t.Kind == source.Foreign
	if k.servedByIndex() || k.selectivity < 0.5 && (opaque || t.Kind == source.Partitioned && n <= maxPruningList) {
		if span == n && n > 1 {
			return keyForm{ranged: true}
		}
		if fits && (on.hashesLists || n <= maxPruningList) {
			return keyForm{listed: true, shown: true}
		}
	}

	listCost := 4 + linearListCost*n
	if on.hashesLists && n >= minHashedList {
		listCost = hashedListCost
	}
	size, falseShare := k.bitmapSize(span)
	least := on.rows * (1 - k.selectivity) * sendCost
	consider := func(form keyForm, once, perRow float64) {
		if cost := once + on.rows*perRow; cost < least {
			best, least = form, cost
		}
	}
	for _, ranged := range []bool{false, true} {
		reach, first := 1.0, 0.0
		if ranged {
			if !k.ordered {
				break
			}
			reach, first = inRange, rangeCost
			consider(keyForm{ranged: true}, 0, first+(reach-k.selectivity)*sendCost)
		}
		if fits {
			consider(keyForm{ranged: ranged, listed: true}, n*keyCost, first+reach*listCost)
		}
		if size > 0 {
			// Within the range, a bitmap that spans it is exact.
			exposed := reach - k.selectivity
			if span <= float64(size) {
				exposed = reach - inRange
			}
			consider(keyForm{ranged: ranged, bitmapBits: size}, float64(size)*bitCost, first+reach*bitmapCost+exposed*falseShare*sendCost)
		}
	}
	return best
}

// bitmapSize returns the bits of a bitmap on the keys' low bits, or 0, and the
// share of values beyond its span that would pass by chance.
func (k *keySet) bitmapSize(span float64) (size int64, falseShare float64) {
	if !k.column.Type.IsInteger() {
		return 0, 0
	}
	// Sparse keys get 64 bits each; dense ones are exact with fewer.
	n := float64(k.values.Len())
	wanted := max(64*n, 1024)
	if span <= 4*wanted {
		wanted = max(span, min(wanted, 1<<16))
	}
	size = 1 << bits.Len64(uint64(min(wanted, maxBitmapBits))-1)
	// Keys that collide with each other, as when their low bits are a fixed tag,
	// collide with other values just as often.
	set := 0
	for _, b := range k.bitmap(size) {
		set += bits.OnesCount8(b)
	}
	return size, min(1, max(n/float64(size), 2*(1-float64(set)/n)))
}

// bitmap numbers bits as get_bit does: for a bytea, which takes a bigint
// position, from a byte's low end; for a bit string from its high end.
func (k *keySet) bitmap(size int64) []byte {
	flip := int64(7)
	if k.column.Type.OID == sqltype.Int8OID {
		flip = 0
	}
	bitmap := make([]byte, size/8)
	for _, key := range k.values.Ints {
		at := key & (size - 1)
		bitmap[at>>3] |= 1 << (at&7 ^ flip)
	}
	return bitmap
}

// bitmapSQL masks the key rather than checking its bounds, which saves the
// server two calls a row.
func (k *keySet) bitmapSQL(size int64) string {
	digits := hex.EncodeToString(k.bitmap(size))
	if k.column.Type.OID == sqltype.Int8OID {
		return fmt.Sprintf(`get_bit(E'\\x%s'::bytea, %s & %d::int8) = 1`, digits, k.operand(), size-1)
	}
	return fmt.Sprintf("get_bit(X'%s', %s::int4 & %d) = 1", digits, k.operand(), size-1)
}

func (k *keySet) operand() string { return value(k.column) }

// listSQL leaves the literal untyped, so that it takes the column's exact type.
// With any other, the server neither hashes the list nor uses an index.
func (k *keySet) listSQL() string {
	text, ok := codec.ArrayText(k.carrier(), k.values)
	if !ok {
		return "true"
	}
	return k.operand() + " = ANY (" + codec.QuoteLiteral(text) + ")"
}

func (k *keySet) rangeSQL() string {
	literal := func(row int) string {
		text, _ := codec.Text(k.carrier(), codec.Binary(nil, k.values, k.carrier(), row))
		return codec.QuoteLiteral(text)
	}
	return k.operand() + " BETWEEN " + literal(0) + " AND " + literal(k.values.Len()-1)
}

func (k *keySet) carrier() sqltype.Type { return sqltype.Of(k.column.Type.OID) }
