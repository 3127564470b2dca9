package bind

import (
	"context"
	"os"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/catalog"
	"starcast/federation/logical"
	"starcast/federation/source"
	"starcast/internal/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

// fixture is a database whose tables in schema public stand for federated ones.
type fixture struct {
	testing.TB
	binder *Binder
	conn   Conn
	tables map[uint32]*catalog.Table
}

func (f *fixture) Table(oid uint32) *catalog.Table { return f.tables[oid] }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func readFile(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func newFixture(t testing.TB, schema string) *fixture {
	db := pgtest.NewDatabase(t)
	db.Exec(t, schema)
	admin := db.Connect(t).PgConn()
	f := &fixture{TB: t, conn: Conn{PgConn: db.Connect(t).PgConn()}, tables: map[uint32]*catalog.Table{}}
	f.binder = New(func(_ context.Context, use func(*pgconn.PgConn) error) error { return use(admin) })
	f.federate()
	return f
}

// federate takes the tables that are in schema public now for federated ones.
func (f *fixture) federate() {
	x := &binding{ctx: f.Context(), binder: f.binder, defined: new(memo)}
	public := &catalog.Source{Name: "public"}
	for _, row := range f.run("SELECT oid FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p')").Rows {
		oid, err := strconv.Atoi(string(row[0]))
		f.must(err)
		relation := x.relation(uint32(oid))
		table := &catalog.Table{Source: public, Table: source.Table{Schema: "public", Name: relation.Name}}
		for _, a := range relation.Columns {
			if a.Type != 0 {
				table.Columns = append(table.Columns, source.Column{Name: a.Name, Type: x.resolve(rawType{a.Type, a.Collation, a.Mod})})
			}
		}
		f.tables[uint32(oid)] = table
	}
}

func (f *fixture) run(sql string) *pgconn.Result {
	f.Helper()
	result := f.conn.ExecParams(f.Context(), sql, nil, nil, nil, nil).Read()
	f.must(result.Err)
	return result
}

func (f *fixture) sync() {
	f.conn.Frontend().Send(&pgproto3.Sync{})
	f.must(f.conn.Frontend().Flush())
	for {
		m, err := f.conn.ReceiveMessage(f.Context())
		f.must(err)
		if _, ok := m.(*pgproto3.ReadyForQuery); ok {
			return
		}
	}
}

func (f *fixture) bind(sql string, params ...Param) (*logical.Query, error) {
	defer f.sync()
	s, err := f.binder.Analyze(f.Context(), f.conn, sql, nil)
	if err != nil {
		return nil, err
	}
	return f.binder.Bind(f.Context(), f.conn, s, params, f)
}
