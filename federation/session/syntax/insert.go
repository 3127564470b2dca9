package syntax

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"starcast/internal/codec"
)

// insertedRows names the rows of an INSERT's query where the statement needs a name for them.
const insertedRows = `"starcast rows"`

// insert finds the query of an INSERT. A literal there takes the type of its target
// column, which the query alone does not know, so literals stay in the statement.
func (p piece) insert(s *Statement, stmt *pg.InsertStmt) {
	s.Targets = append(targetsOfWith(stmt.WithClause), tableName(stmt.Relation))
	query := stmt.SelectStmt.GetSelectStmt()
	if query == nil || len(s.Targets) > 1 {
		return
	}
	name := p.at(stmt.Relation.Location)
	head, start := name-2, p.afterName(name)
	if len(stmt.Cols) > 0 {
		start = p.find(start, ')') + 1
	}
	start = p.find(start, queryStarts...)
	end := p.find(start, pg.Token_RETURNING)
	if stmt.OnConflictClause != nil {
		end = p.at(stmt.OnConflictClause.Location)
	}
	s.Kind = Store
	if p.kind(start) == pg.Token_VALUES && query.ValuesLists != nil && p.kind(end-1) == ')' &&
		query.SortClause == nil && query.LimitCount == nil && query.LimitOffset == nil {
		p.embedValues(s, head, start, end, len(query.ValuesLists) == 1)
		return
	}
	p.embed(s, head, start, end)
	if list := withLiterals(query.TargetList); list != nil && s.Query != "" {
		s.Before += "SELECT " + strings.Join(list, ", ") + " FROM ("
		s.After = "\n) " + columnsOf(len(list)) + s.After
	}
}

func columnName(i int) string { return "c" + strconv.Itoa(i+1) }

// columnsOf returns insertedRows with a list of so many columns.
func columnsOf(count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = columnName(i)
	}
	return insertedRows + " (" + strings.Join(names, ", ") + ")"
}

// withLiterals returns a select list that repeats the untyped literals of another,
// and reads the rest from its result. It returns nil if there are none, or a star
// hides their positions.
func withLiterals(targets []*pg.Node) (list []string) {
	found := false
	for i, target := range targets {
		value, item := target.GetResTarget().GetVal(), columnName(i)
		steps := slices.Concat(value.GetColumnRef().GetFields(), value.GetAIndirection().GetIndirection())
		switch literal := value.GetAConst(); {
		case len(steps) > 0 && steps[len(steps)-1].GetAStar() != nil:
			return nil
		case literal.GetIsnull():
			item, found = "NULL", true
		case literal.GetSval() != nil:
			item, found = codec.QuoteLiteral(literal.GetSval().Sval), true
		}
		list = append(list, item)
	}
	if !found {
		return nil
	}
	return list
}

// embedValues makes one SELECT of those items of a VALUES list that may read a
// table, and has the statement take them from its result.
func (p piece) embedValues(s *Statement, head, start, end int, oneRow bool) {
	var items [][2]int
	for _, item := range p.valuesItems(start, end) {
		if (piece{tokens: p.tokens[item[0]:item[1]]}).has(pg.Token_FROM, pg.Token_TABLE) {
			items = append(items, item)
		}
	}
	if items == nil {
		return
	}
	// One row may hold a set-returning function, and several may not.
	oneRow = oneRow && !(piece{tokens: p.tokens[start:end]}).has(pg.Token_DEFAULT)
	var after strings.Builder
	after.WriteString("\n) ")
	blanks, done := []int{head, start}, head
	if oneRow {
		after.WriteString(p.span(head, start) + " SELECT ")
		done = start + 2
	}
	for i, item := range items {
		if i == 0 {
			blanks = append(blanks, start+1, item[0])
		} else {
			comma := p.nextComma(items[i-1][1])
			blanks = append(blanks, items[i-1][1], comma, comma+1, item[0])
		}
		value := columnName(i)
		if !oneRow {
			value = "(SELECT " + value + " FROM " + insertedRows + ")"
		}
		after.WriteString(p.span(done, item[0]) + value)
		done = item[1]
	}
	query := p.without(append(blanks, done, len(p.tokens))...)
	if oneRow {
		after.WriteString(p.span(done, end-1) + " FROM " + insertedRows + " ")
		done = end
	}
	// The two keywords are equally long, so that positions hold.
	before := len(piece{text: p.text[:p.tokens[start].start], tokens: p.tokens}.without(head, start))
	s.Query = query[:before] + "SELECT" + query[before+len("VALUES"):]
	s.Before, s.After = "WITH "+columnsOf(len(items))+" AS (", after.String()+p.span(done, len(p.tokens))
}

func (p piece) nextComma(from int) int {
	return from + slices.IndexFunc(p.tokens[from:], func(t token) bool { return t.kind == ',' })
}

// valuesItems returns the tokens, from and up to, of each item of each row.
func (p piece) valuesItems(start, end int) (items [][2]int) {
	from, brackets := 0, 0
	for i := start; i < end; i++ {
		switch t := p.tokens[i]; {
		case t.kind == '[':
			brackets++
		case t.kind == ']':
			brackets--
		case t.kind == '(' && t.level == 0:
			from = i + 1
		case t.kind == ')' && t.level == 0, t.kind == ',' && t.level == 1 && brackets == 0:
			items, from = append(items, [2]int{from, i}), i+1
		}
	}
	return items
}
