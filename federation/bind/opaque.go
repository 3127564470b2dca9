package bind

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/federation/bind/nodetree"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// xmlTable is the TableFuncType of XMLTABLE. The other is JSON_TABLE, whose
// document comes in a node that is part of its syntax.
const xmlTable = 0

// opaque binds an expression of any kind: PostgreSQL prints it, with parameters
// in the places of its operands. Constants stay, as some syntax needs them.
func (x *binding) opaque(n nodetree.Node) *expr.Expr {
	var operands []*expr.Expr
	kept := []nodetree.Node{n}
	tree := n.Format(func(child nodetree.Node) (string, bool) {
		jsonTable := child.Tag() == "JSONEXPR" && child.FieldName() == "docexpr" && n.Int("functype") != xmlTable
		if !isExpression(child) || child.Tag() == "CONST" || jsonTable || readsCaseValue(child) {
			kept = append(kept, child)
			return "", false
		}
		operands = append(operands, x.expr(child))
		t := x.rawTypeOf(child)
		return fmt.Sprintf("{PARAM :paramkind 0 :paramid %d :paramtype %d :paramtypmod %d :paramcollid %d :location -1}",
			len(operands), t.oid, t.mod, t.collation), true
	})
	t := newTemplate(x.typeOf(n), "")
	t.fill(x.print(tree), operands)
	for _, part := range kept {
		x.account(&t.Expr, part)
	}
	return confine(&t.Expr)
}

// clauseType is the type of SQL that is no value, such as a FROM item or a
// window's frame. It has no literal, so the planner does not evaluate it.
var clauseType = sqltype.Of(sqltype.UnknownOID)

func newClause(text string) *template { return newTemplate(clauseType, text) }

// readsCaseValue reports whether n reads a value that a node above it provides,
// and so cannot be taken out of that node.
func readsCaseValue(n nodetree.Node) bool {
	tag := n.Tag()
	if tag == "CASETESTEXPR" {
		return true
	}
	if tag == "QUERY" {
		return false
	}
	for child := range n.Children() {
		switch child.FieldName() {
		case "elemexpr", "coercion":
			continue
		case "args":
			if tag == "CASEEXPR" {
				continue
			}
		}
		if readsCaseValue(child) {
			return true
		}
	}
	return false
}

// account records on e what a node that is part of its text depends on.
func (x *binding) account(e *expr.Expr, n nodetree.Node) {
	if isExpression(n) {
		t := x.typeOf(n)
		e.Reach = max(e.Reach, confine(&expr.Expr{Type: t}).Reach)
	}
	switch tag := n.Tag(); {
	case tag == "FUNCEXPR":
		e.Set = e.Set || n.Bool("funcretset")
		x.applies(e, n.OID("funcid"), n.OID("inputcollid"))
	case n.Field("opno").Exists():
		x.applies(e, x.operator(n.OID("opno")).Function, n.OID("inputcollid"))
	case tag == "ROWCOMPAREEXPR":
		collations := n.Ints("inputcollids")
		for i, operator := range n.Ints("opnos") {
			if collations[i] != 0 {
				x.collates(e, uint32(collations[i]), true)
			}
			e.Reach = max(e.Reach, functionReach(x.function(x.operator(uint32(operator)).Function), e))
		}
	case tag == "SQLVALUEFUNCTION" || tag == "XMLEXPR" || tag == "TABLEFUNC":
		e.Reach = max(e.Reach, expr.Session)
	case strings.HasPrefix(tag, "JSON"):
		e.Reach = max(e.Reach, expr.Peers)
	}
}

// fill adds SQL in which $1, $2, ... stand for operands.
func (t *template) fill(sql string, operands []*expr.Expr) {
	for {
		i := strings.IndexAny(sql, `'"$`)
		if i < 0 {
			t.text(sql)
			return
		}
		t.text(sql[:i])
		mark, rest := sql[i:i+1], sql[i+1:]
		if mark == "$" {
			sql = strings.TrimLeft(rest, "0123456789")
			position, _ := strconv.Atoi(rest[:len(rest)-len(sql)])
			t.arg(operands[position-1])
			continue
		}
		var quoted string
		for more := true; more; {
			var piece string
			piece, rest, _ = strings.Cut(rest, mark)
			quoted += piece
			if rest, more = strings.CutPrefix(rest, mark); more {
				quoted += mark
			}
		}
		if sql = rest; mark == "'" {
			t.text(codec.QuoteLiteral(quoted))
		} else {
			t.text(codec.QuoteName(quoted))
		}
	}
}

// printSQL calls pg_get_expr on a tree given as text, through a function that
// no other session ever sees, under settings that any server reads back. Money
// is read only under the client's locale.
const printSQL = `BEGIN;
SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601; SET LOCAL extra_float_digits = 3;
SET LOCAL search_path = ''; SET LOCAL standard_conforming_strings = on; SET LOCAL lc_monetary = %s;
CREATE FUNCTION pg_temp.print_tree(text, oid) RETURNS text LANGUAGE internal STRICT AS 'pg_get_expr';
SELECT pg_temp.print_tree(%s, 0);
ROLLBACK`

// maxRememberedTree bounds the size of a tree whose SQL is kept.
const maxRememberedTree = 4096

func (x *binding) print(tree string) string {
	q := question{text: fmt.Sprintf(printSQL, codec.QuoteLiteral(x.statement.Session.Settings.LCMonetary), codec.QuoteLiteral(tree))}
	if sql, ok := x.defined.get(q).(string); ok {
		return sql
	}
	var sql string
	err := x.binder.admin(x.ctx, func(conn *pgconn.PgConn) error {
		results, err := conn.Exec(x.ctx, q.text).ReadAll()
		if err != nil {
			_ = conn.Exec(x.ctx, "ROLLBACK").Close() // if this fails too, the connection is closed
			return err
		}
		sql = string(results[len(results)-2].Rows[0][0])
		return nil
	})
	if sqlerr.Is(err, sqlerr.InternalError) {
		err = sqlerr.New(sqlerr.FeatureNotSupported, "an expression is not supported in a query that reads federated tables").
			WithDetail("The companion could not print it: %s.", sqlerr.From(err).Message)
	}
	if check(err); len(tree) <= maxRememberedTree && !strings.Contains(sql, "::reg") && !strings.Contains(sql, "pg_temp") {
		x.defined.put(q, sql)
	}
	return sql
}
