package syntax

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"starcast/internal/sqlerr"
)

// classify describes the piece, whose tree is node; nil stands for a plain SELECT.
func (p piece) classify(node *pg.Node) *Statement {
	s := &Statement{Text: p.text, Offset: p.offset}
	p.noteWords(s)
	switch n := node.GetNode().(type) {
	case nil:
		p.selectRows(s, nil)
	case *pg.Node_SelectStmt:
		p.selectRows(s, n.SelectStmt)
	case *pg.Node_InsertStmt:
		p.insert(s, n.InsertStmt)
	case *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt:
		s.Targets = targets(node)
	case *pg.Node_CreateTableAsStmt:
		p.createTableAs(s, n.CreateTableAsStmt)
	case *pg.Node_DeclareCursorStmt:
		s.Kind, s.Name = Store, n.DeclareCursorStmt.Portalname
		p.embed(s, 0, p.find(0, pg.Token_FOR)+1, len(p.tokens))
		s.Refusal = deferredSetting(s)
	case *pg.Node_CopyStmt:
		p.copy(s, n.CopyStmt)
	case *pg.Node_ExplainStmt:
		s.Kind, s.Options = Explain, options(n.ExplainStmt.Options)
		p.wrap(s, p.explained(n.ExplainStmt), n.ExplainStmt.Query)
	case *pg.Node_PrepareStmt:
		s.Kind, s.Name = Prepare, n.PrepareStmt.Name
		p.wrap(s, p.find(0, pg.Token_AS)+1, n.PrepareStmt.Query)
	case *pg.Node_ExecuteStmt:
		s.Kind, s.Name, s.Arguments = Execute, n.ExecuteStmt.Name, p.span(p.find(0, '('), len(p.tokens))
	case *pg.Node_DeallocateStmt:
		s.Kind, s.Name = Deallocate, n.DeallocateStmt.Name
	case *pg.Node_FetchStmt:
		s.Kind, s.Name = Fetch, n.FetchStmt.Portalname
	case *pg.Node_ClosePortalStmt:
		s.Kind, s.Name = Close, n.ClosePortalStmt.Portalname
	case *pg.Node_DiscardStmt:
		if n.DiscardStmt.Target == pg.DiscardMode_DISCARD_ALL {
			s.Kind = DiscardAll
		}
	case *pg.Node_VariableSetStmt:
		s.Settings = []string{strings.ToLower(n.VariableSetStmt.Name)}
	case *pg.Node_TransactionStmt:
		p.transaction(s, n.TransactionStmt)
	default:
		s.Refusal = cmp.Or(p.refusal(node), deferredSetting(s))
	}
	return s
}

// embed records that the tokens from start up to end are a query, and that
// those from head on are the statement around it. Any before head are a WITH.
func (p piece) embed(s *Statement, head, start, end int) {
	if p.has(pg.Token_FROM, pg.Token_TABLE) {
		s.Query = p.without(head, start, end, len(p.tokens))
		s.Before, s.After = p.span(head, start)+" ", "\n"+p.span(end, len(p.tokens))
	}
}

// wrap records that the statement holds another from the given token on.
func (p piece) wrap(s *Statement, start int, inner *pg.Node) {
	s.Inner = p.from(start).classify(inner)
	s.Refusal = s.Inner.Refusal
}

func (p piece) selectRows(s *Statement, stmt *pg.SelectStmt) {
	s.Targets = targetsOfWith(stmt.GetWithClause())
	for stmt.GetLarg() != nil {
		stmt = stmt.Larg
	}
	into := stmt.GetIntoClause()
	switch {
	case into != nil && !temporary(into.Rel):
		s.Refusal = readOnly("SELECT INTO")
	case len(s.Targets) > 0:
	case into != nil:
		name := p.at(into.Rel.Location)
		start := name
		for start > 0 && p.kind(start) != pg.Token_INTO {
			start--
		}
		s.Kind, s.Query = Store, p.without(start, p.afterName(name))
		s.Before = "CREATE TEMP TABLE " + tableName(into.Rel) + " AS "
	default:
		s.Kind = Select
		if p.has(pg.Token_FROM, pg.Token_TABLE, pg.Token_TYPECAST, pg.Token_CAST) {
			s.Query, s.Literals = p.text, p.literals()
		}
	}
}

func (p piece) createTableAs(s *Statement, stmt *pg.CreateTableAsStmt) {
	query := stmt.Query.GetSelectStmt()
	s.Targets = targetsOfWith(query.GetWithClause())
	switch {
	case !temporary(stmt.Into.Rel) || stmt.Objtype != pg.ObjectType_OBJECT_TABLE:
		s.Refusal = readOnly(p.command())
	case query != nil && !stmt.Into.SkipData && len(s.Targets) == 0:
		end := len(p.tokens)
		if p.kind(end-2) == pg.Token_WITH && p.kind(end-1) == pg.Token_DATA_P {
			end -= 2
		}
		s.Kind = Store
		p.embed(s, 0, p.find(0, pg.Token_AS)+1, end)
	}
}

