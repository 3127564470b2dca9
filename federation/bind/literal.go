package bind

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	"starcast/federation/bind/nodetree"
	"starcast/internal/sqltype"
)

// Change is a literal of a statement that another statement has in its place.
type Change struct {
	// Location is the byte at which the literal starts.
	Location int
	// Quoted says that both are strings, which are given without their quotes.
	// Otherwise they are the digits of integers.
	Quoted   bool
	From, To string
}

// With returns the analysis of a statement that differs from s only by some
// changes, or nil if it takes the companion to tell. A literal can be changed
// if it became a constant of one of a few types, whose value PostgreSQL has not
// looked at: not a position in ORDER BY, a typmod, or part of a key.
func (s *Statement) With(changes []Change) *Statement {
	again := s.again()
	if again.Session.quarterHour() != s.Session.quarterHour() {
		return nil
	}
	if len(changes) == 0 {
		return again
	}
	keyed, constants := map[string]bool{}, map[int][]nodetree.Node{}
	for n := range s.tree.Structures() {
		if n.Tag() == "CONST" {
			constants[n.Int("location")] = append(constants[n.Int("location")], n)
		}
		for part := range keyOf(n).Structures() {
			if part.Tag() == "CONST" {
				keyed[string(part.Datum())] = true
			}
		}
	}
	datums := map[nodetree.Node]nodetree.Datum{}
	for _, change := range changes {
		if constants[change.Location] == nil {
			return nil
		}
		for _, n := range constants[change.Location] {
			oid := n.OID("consttype")
			from, to := literalDatum(oid, change.From, change.Quoted), literalDatum(oid, change.To, change.Quoted)
			if to == nil || from == nil || !bytes.Equal(from, n.Datum()) || n.Int("consttypmod") != -1 || keyed[string(from)] || keyed[string(to)] {
				return nil
			}
			datums[n] = nodetree.Datum{Length: n.Int("constlen"), Bytes: to}
		}
	}
	var err error
	if again.tree, err = s.tree.WithDatums(datums); err != nil {
		return nil
	}
	return again
}

// quarterHour numbers the period in which an analysis holds, as no time zone's date
// changes within it. A timetz literal takes its offset from the date of analysis.
func (s *Session) quarterHour() uint64 {
	return network.Uint64(s.now) / uint64(15*time.Minute/time.Microsecond)
}

// keyOf returns what n groups, sorts or frames by, if anything. The analyser
// compares those expressions with others, and keeps one of two that are equal.
func keyOf(n nodetree.Node) nodetree.Node {
	switch tag := n.Tag(); {
	case tag == "WINDOWCLAUSE", tag == "TARGETENTRY" && n.Int("ressortgroupref") != 0:
		return n
	case tag == "RANGETBLENTRY":
		return n.Field("groupexprs")
	}
	return nodetree.Node{}
}

// literalDatum returns a literal's value as the server stores it, or nil if the
// type or the spelling is not one that means the same under all settings.
func literalDatum(oid uint32, text string, quoted bool) []byte {
	const daySeconds = 24 * 60 * 60
	switch {
	case !quoted && oid == sqltype.Int4OID:
		if n, err := strconv.ParseInt(text, 10, 32); err == nil {
			return native.AppendUint64(nil, uint64(n))
		}
	case quoted && oid == sqltype.DateOID:
		if day, err := time.Parse(time.DateOnly, text); err == nil && day.Year() > 0 {
			return native.AppendUint64(nil, uint64((day.Unix()-postgresEpoch/1e6)/daySeconds))
		}
	case quoted && slices.Contains([]uint32{sqltype.TextOID, sqltype.VarcharOID, sqltype.BPCharOID}, oid):
		header := uint32(4 + len(text))
		if little {
			header <<= 2
		}
		return append(native.AppendUint32(nil, header), text...)
	}
	return nil
}
