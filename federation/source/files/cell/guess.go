// Package cell works out the types of columns that are written as text, and reads
// their values. It takes a type only if every value has it, and asks for an option
// rather than choose between two readings that differ.
package cell

import (
	"cmp"
	"fmt"
	"math/bits"
	"path"
	"strconv"
	"strings"

	"starcast/internal/config"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
)

// reading is a set of ways to read text.
type reading uint16

const (
	boolean reading = 1 << iota
	integer
	decimalPoint
	decimalComma
	dayFirst
	monthFirst
	yearFirst
	timeOfDay

	decimals = decimalPoint | decimalComma
	dates    = dayFirst | monthFirst | yearFirst
	readings = boolean | integer | decimals | dates | timeOfDay
)

var dateOrders = map[string]reading{"dmy": dayFirst, "mdy": monthFirst, "ymd": yearFirst}

// trait is a set of things that some value of a column showed.
type trait uint8

const (
	filled trait = 1 << iota
	hasComma
	unbracketed // so that a column of (1) and (2) is not taken for amounts
	timed
	zoned
	unzoned
	rounded
)

// Place is where a value is written.
type Place struct {
	File string
	Line int // 0 for a value in the file's path
}

func (p Place) String() string {
	if p.Line == 0 {
		return "the path of file " + strconv.Quote(p.File)
	}
	return "line " + strconv.Itoa(p.Line) + " of file " + strconv.Quote(p.File)
}

// Guess is what the values of a column have shown so far. Its zero value has seen none.
type Guess struct {
	ruledOut reading
	traits   trait
	// doubt is the first value that two readings take differently.
	doubt   string
	doubtAt Place
	// odd tells of the value that made text of a column that had a type until then.
	odd string
}

// isMissing reports whether text stands for NULL in a column that is not text.
func isMissing(text string) bool {
	return text == "" || !isDigit(text[0]) && isOneOf(text, "null", "na", "n/a", "#n/a", `\n`)
}

// Observe takes in a value that is not NULL.
func (g *Guess) Observe(text string, at Place) {
	if g.ruledOut == readings {
		return
	}
	if text = strings.TrimSpace(text); isMissing(text) {
		return
	}
	fits, differ := g.asNumber(text)
	if fits == 0 && g.ruledOut&dates != dates {
		fits, differ = g.asDate(text)
	}
	if fits == 0 && isOneOf(text, "true", "false") {
		fits = boolean
	}
	if fits == 0 {
		if m, ok := scanTime(text); ok && !m.rounded {
			fits = timeOfDay
		}
	}
	if differ && g.doubt == "" {
		g.doubt, g.doubtAt = strings.Clone(text), at
	}
	g.ruledOut |= readings &^ fits
	if g.ruledOut == readings && g.traits&filled != 0 {
		g.odd = fmt.Sprintf("Text, because line %d of %s has %.40q.", at.Line, path.Base(at.File), text)
	}
	g.traits |= filled | when(isDigit(text[len(text)-1]) || fits&decimals == 0, unbracketed)
}

func (g *Guess) asNumber(text string) (fits reading, differ bool) {
	if g.ruledOut&decimals == decimals {
		return 0, false
	}
	point, ok := scanNumber(text, '.')
	switch {
	case point.code:
		return 0, false
	case ok && point.whole:
		if point.long {
			if _, err := strconv.ParseInt(canonical(text, '.'), 10, 64); err != nil {
				return decimals, false
			}
		}
		return integer | decimals, false
	case ok:
		fits = decimalPoint
	case isSpecial(text):
		return decimals, false
	}
	if _, ok := scanNumber(text, ','); ok {
		fits |= decimalComma
	}
	if strings.Contains(text, ",") {
		g.traits |= hasComma
	}
	return fits, fits == decimals && strings.ContainsAny(text, ".,")
}

func (g *Guess) asDate(text string) (fits reading, differ bool) {
	var found moment
	for order := dayFirst; order <= yearFirst; order <<= 1 {
		m, ok := scanMoment(text, order)
		if !ok {
			continue
		}
		differ = differ || fits != 0 && m.days != found.days
		if found, fits = m, fits|order; strings.IndexAny(text, "-/.") == 4 && isDigit(text[0]) && isDigit(text[2]) {
			fits = dates // the year comes first in any order
			break
		}
	}
	if fits != 0 {
		g.traits |= when(found.timed, timed) | when(found.zoned, zoned) | when(!found.zoned, unzoned) | when(found.rounded, rounded)
	}
	return fits, differ
}

func when(condition bool, t trait) trait {
	if condition {
		return t
	}
	return 0
}

