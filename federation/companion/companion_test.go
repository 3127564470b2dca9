package companion

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"go.uber.org/goleak"

	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
)

var (
	testUsers = []config.User{
		{Name: "starcast", Admin: true},
		{Name: "postgres"},
		{Name: `o'd "d`, Allow: []string{"crm.customer", "public.listed"}},
		{Name: "starcast_owner", Allow: []string{"sales.*"}},
	}
	testSettings = map[string]string{"starcast.broadcast_timeout": "300s"}
	testOptions  = Options{Users: testUsers, Settings: testSettings, Clustered: true, Logger: slog.New(slog.DiscardHandler)}

	moodLabels = []string{"sad", "ok", "happy"}
	mood       = sqltype.Type{OID: sqltype.TextOID, Mod: -1, User: &sqltype.UserType{Name: "public.mood", Labels: moodLabels}}
	price      = sqltype.Type{OID: sqltype.NumericOID, Mod: sqltype.Decimal(8, 2).Mod, User: &sqltype.UserType{Name: "public.price"}}
	caseless   = sqltype.Type{OID: sqltype.TextOID, Mod: -1, Collation: "public.caseless", Loose: true}

	startShared = sync.OnceValues(func() (*Companion, error) { return Start(context.Background(), testOptions) })
)

type suite struct{ *testing.M }

func (s suite) Run() int {
	code := s.M.Run()
	if c, err := startShared(); err != nil || c.Close() != nil {
		return 1
	}
	return code
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(suite{m}) }

// shared returns the tests' common companion, reset to the sample catalog.
func shared(t testing.TB) *Companion {
	t.Helper()
	c, err := startShared()
	must(t, err)
	must(t, c.change(t.Context(), func(b *blueprint) {
		b.Users, b.Views, b.Settings, b.catalog = testUsers, nil, testSettings, sample()
	}))
	return c
}

