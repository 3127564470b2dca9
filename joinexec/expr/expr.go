// Package expr is the typed form of a scalar expression. The binder makes it,
// the planner moves it, package eval runs it, and the deparser writes it as SQL.
// Expressions are immutable and may be shared.
package expr

import "starcast/internal/sqltype"

// ColumnID names a column. It is unique within a statement and never zero.
type ColumnID int32

// Column is a column of a plan's rows.
type Column struct {
	ID   ColumnID
	Type sqltype.Type
}

// Assignment defines a column as the value of an expression.
type Assignment struct {
	ID   ColumnID
	Expr *Expr
}

// Column returns the column that a defines.
func (a Assignment) Column() Column { return Column{ID: a.ID, Type: a.Expr.Type} }

// SortKey is one item of an ORDER BY, under the collation of Expr's type.
type SortKey struct {
	Expr       *Expr
	Descending bool `json:",omitempty"`
	NullsFirst bool `json:",omitempty"`
	// Using names an ordering operator of pg_catalog other than < and >, in the
	// place of Descending. Only the companion sorts by one.
	Using string `json:"-"`
}

// Op is the kind of an expression.
type Op uint8

// The kinds of expression. Every implicit cast is written out, so the name of
// an operator or function and the types of its arguments identify it.
const (
	OpColumn    Op = iota // the value of Column
	OpConst               // Value in binary format, or NULL if Null
	OpOperator            // pg_catalog's operator Name, prefix or infix
	OpFunction            // pg_catalog's function Name
	OpCast                // Args[0] as Type; a change of collation alone is a cast too
	OpAnd                 // any number of Args
	OpOr                  // any number of Args
	OpNot                 //
	OpIsNull              // on a value that is not a row
	OpIsTrue              // never NULL; IS FALSE and the like are made from it
	OpDistinct            // Args[0] IS DISTINCT FROM Args[1]
	OpCase                // condition, result, condition, result, ..., else
	OpCoalesce            //
	OpNullIf              //
	OpGreatest            //
	OpLeast               //
	OpAny                 // Args[0] Name Args[1] OR Args[0] Name Args[2] ...: IN, and ANY of a list
	OpAll                 // the same with AND: NOT IN, and ALL of a list
	OpRow                 // ROW(Args...)
	OpOpaque              // anything else: Parts[0] Args[0] Parts[1] ... is its SQL
	OpSubquery            // entry Subquery of the statement's list; Args are the left side of ANY or ALL
	OpIntrinsic           // a function Name of Starcast's own, which has no SQL
)

// Reach says where an expression means what it means in the client's session.
// Larger values are more confined.
type Reach uint8

const (
	// Anywhere includes the upstreams, given the client's sqltype.Settings.
	Anywhere Reach = iota
	// Peers is any peer or its companion. The expression depends on a locale,
	// on users' types or on the server's version.
	Peers
	// Session is the client's own connection to the companion. The expression
	// reads the clock, roles, settings or catalogs, but is stable in a statement.
	Session
	// Volatile is Session, and evaluated as many times as the query says.
	Volatile
)

// Expr is a node of an expression.
type Expr struct {
	Op   Op
	Type sqltype.Type
	Args []*Expr `json:",omitempty"`

	Column   ColumnID `json:",omitempty"`
	Value    []byte   `json:",omitempty"`
	Null     bool     `json:",omitempty"`
	Name     string   `json:",omitempty"`
	Parts    []string `json:",omitempty"`
	Subquery int      `json:",omitempty"`

	// The remaining fields describe this node alone, not its arguments.

	Reach Reach `json:",omitempty"`
	// Strict promises NULL if any argument is NULL.
	Strict bool `json:",omitempty"`
	// Collated marks a result that depends on a collation: order, case mapping,
	// ILIKE or regular expressions, but not plain equality or LIKE. Collation is
	// the one in force, spelled as in sqltype.Type.
	Collated  bool   `json:",omitempty"`
	Collation string `json:",omitempty"`
	// Set marks a set-returning call.
	Set bool `json:",omitempty"`
}
