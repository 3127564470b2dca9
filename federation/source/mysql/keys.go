package mysql

import (
	"cmp"
	"fmt"
	"slices"

	"starcast/federation/source"
	"starcast/internal/vector"
)

const (
	// maxListShare is the share of rows above which searching a list for each row
	// costs the server more than it saves in sending.
	maxListShare = 0.5
	// rowsPerKey is about how many rows can be sent in the time that a server
	// takes to parse, sort and plan one key.
	rowsPerKey = 4
	// shortList is never worth weighing.
	shortList = 100
)

// addKeys adds what is worthwhile of the key filters, most selective first, for
// a table of so many rows. It says in a few words each what it did.
func (w *conditions) addKeys(filters []source.KeyFilter, rows float64) (notes []string) {
	filters = slices.Clone(filters)
	slices.SortStableFunc(filters, func(a, b source.KeyFilter) int { return cmp.Compare(a.Selectivity, b.Selectivity) })
	for _, filter := range filters {
		c, keys := w.columns[filter.Column], filter.Values.Len()
		if keys == 0 {
			w.add("FALSE")
			return []string{c.Name + ": no keys"}
		}
		how := "not sent"
		bounds, gapless := c.keyRange(filter.Values)
		listed := !gapless && filter.Selectivity <= maxListShare && (keys <= shortList || float64(keys)*rowsPerKey < rows)
		if listed && w.addList(c, filter.Values) {
			how, rows = "as a list", rows*filter.Selectivity
		} else if bounds != "" && w.add(bounds) {
			how = "as a range"
		}
		notes = append(notes, fmt.Sprintf("%s: %d keys %s", c.Name, keys, how))
	}
	return notes
}

func (w *conditions) addList(c *column, keys *vector.Vector) bool {
	sql, ok := c.in(c.Type, keys, false, w.room)
	return ok && w.add(sql)
}

// keyRange returns a condition that passes all from the least key to the
// greatest, or "", and whether no other value lies between them.
func (c *column) keyRange(keys *vector.Vector) (sql string, gapless bool) {
	if !c.ordered() || keys.Kind != vector.Ints {
		return "", false
	}
	least, most := slices.Min(keys.Ints), slices.Max(keys.Ints)
	low, lowOK := c.literal(c.Type, keys, slices.Index(keys.Ints, least))
	high, highOK := c.literal(c.Type, keys, slices.Index(keys.Ints, most))
	if !lowOK || !highOK {
		return "", false
	}
	return c.operand() + " BETWEEN " + low + " AND " + high, uint64(most-least) == uint64(keys.Len()-1)
}