func (p piece) copy(s *Statement, stmt *pg.CopyStmt) {
	// The grammar takes STDIN and STDOUT as no file name; an empty name is a file.
	direction := p.find(0, pg.Token_TO, pg.Token_FROM)
	if next := p.kind(direction + 1); next != pg.Token_STDIN && next != pg.Token_STDOUT {
		s.Refusal = sqlerr.New(sqlerr.InsufficientPrivilege, "permission denied to COPY to or from a file or program").
			WithHint("Anyone can COPY to stdout or from stdin. psql's \\copy command also works for anyone.")
		return
	}
	s.Options = options(stmt.Options)
	switch {
	case stmt.IsFrom:
		s.Targets = []string{tableName(stmt.Relation)}
	case stmt.Query != nil:
		if s.Targets = targets(stmt.Query); len(s.Targets) == 0 {
			s.Kind = CopyOut
			p.embed(s, 0, 2, direction-1)
		}
	default:
		var columns []string
		for _, column := range stmt.Attlist {
			columns = append(columns, quote(column.GetString_().GetSval()))
		}
		if columns == nil {
			columns = []string{"*"}
		}
		s.Kind, s.Query = CopyOut, "SELECT "+strings.Join(columns, ", ")+" FROM "+tableName(stmt.Relation)
		s.WholeTable, s.Before, s.After = true, "COPY (", "\n) "+p.span(direction, len(p.tokens))
		if p.kind(1) == pg.Token_BINARY {
			s.After = "\n) TO STDOUT BINARY " + p.span(direction+2, len(p.tokens))
		}
	}
}

// explained returns the first token of the statement that is explained.
func (p piece) explained(stmt *pg.ExplainStmt) int {
	if len(stmt.Options) > 0 && p.kind(1) == '(' {
		return p.find(0, ')') + 1
	}
	return 1 + len(stmt.Options)
}

func (p piece) transaction(s *Statement, stmt *pg.TransactionStmt) {
	switch stmt.Kind {
	case pg.TransactionStmtKind_TRANS_STMT_BEGIN, pg.TransactionStmtKind_TRANS_STMT_START:
		s.Kind = Begin
	case pg.TransactionStmtKind_TRANS_STMT_COMMIT, pg.TransactionStmtKind_TRANS_STMT_ROLLBACK:
		s.Kind = End
	case pg.TransactionStmtKind_TRANS_STMT_SAVEPOINT:
		s.Kind, s.Name = Savepoint, "SAVEPOINT"
	case pg.TransactionStmtKind_TRANS_STMT_RELEASE:
		s.Kind, s.Name = Savepoint, "RELEASE SAVEPOINT"
	case pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:
		s.Kind, s.Name = Savepoint, "ROLLBACK TO SAVEPOINT"
	default:
		s.Refusal = sqlerr.New(sqlerr.FeatureNotSupported, "prepared transactions are not supported")
	}
}

// targets returns the tables that a statement writes, its WITH queries included.
func targets(node *pg.Node) []string {
	var write interface {
		GetRelation() *pg.RangeVar
		GetWithClause() *pg.WithClause
	}
	switch n := node.GetNode().(type) {
	case *pg.Node_InsertStmt:
		write = n.InsertStmt
	case *pg.Node_UpdateStmt:
		write = n.UpdateStmt
	case *pg.Node_DeleteStmt:
		write = n.DeleteStmt
	case *pg.Node_MergeStmt:
		write = n.MergeStmt
	default:
		return targetsOfWith(node.GetSelectStmt().GetWithClause())
	}
	return append(targetsOfWith(write.GetWithClause()), tableName(write.GetRelation()))
}

func targetsOfWith(with *pg.WithClause) (names []string) {
	for _, cte := range with.GetCtes() {
		names = slices.Concat(names, targets(cte.GetCommonTableExpr().GetCtequery()))
	}
	return names
}

func tableName(table *pg.RangeVar) string {
	return quote(table.Catalogname, table.Schemaname, table.Relname)
}

// options reads a list of options. The value of one that is repeated, or is a
// list, is a zero byte, which no option accepts.
func options(list []*pg.Node) map[string]string {
	values := map[string]string{}
	for _, node := range list {
		option, value := node.GetDefElem(), "\x00"
		switch arg := option.GetArg().GetNode().(type) {
		case nil:
			value = "true"
		case *pg.Node_Boolean:
			value = strconv.FormatBool(arg.Boolean.Boolval)
		case *pg.Node_Integer:
			value = strconv.Itoa(int(arg.Integer.Ival))
		case *pg.Node_String_:
			value = arg.String_.Sval
		}
		if _, repeated := values[option.GetDefname()]; repeated {
			value = "\x00"
		}
		values[option.GetDefname()] = value
	}
	return values
}
