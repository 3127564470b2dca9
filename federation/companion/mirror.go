package companion

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

// stepsPerCommit bounds the locks that a sync holds. A smaller change, which is
// nearly every one, is atomic.
const stepsPerCommit = 250

// mirror remembers what has been made on a server, so that a sync does only
// what is new. Only one sync runs at a time.
type mirror struct {
	in        *instance
	published atomic.Pointer[Shadows]

	// complete is the blueprint of the last sync, if that left nothing undone.
	complete *blueprint
	// applied is the SQL last run for each thing that is not a relation.
	applied map[string]string
	// roles has every role ever made for a user.
	roles   []string
	types   map[typeName]string
	shadows map[name]*shadow
	retired map[uint32]relation
}

// shadow is a relation as it stands on the server.
type shadow struct {
	relation
	oid uint32
	// base is the table whose storage is removed: oid itself, the hidden table
	// under an upstream view, or 0 for a configured view.
	base uint32
	// definition cannot change without a new relation.
	definition string
	// The rest is the SQL last run for what can.
	grants, links, comments, estimate string
}

func newMirror(in *instance) *mirror {
	return &mirror{
		in: in, applied: map[string]string{}, types: map[typeName]string{},
		shadows: map[name]*shadow{}, retired: map[uint32]relation{},
	}
}

// pass is one sync. It is a series of steps, each of which can fail alone.
type pass struct {
	*mirror
	*blueprint
	ctx   context.Context
	conn  *Conn
	users map[string]config.User
	// open says that a transaction has begun, and steps counts what it has done.
	open  bool
	steps int
	// stored are the tables of this transaction that still have storage.
	stored []uint32
	// problems are failed steps, and unfinished says that some await a source.
	problems   []error
	unfinished bool
	// fatal ends the pass: memory and server may no longer agree.
	fatal error
}

func (m *mirror) sync(ctx context.Context, b *blueprint) error {
	return m.in.admins.with(ctx, func(conn *Conn) error {
		p := &pass{mirror: m, blueprint: b, ctx: ctx, conn: conn}
		if m.complete == nil || !m.complete.same(b) {
			p.run()
		}
		if p.fatal != nil {
			return fmt.Errorf("could not update the companion PostgreSQL: %w", p.fatal)
		}
		// OIDs dropped here stay published until the next change, for the sake of
		// statements that were parsed a moment ago.
		m.in.trash.empty(ctx, conn, func(oid uint32) { delete(m.retired, oid) })
		if len(p.problems) > 0 {
			return fmt.Errorf("%w: %w", ErrIncomplete, errors.Join(p.problems...))
		}
		return nil
	})
}

func (b *blueprint) same(other *blueprint) bool {
	return b.catalog == other.catalog && slices.Equal(b.Views, other.Views) && maps.Equal(b.Settings, other.Settings) &&
		slices.EqualFunc(b.Users, other.Users, func(u, v config.User) bool {
			return u.Name == v.Name && u.Admin == v.Admin && (u.Allow == nil) == (v.Allow == nil) && slices.Equal(u.Allow, v.Allow)
		})
}

func (p *pass) run() {
	p.syncRoles()
	p.syncSchemas()
	p.syncSettings()
	p.retireStale(p.syncTypes())
	p.createTables()
	p.createViews()
	p.syncGrants()
	p.decorateTables()
	p.commit()
	p.complete = nil
	if len(p.problems) == 0 && !p.unfinished {
		p.complete = p.blueprint
	}
}

// attempt runs do, and undoes it if the server refuses any of it.
func (p *pass) attempt(do func() error) error {
	if p.steps >= stepsPerCommit {
		p.commit()
	}
	begin := "SAVEPOINT step"
	if !p.open {
		begin = "BEGIN;" + begin
	}
	p.must(begin)
	if p.fatal != nil {
		return p.fatal
	}
	p.open = true
	p.steps++
	err := do()
	if _, refused := errors.AsType[*pgconn.PgError](err); refused {
		p.must("ROLLBACK TO step; RELEASE step")
		return err
	}
	p.fatal = err
	p.must("RELEASE step")
	return p.fatal
}

// step runs a script and reports whether it worked. If not, what names it in the problem.
func (p *pass) step(what, script string) bool {
	return p.check(what, p.attempt(func() error { return p.conn.exec(p.ctx, script) }))
}

func (p *pass) check(what string, err error) bool {
	if err != nil && p.fatal == nil {
		cause := sqlerr.From(err)
		p.problems = append(p.problems, sqlerr.New(cause.Code, "%s: %w", what, cause))
	}
	return err == nil
}

// ensure runs undo and script, unless script is what *last says was run before.
func (p *pass) ensure(last *string, what, undo, script string) {
	if *last != script && p.step(what, undo+";"+script) {
		*last = script
	}
}

// ensureOnce is ensure for something that what alone identifies.
func (p *pass) ensureOnce(what, undo, script string) bool {
	last := p.applied[what]
	p.ensure(&last, what, undo, script)
	p.applied[what] = last
	return last == script
}

func (p *pass) must(script string) {
	if p.fatal == nil {
		p.fatal = p.conn.exec(p.ctx, script)
	}
}

// commit shows clients the steps so far. Storage goes and OIDs are published
// first, so that no client ever finds an empty table or an unknown one.
func (p *pass) commit() {
	if p.fatal == nil && len(p.stored) > 0 {
		p.fatal = p.removeStorage()
	}
	if p.fatal != nil {
		return
	}
	shadows := p.snapshot()
	p.published.Store(shadows)
	if p.open {
		p.must("COMMIT")
		// What was learnt until now, and is kept under that pointer, is of the old definitions.
		p.published.Store(new(*shadows))
	}
	p.open, p.steps, p.stored = false, 0, nil
}

func (p *pass) removeStorage() error {
	paths := p.conn.ExecParams(p.ctx, "SELECT pg_relation_filepath(unnest("+oidArray(p.stored)+"))", nil, nil, nil, nil).Read()
	for _, row := range paths.Rows {
		if err := os.Remove(filepath.Join(p.in.server.DataDir(), string(row[0]))); err != nil {
			return err
		}
	}
	return paths.Err
}

func (p *pass) snapshot() *Shadows {
	s := &Shadows{
		Catalog: p.catalog, Generation: p.in.generation, users: p.users,
		relations: make(map[uint32]relation, len(p.shadows)+len(p.retired)),
	}
	for _, sh := range p.shadows {
		s.relations[sh.oid] = sh.relation
		if sh.base != 0 {
			s.relations[sh.base] = sh.relation
		}
	}
	for oid, r := range p.retired {
		if r.table != nil {
			r.table = p.successor(r)
		}
		s.relations[oid] = r
	}
	return s
}

func oidArray(oids []uint32) string {
	return "'{" + list(oids, func(_ int, oid uint32) string { return fmt.Sprint(oid) }) + "}'::oid[]"
}
