package session

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"go.uber.org/goleak"

	"starcast/cluster"
	"starcast/federation/bind"
	"starcast/federation/catalog"
	"starcast/federation/companion"
	"starcast/federation/coordinator"
	"starcast/federation/session/activity"
	"starcast/federation/source"
	"starcast/internal/codec"
	"starcast/internal/config"
	"starcast/internal/pgtest"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/wire"
)

// tableRows is the size of every table: row n has id n and name 'é' || n.
const tableRows = 5

var startCompanion = sync.OnceValues(func() (*companion.Companion, error) {
	defaults := map[string]string{}
	for _, name := range config.SettingNames {
		defaults[name], _ = config.DefaultSettings(1 << 30).Show(name)
	}
	return companion.Start(context.Background(), companion.Options{
		Users:    []config.User{{Name: "ann", Admin: true}, {Name: "bob", Allow: []string{"crm.other"}}},
		Settings: defaults,
	})
})

type suite struct{ *testing.M }

func (s suite) Run() int {
	code := pgtest.Run(s.M)
	if c, err := startCompanion(); err != nil || c.Close() != nil {
		return 1
	}
	return code
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(suite{m}) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// crm returns a catalog of like tables.
func crm(names ...string) *catalog.Catalog {
	s := &catalog.Source{Name: "crm"}
	for _, name := range append(names, "customer", "other") {
		s.Tables = append(s.Tables, &catalog.Table{Source: s, Table: source.Table{
			Name: name, Columns: []source.Column{{Name: "id", Type: sqltype.Int4}, {Name: "name", Type: sqltype.Text}},
		}})
	}
	return &catalog.Catalog{Sources: []*catalog.Source{s}}
}

// peers stands in for the coordinator. It answers any query with whole columns
// of a table, and obeys the comments /* fail */, /* wait */ and /* rebind */.
type peers struct {
	companion *companion.Companion
	// upstream, if set, is the catalog that the next refresh finds.
	upstream atomic.Pointer[catalog.Catalog]
	last     atomic.Pointer[coordinator.Request]
	open     atomic.Int32
	// events has "waiting", "stopped" and each call.
	events chan string
}

func (p *peers) refresh(ctx context.Context) bool {
	next := p.upstream.Swap(nil)
	return next != nil && p.companion.Sync(ctx, next) == nil
}

func (p *peers) Run(ctx context.Context, request *coordinator.Request) (*coordinator.Result, error) {
	p.last.Store(request)
	query, _, err := request.Bind(ctx)
	switch {
	case err != nil:
	case strings.Contains(request.Text, "/* fail */"):
		err = sqlerr.New(sqlerr.DivisionByZero, "division by zero")
	case strings.Contains(request.Text, "/* wait */"):
		p.events <- "waiting"
		<-ctx.Done()
		p.events <- "stopped"
		err = ctx.Err()
	case strings.Contains(request.Text, "/* rebind */"):
		p.refresh(ctx)
		query, _, err = request.Bind(ctx)
	}
	if err != nil {
		return nil, err
	}
	rows := &columns{peers: p}
	var list []string
	for i, column := range query.Output {
		rows.types = append(rows.types, column.Type)
		list = append(list, fmt.Sprintf("c%d AS %s", i+1, codec.QuoteName(query.Names[i])))
	}
	if !request.AsSQL {
		p.open.Add(1)
		return &coordinator.Result{Rows: rows}, nil
	}
	item, err := request.Client.HandOver(ctx, rows.types, func(emit func(*vector.Batch) error) error {
		return emit(rows.batch(tableRows))
	})
	return &coordinator.Result{SQL: "SELECT " + strings.Join(list, ", ") + " FROM " + item + " AS t"}, err
}

func (p *peers) Explain(_ context.Context, _ *coordinator.Request, options coordinator.ExplainOptions) ([]string, error) {
	return []string{fmt.Sprintf("%+v", options), "end"}, nil
}

func (p *peers) Call(_ context.Context, procedure, table string) error {
	p.events <- procedure + " " + table
	return nil
}

// columns gives a table's rows, three at a time.
type columns struct {
	peers *peers
	types []sqltype.Type
	done  int
}

func (c *columns) Types() []sqltype.Type { return c.types }
func (c *columns) Close()                { c.peers.open.Add(-1) }

func (c *columns) Next(context.Context) (*vector.Batch, error) {
	if c.done == tableRows {
		return nil, io.EOF
	}
	return c.batch(min(3, tableRows-c.done)), nil
}

func (c *columns) batch(rows int) *vector.Batch {
	b := &vector.Batch{Rows: rows}
	for _, t := range c.types {
		v := &vector.Vector{Kind: vector.KindOf(t), Offsets: []int32{0}}
		for n := c.done + 1; n <= c.done+rows; n++ {
			v.Ints, v.Data = append(v.Ints, int64(n)), fmt.Append(v.Data, "é", n)
			v.Offsets = append(v.Offsets, int32(len(v.Data)))
		}
		b.Columns = append(b.Columns, v)
	}
	c.done += rows
	return b
}

type fixture struct {
	*peers
	url string
}

func start(t testing.TB) fixture {
	c, err := startCompanion()
	must(t, err)
	must(t, c.Sync(t.Context(), crm()))
	p := &peers{companion: c, events: make(chan string, 9)}
	node, err := cluster.Join(t.Context(), cluster.Options{Name: "a"})
	must(t, err)
	t.Cleanup(node.Close)
	server, err := wire.NewServer(wire.Options{
		Handler: NewManager(Options{
			Companion: c, Binder: bind.New(c.Admin), Coordinator: p, Refresh: p.refresh, Activity: activity.New(node),
		}),
		Database: companion.Database, Users: map[string]string{"ann": "pw", "bob": "pw"}, Logger: slog.Default(),
	})
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error)
	go func() { served <- server.Serve(listener) }()
	t.Cleanup(func() {
		server.Shutdown(t.Context())
		must(t, <-served)
		if open := p.open.Load(); open != 0 {
			t.Errorf("%d results were left open", open)
		}
	})
	return fixture{p, "postgres://ann:pw@" + listener.Addr().String() + "/starcast?sslmode=disable"}
}

func connect(t testing.TB, url string) *pgconn.PgConn {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { conn.Close(context.WithoutCancel(t.Context())) })
	return conn
}

// ask returns the first value of the last result, or the error's SQLSTATE.
func ask(t testing.TB, conn *pgconn.PgConn, sql string) string {
	results, err := conn.Exec(t.Context(), sql).ReadAll()
	if err != nil {
		return sqlerr.From(err).Code
	}
	if last := results[len(results)-1]; len(last.Rows) > 0 {
		return string(last.Rows[0][0])
	}
	return ""
}

// expect asks each statement in turn; each is followed by its answer.
func expect(t testing.TB, conn *pgconn.PgConn, script ...string) {
	t.Helper()
	for i := 0; i < len(script); i += 2 {
		if got := ask(t, conn, script[i]); got != script[i+1] {
			t.Errorf("%s: got %q, want %q", script[i], got, script[i+1])
		}
	}
}
