// Package bind turns a SELECT into a logical.Query. It resolves no name and
// infers no type itself: it reads the tree that the companion's own analyser
// makes, on the client's connection, for any PostgreSQL from 15 on.
package bind

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/federation/bind/hint"
	"starcast/federation/bind/nodetree"
	"starcast/federation/catalog"
	"starcast/federation/logical"
	"starcast/internal/sqlerr"
	"starcast/joinexec/expr"
)

// Admin lends a superuser's connection to the companion.
type Admin func(ctx context.Context, use func(*pgconn.PgConn) error) error

// Shadows says which of the companion's relations are federated tables. It is
// comparable, and a different value whenever OIDs may have changed meaning.
type Shadows interface {
	// Table returns the table that a relation stands for, or nil.
	Table(oid uint32) *catalog.Table
}

// Binder binds statements, and remembers what it has learnt of the companion's
// catalog. It is safe for concurrent use.
type Binder struct {
	admin Admin
	// builtin is good for ever.
	builtin memo

	mu sync.Mutex
	// defined is good for as long as shadows is current.
	defined *memo
	shadows Shadows
}

// New returns a Binder for the companion that admin reaches.
func New(admin Admin) *Binder { return &Binder{admin: admin} }

func (b *Binder) memoFor(shadows Shadows) *memo {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.defined == nil || b.shadows != shadows {
		b.defined, b.shadows = new(memo), shadows
	}
	return b.defined
}

// binding is the state of one call of Bind.
type binding struct {
	ctx       context.Context
	binder    *Binder
	conn      Conn
	statement *Statement
	shadows   Shadows
	// defined has the objects that all sessions see; private has this one's.
	defined *memo
	private memo

	query  *logical.Query
	params []*expr.Expr
	level  *level
	// wholeRows says that the statement uses some FROM item as a value.
	wholeRows bool
	// bound has the tree's nodes that stand for something already bound.
	bound map[nodetree.Node]*expr.Expr
	// caseValue is what a CaseTestExpr stands for, and sublinkOutput what the
	// parameters of a subquery's test do.
	caseValue     *expr.Expr
	sublinkOutput []expr.Column

	hints   *hint.Statement
	hinted  []*level
	targets []hintTarget
}

// failure carries an error up through the recursion, to Bind.
type failure struct{ err error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func unsupported(what string) {
	check(sqlerr.New(sqlerr.FeatureNotSupported, "%s is not supported in a query that reads federated tables", what))
}

// Bind returns the SELECT that Analyze has just read on conn, with the given
// values for its parameters. Each call returns a Query of its own.
func (b *Binder) Bind(ctx context.Context, conn Conn, s *Statement, params []Param, shadows Shadows) (query *logical.Query, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			query, err = nil, sqlerr.From(r.err)
		default:
			panic(r)
		}
	}()
	x := &binding{
		ctx: ctx, binder: b, conn: conn, statement: s, shadows: shadows, defined: b.memoFor(shadows),
		query: &logical.Query{}, bound: map[nodetree.Node]*expr.Expr{}, hints: hint.Find(s.SQL),
	}
	var root nodetree.Node
	for root = range s.tree.Children() {
		break
	}
	const selectCommand = 1
	if root.Int("commandType") != selectCommand {
		unsupported("a statement other than SELECT")
	}
	for i, fixed := range fixedSettings {
		if value := s.Session.fixed[i]; value != fixed.value {
			unsupported(fixed.name + " = " + value)
		}
	}
	for n := range root.Structures() {
		x.wholeRows = x.wholeRows || n.Tag() == "VAR" && n.Int("varattno") == 0
	}
	x.bindParams(params)
	x.query.Root, x.query.Output = x.selectIn(nil, root)
	for _, field := range s.Fields {
		x.query.Names = append(x.query.Names, string(field.Name))
	}
	x.applyHints()
	return x.query, nil
}