func own(t *testing.T) *Companion {
	t.Helper()
	c, err := Start(t.Context(), testOptions)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

func addSource(cat *catalog.Catalog, name string, tables ...source.Table) *catalog.Source {
	s := &catalog.Source{Name: name}
	for _, t := range tables {
		s.Tables = append(s.Tables, &catalog.Table{Table: t, Source: s})
	}
	cat.Sources = append(cat.Sources, s)
	return s
}

func sample() *catalog.Catalog {
	cat := &catalog.Catalog{
		Types:      []source.TypeDefinition{{Name: "mood", Labels: moodLabels}, {Name: "price", Base: sqltype.Decimal(8, 2)}},
		Collations: []source.Collation{{Name: "caseless", Provider: "icu", Locale: "und-u-ks-level2", Loose: true}},
	}
	id := source.Column{Name: "id", Type: sqltype.Int4, NotNull: true}
	addSource(cat, "crm",
		source.Table{
			Name: "customer", Comment: "Who's buying", Rows: 1500, Bytes: 10 * pageBytes,
			Columns: []source.Column{id, {Name: "name", Type: caseless, Comment: `a\b`}, {Name: "mood", Type: mood}},
			Keys:    []source.Key{{Name: "PRIMARY", Primary: true, Columns: []int{0}}},
		},
		source.Table{
			Name: "contact", Columns: []source.Column{id, {Name: "customer", Type: sqltype.Int4}},
			Keys:        []source.Key{{Name: "PRIMARY", Primary: true, Columns: []int{0}}},
			ForeignKeys: []source.ForeignKey{{Name: "whose", Columns: []int{1}, Table: "customer", Referenced: []string{"id"}}},
		},
		source.Table{Name: "Recent ones", Kind: source.View, Comment: "A view", Columns: []source.Column{id}})
	addSource(cat, "sales", source.Table{Name: "orders", Columns: []source.Column{id, {Name: "total", Type: price}}})
	addSource(cat, "starcast", source.Table{Name: "peers", Columns: []source.Column{{Name: "name", Type: sqltype.Text}}}).Local = true
	return cat
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t testing.TB, c *Companion, user string) *Conn {
	t.Helper()
	conn, err := c.Connect(t.Context(), user, nil)
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// ask returns the last result of a script as psql -At would, or "ERROR" and the SQLSTATE.
func ask(conn *Conn, script string) string {
	results, err := conn.Exec(context.Background(), script).ReadAll()
	if err != nil {
		return "ERROR " + sqlerr.From(err).Code
	}
	var lines []string
	for _, row := range results[len(results)-1].Rows {
		var values []string
		for _, value := range row {
			values = append(values, string(value))
		}
		lines = append(lines, strings.Join(values, "|"))
	}
	return strings.Join(lines, "\n")
}

func expect(t *testing.T, conn *Conn, script, want string) {
	t.Helper()
	if got := ask(conn, script); got != want {
		t.Errorf("%s\n got: %s\nwant: %s", script, got, want)
	}
}

func oid(t *testing.T, conn *Conn, relation string) uint32 {
	t.Helper()
	oids, err := conn.oids(t.Context(), "SELECT "+oidOf(relation))
	must(t, err)
	return oids[0]
}

func TestRebuiltAfterDeath(t *testing.T) {
	c := own(t)
	must(t, c.Sync(t.Context(), sample()))
	for _, victim := range []func(*Conn) int{
		func(conn *Conn) int { return int(conn.PID()) },
		func(conn *Conn) int { return conn.in.server.PID() },
	} {
		before := connect(t, c, "postgres")
		must(t, syscall.Kill(victim(before), syscall.SIGKILL))
		<-before.in.exited

		conn := connect(t, c, "postgres")
		expect(t, conn, "SELECT count(*) FROM customer", "ERROR 58P01")
		if s := c.Shadows(); s.Table(oid(t, conn, "customer")) != s.Catalog.Table("crm", "customer") ||
			s.Generation != conn.Generation() || s.Generation == before.Generation() {
			t.Error("the shadows are not those of the new server")
		}
	}
	dir := c.current.Load().server.Dir()
	must(t, c.Close())
	if _, err := os.Stat(dir); !os.IsNotExist(err) {
		t.Errorf("the folder is still there: %v", err)
	}
}

func TestDefaultCollationFollowsTheCatalog(t *testing.T) {
	const sorted = "SELECT string_agg(x, '' ORDER BY x) FROM unnest('{b,ä,Z}'::text[]) x"
	c := own(t)
	expect(t, connect(t, c, "postgres"), sorted, "äbZ")
	if c.ByteOrder() {
		t.Error("ICU en-US does not sort by bytes")
	}

	must(t, c.Sync(t.Context(), &catalog.Catalog{Collation: source.Collation{Provider: "builtin", Locale: "C.UTF-8"}}))
	conn := connect(t, c, "postgres")
	expect(t, conn, sorted, "Zbä")
	if !c.ByteOrder() {
		t.Error("C.UTF-8 sorts by bytes")
	}

	err := c.Sync(t.Context(), &catalog.Catalog{Collation: source.Collation{Provider: "libc", Locale: "xx_YY.UTF-8"}})
	if err == nil || !strings.Contains(err.Error(), `locale "xx_YY.UTF-8" is not installed`) {
		t.Errorf("got %v", err)
	}
	expect(t, conn, sorted, "Zbä")
}

func TestStartupParameters(t *testing.T) {
	c := shared(t)
	t.Setenv("PGTARGETSESSIONATTRS", "standby")
	t.Setenv("PGOPTIONS", "-c work_mem=1GB")
	conn, err := c.Connect(t.Context(), "postgres", map[string]string{
		"application_name": "tool", "options": "-c TimeZone=Asia/Tokyo", "database": "template1", "user": "starcast",
		"geqo": "on\x00user\x00starcast",
	})
	must(t, err)
	defer conn.Close()
	expect(t, conn, `SELECT session_user, current_database(), current_setting('application_name'), current_setting('TimeZone'),
		current_setting('work_mem')`, "postgres|starcast|tool|Asia/Tokyo|32MB")
	expect(t, conn, "SHOW search_path", "crm, sales, public")
	expect(t, conn, "SET starcast.broadcast_timeout = '1s'; RESET ALL; SHOW starcast.broadcast_timeout", "300s")

	for _, user := range []string{conn.in.owner, conn.in.worker, "stranger"} {
		if _, err := c.Connect(t.Context(), user, nil); !sqlerr.Is(err, sqlerr.InvalidAuthorization) {
			t.Errorf("%s: got %v", user, err)
		}
	}
}

func TestClientsAreConfined(t *testing.T) {
	conn := connect(t, shared(t), "starcast")
	for _, sql := range []string{
		"CREATE TABLE public.t ()", "CREATE TABLE crm.t ()", "CREATE SCHEMA s", "INSERT INTO orders VALUES (1)",
		"DO 'BEGIN END'", "CREATE FUNCTION pg_temp.f() RETURNS int LANGUAGE sql AS 'SELECT 1'",
		"SELECT query_to_xml('SELECT 1', true, true, '')", "SELECT table_to_xml('orders', true, true, '')",
		"SELECT ts_stat('SELECT 1')", "SELECT ts_rewrite('a'::tsquery, 'SELECT 1')", "SELECT lo_create(0)",
		"SELECT pg_read_file('PG_VERSION')", "SET temp_file_limit = -1", "SELECT pg_starcast_builtin.pg_cancel_backend(0)",
		"SELECT pg_starcast_builtin.set_config('work_mem', '1TB', false)", "SELECT set_config('temp_file_limit', '-1', false)",
		"SET ROLE " + conn.in.owner,
	} {
		expect(t, conn, sql, "ERROR 42501")
	}
	expect(t, conn, "CREATE TEMP TABLE t AS SELECT 7 AS n; SELECT pg_catalog.any_value(n) FROM t", "7")
}

func listen(conn *Conn) *[]string {
	var requests []string
	conn.OnNotice = func(n *pgconn.Notice) {
		if r, ok := ParseRequest(n); ok {
			requests = append(requests, r.Procedure+" "+r.Schema+"."+r.Table)
		}
	}
	return &requests
}

func TestProcedures(t *testing.T) {
	c := shared(t)
	admin := connect(t, c, "starcast")
	requests := listen(admin)
	expect(t, admin, `SET client_min_messages = error;
		CALL starcast.cache('orders'); CALL starcast.uncache('CRM.customer'); CALL starcast.refresh('"Recent ones"')`, "")
	expect(t, admin, "CALL starcast.cache('nothing')", "ERROR 42P01")
	expect(t, admin, "CALL starcast.cache(NULL)", "ERROR 22004")
	expect(t, connect(t, c, "postgres"), "CALL starcast.cache('orders')", "ERROR 42501")
	if got, want := fmt.Sprint(*requests), "[cache sales.orders uncache crm.customer refresh crm.Recent ones]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRequestsAreAnswered(t *testing.T) {
	conn := connect(t, shared(t), "postgres")
	conn.OnNotice = func(n *pgconn.Notice) {
		switch r, _ := ParseRequest(n); {
		case r.Procedure == ListSessions:
			must(t, conn.Answer(r, []map[string]any{{"pid": 7, "usename": "postgres", "query": "é", "ssl": true}}, nil))
		case r.PID < 0:
			must(t, conn.Answer(r, nil, sqlerr.New(sqlerr.InsufficientPrivilege, "no")))
		default:
			must(t, conn.Answer(r, r.Procedure == TerminateBackend && r.PID == 7 && r.WaitMS == 50, nil))
		}
	}
	expect(t, conn, "SELECT pid, datname, usesysid::regrole, query, ssl FROM pg_stat_activity JOIN pg_stat_ssl USING (pid)", "7|starcast|postgres|é|t")
	expect(t, conn, "SELECT pg_terminate_backend(pid, 50), pg_cancel_backend(pid) FROM pg_stat_activity", "t|f")
	expect(t, conn, "SELECT pg_cancel_backend(-1)", "ERROR 42501")
	expect(t, conn, "SELECT pg_cancel_backend(NULL) IS NULL", "t")
	expect(t, conn, "SELECT DISTINCT pid, pg_backend_pid() FROM pg_locks WHERE relation = 'pg_locks'::regclass",
		fmt.Sprintf("%d|%[1]d", conn.PublicPID()))
}