// Merge takes in what another part of the column has shown.
func (g *Guess) Merge(other Guess) {
	g.ruledOut, g.traits = g.ruledOut|other.ruledOut, g.traits|other.traits
	if g.odd = cmp.Or(g.odd, other.odd); g.doubt == "" {
		g.doubt, g.doubtAt = other.doubt, other.doubtAt
	}
}

// Fits reports whether g has seen values of a type other than text, and text is one too.
func (g Guess) Fits(text string) bool {
	had := g.traits&filled != 0
	g.Observe(text, Place{})
	return had && g.ruledOut != readings && !isMissing(text)
}

// Decide returns a parser for each column of a table. A column that leaves a doubt
// follows the options, or else the columns that leave none. With semicolons between
// the fields, a point is as likely to set off thousands as decimals.
func Decide(names []string, guesses []Guess, options config.File, semicolons bool) ([]Parser, error) {
	var shown reading
	for _, g := range guesses {
		if left := decimals &^ g.ruledOut; left == decimalPoint || left == decimalComma && g.traits&hasComma != 0 {
			shown |= left
		}
		if left := dates &^ g.ruledOut; bits.OnesCount16(uint16(left)) == 1 {
			shown |= left
		}
	}
	parsers := make([]Parser, len(names))
	for i, g := range guesses {
		p, err := declared(names[i], options)
		if err != nil {
			return nil, err
		}
		var left reading
		if p.Type.OID == 0 {
			left = g.allowed(options, shown, semicolons)
			p.Type, p.Comment = g.sqlType(left), g.odd
		} else {
			left = readings &^ g.ruledOut
		}
		switch p.Type.OID {
		case sqltype.Int2OID, sqltype.Int4OID, sqltype.Int8OID, sqltype.NumericOID, sqltype.Float4OID, sqltype.Float8OID:
			p.mark, err = g.decimalMark(names[i], left, shown, options, semicolons)
		case sqltype.DateOID, sqltype.TimestampOID, sqltype.TimestamptzOID:
			p.order, err = g.dateOrder(names[i], left, shown, options)
		}
		if err != nil {
			return nil, err
		}
		parsers[i] = p
	}
	return parsers, nil
}

// allowed returns the readings that fit the values and the options.
func (g *Guess) allowed(options config.File, shown reading, semicolons bool) reading {
	left := readings &^ g.ruledOut
	switch {
	case options.Decimal == ',':
		left &^= decimalPoint
	case options.Decimal == '.' || g.traits&hasComma == 0 && shown&decimalComma == 0 && !semicolons:
		left &^= decimalComma // 10.100.200 is no number unless commas are in use
	}
	if order := dateOrders[options.DateOrder]; order != 0 {
		left &^= dates &^ order
	}
	return left
}

func (g *Guess) sqlType(left reading) sqltype.Type {
	switch {
	case g.traits&unbracketed == 0:
	case left&boolean != 0:
		return sqltype.Bool
	case left&integer != 0:
		return sqltype.Int8
	case left&decimals != 0:
		return sqltype.Numeric
	case left&timeOfDay != 0:
		return sqltype.Time
	case left&dates == 0 || g.traits&rounded != 0:
	case g.traits&timed == 0:
		return sqltype.Date
	case g.traits&zoned == 0:
		return sqltype.Timestamp
	case g.traits&unzoned == 0:
		return sqltype.Timestamptz
	}
	return sqltype.Text
}

// settle narrows the readings of a family to one, or returns 0.
func (g *Guess) settle(family, left, shown reading) reading {
	left = cmp.Or(left&family, family)
	if first := left & -left; left == first || g.doubt == "" {
		return first
	}
	if left &= shown; left == left&-left {
		return left
	}
	return 0
}

func (g *Guess) decimalMark(column string, left, shown reading, options config.File, semicolons bool) (byte, error) {
	if options.Decimal != 0 {
		return byte(options.Decimal), nil
	}
	switch settled := g.settle(decimals, left, shown); {
	case settled == decimalComma:
		return ',', nil
	case settled == decimalPoint || g.traits&hasComma == 0 && !semicolons:
		return '.', nil
	}
	return 0, g.ambiguous("number", column).WithHint(`Set decimal to "." or "," for the file, or give the column the type text under columns.`)
}

func (g *Guess) dateOrder(column string, left, shown reading, options config.File) (reading, error) {
	if order := cmp.Or(dateOrders[options.DateOrder], g.settle(dates, left, shown)); order != 0 {
		return order, nil
	}
	return 0, g.ambiguous("date", column).WithHint("Set date_order to dmy, mdy or ymd for the file, or give the column the type text under columns.")
}

func (g *Guess) ambiguous(what, column string) *sqlerr.Error {
	return sqlerr.New(sqlerr.InvalidTextRepresentation, "%s %q in column %q, %s, can be read in two ways", what, g.doubt, column, g.doubtAt)
}
