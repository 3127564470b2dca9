package companion

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

const (
	foreignKeys  = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'f'"
	countRetired = "SELECT (SELECT count(*) FROM pg_class WHERE relname ~ '^retired') + (SELECT count(*) FROM pg_type WHERE typname ~ '^retired')"
)

func TestShadowsDescribeTheCatalog(t *testing.T) {
	c := shared(t)
	conn := connect(t, c, "postgres")
	handOver(t, conn, &vector.Batch{})
	expect(t, conn, "SELECT constraint_name, unique_constraint_name FROM information_schema.referential_constraints", "whose|PRIMARY")
	expect(t, conn, `SELECT table_schema, table_name, table_type FROM information_schema.tables
		WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2`,
		"crm|Recent ones|VIEW\ncrm|contact|BASE TABLE\ncrm|customer|BASE TABLE\nsales|orders|BASE TABLE\nstarcast|peers|BASE TABLE")
	expect(t, conn, `SELECT attname, format_type(atttypid, atttypmod), attnotnull, attcollation::regcollation, col_description(attrelid, attnum)
		FROM pg_attribute WHERE attrelid = 'customer'::regclass AND attnum > 0 ORDER BY attnum`,
		"id|integer|t|-|\nname|text|f|caseless|a\\b\nmood|mood|f|-|")
	expect(t, conn, "SELECT reltuples, relpages, obj_description(oid), pg_relation_size(oid) FROM pg_class WHERE oid = 'customer'::regclass",
		"1500|10|Who's buying|0")
	expect(t, conn, foreignKeys, "FOREIGN KEY (customer) REFERENCES customer(id)")
	expect(t, conn, "SELECT 'a' = 'A' COLLATE caseless, 'sad'::mood < 'ok', 1.005::price", "t|t|1.01")

	s := c.Shadows()
	for _, n := range []name{{"crm", "customer"}, {"crm", "Recent ones"}, {"starcast", "peers"}} {
		if s.Table(oid(t, conn, n.quoted())) != s.Catalog.Table(n.schema, n.relation) {
			t.Errorf("%s is not mapped", n)
		}
		expect(t, conn, "SELECT * FROM ONLY "+n.quoted(), "ERROR 58P01")
	}
	expect(t, conn, "SELECT id FROM customer WHERE id = 1", "ERROR 58P01")
	expect(t, conn, "COPY customer TO STDOUT", "ERROR 58P01")
}

func TestSyncPassesOpenTransactionsAndTempViews(t *testing.T) {
	c := shared(t)
	holder, conn := connect(t, c, "postgres"), connect(t, c, "postgres")
	customer, contact, orders := oid(t, conn, "customer"), oid(t, conn, "contact"), oid(t, conn, "orders")
	expect(t, holder, "CREATE TEMP VIEW mine AS SELECT * FROM customer", "")
	expect(t, holder, "BEGIN; PREPARE p AS SELECT FROM customer, contact, orders", "")

	next := sample()
	next.Table("crm", "customer").Columns[0].Type = sqltype.Int8
	next.Table("crm", "contact").Comment = "New"
	grown := next.Table("sales", "orders")
	grown.Columns = append(grown.Columns, source.Column{Name: "day", Type: sqltype.Date})
	must(t, c.Sync(t.Context(), next))

	s := c.Shadows()
	if oid(t, conn, "contact") != contact || s.Table(contact) != next.Table("crm", "contact") {
		t.Error("an unchanged table lost its OID")
	}
	if s.Table(oid(t, conn, "customer")) != next.Table("crm", "customer") || !sqlerr.Is(s.Table(customer).Err, sqlerr.SchemaChanged) {
		t.Error("the altered table was not replaced")
	}
	if s.Table(orders) != grown {
		t.Error("a table that gained a column should be reachable through its old shadow")
	}
	expect(t, conn, foreignKeys, "FOREIGN KEY (customer) REFERENCES customer(id)")
	expect(t, conn, "SELECT obj_description('contact'::regclass)", "New")
	expect(t, holder, "COMMIT; SELECT * FROM mine", "ERROR 58P01")

	expect(t, holder, "DROP VIEW mine", "")
	must(t, c.Sync(t.Context(), next))
	expect(t, conn, countRetired, "0")
}

// Sessions keep what they have parsed for as long as the Shadows are the same.
func TestShadowsChangeAfterTheCommit(t *testing.T) {
	c := shared(t)
	holder, mirror := connect(t, c, "postgres"), c.current.Load().mirror
	expect(t, holder, "SELECT pg_try_advisory_lock(7)", "t")
	before, done := c.Shadows(), make(chan error, 1)
	go func() {
		done <- mirror.in.admins.with(t.Context(), func(conn *Conn) error {
			p := &pass{mirror: mirror, blueprint: c.wanted, ctx: t.Context(), conn: conn, users: c.Shadows().users}
			// COMMIT runs the cursor, and so waits for the lock.
			p.step("cursor", "DECLARE slow CURSOR WITH HOLD FOR SELECT pg_advisory_xact_lock(7)")
			p.commit()
			p.must("CLOSE slow")
			return p.fatal
		})
	}()
	for c.Shadows() == before && len(done) == 0 {
		time.Sleep(time.Millisecond)
	}
	during := c.Shadows()
	expect(t, holder, "SELECT pg_advisory_unlock(7)", "t")
	must(t, <-done)
	if c.Shadows() == during {
		t.Error("what was parsed before the commit passes for current after it")
	}
}

func TestChangedEnumReplacesItsTables(t *testing.T) {
	c := shared(t)
	must(t, c.Reconfigure(t.Context(), testUsers, []config.View{{Name: "moods", SQL: "SELECT enum_range(NULL::mood)::text"}}, nil))
	conn := connect(t, c, "postgres")
	orders := oid(t, conn, "orders")
	next := sample()
	next.Types[0].Labels = []string{"glum", "ok"}
	must(t, c.Sync(t.Context(), next))
	expect(t, conn, "TABLE moods", "{glum,ok}")
	expect(t, conn, "SELECT enum_range((NULL::customer).mood)", "{glum,ok}")
	expect(t, conn, countRetired, "0")
	if oid(t, conn, "orders") != orders {
		t.Error("a table without the enum lost its OID")
	}
}

func TestViews(t *testing.T) {
	c := shared(t)
	views := []config.View{
		{Name: "outer", SQL: "SELECT * FROM names -- a later one"},
		{Name: "names", SQL: "SELECT * FROM customer;"},
		{Name: "late", SQL: "SELECT * FROM lake.events"},
	}
	down := sample()
	addSource(down, "lake").Err = errors.New("unreachable")
	must(t, c.Sync(t.Context(), down))
	must(t, c.Reconfigure(t.Context(), testUsers, views, nil))
	conn := connect(t, c, "postgres")
	expect(t, conn, "SELECT to_regclass('late'), to_regclass('outer')", `|"outer"`)

	up := sample()
	addSource(up, "lake", source.Table{Name: "events"})
	up.Table("crm", "customer").Columns[1].Name = "title"
	must(t, c.Sync(t.Context(), up))
	expect(t, conn, `SELECT to_regclass('late'), (NULL::"outer").title`, "late|")
	if v := c.Shadows().View(oid(t, conn, "late")); v == nil || *v != views[2] {
		t.Errorf("got %v", v)
	}

	err := c.Reconfigure(t.Context(), testUsers, []config.View{
		{Name: "typo", SQL: "SELECT * FROM custmer"}, {Name: "two", SQL: "SELECT 1; SELECT 2"}, {Name: "good", SQL: "SELECT 1"},
	}, nil)
	if !errors.Is(err, ErrIncomplete) || !strings.Contains(err.Error(), `view "typo": relation "custmer" does not exist`) ||
		!strings.Contains(err.Error(), `view "two"`) {
		t.Errorf("got %v", err)
	}
	expect(t, conn, "SELECT to_regclass('late'), * FROM good", "|1")
}

func TestAllowLists(t *testing.T) {
	c := shared(t)
	views := []config.View{
		{Name: "listed", SQL: "SELECT * FROM orders"},
		{Name: "people", SQL: "SELECT * FROM customer"},
		{Name: "mixed", SQL: "SELECT * FROM people WHERE EXISTS (SELECT FROM orders)"},
		{Name: "secrets", SQL: "SELECT rolname FROM pg_authid"},
	}
	conn := connect(t, c, "starcast")
	check := func(user, want string) {
		t.Helper()
		var readable []string
		for _, relation := range []string{"customer", `"Recent ones"`, "orders", "starcast.peers", "listed", "people", "mixed", "secrets"} {
			id := oid(t, conn, relation)
			allowed := c.Shadows().Allowed(user, id)
			expect(t, conn, fmt.Sprintf("SELECT has_table_privilege($$%s$$, %d, 'SELECT')::text", user, id), fmt.Sprint(allowed))
			if allowed {
				readable = append(readable, relation)
			}
		}
		if got := strings.Join(readable, " "); got != want {
			t.Errorf("%s may read %s, want %s", user, got, want)
		}
	}
	must(t, c.Reconfigure(t.Context(), testUsers, views, nil))
	check("postgres", `customer "Recent ones" orders starcast.peers listed people mixed secrets`)
	check(`o'd "d`, "customer starcast.peers listed people")
	check("starcast_owner", "orders starcast.peers listed")

	leaver := connect(t, c, "starcast_owner")
	must(t, c.Reconfigure(t.Context(), []config.User{{Name: "starcast"}, {Name: "postgres", Allow: []string{}}}, views, nil))
	check("postgres", "starcast.peers")
	check("starcast_owner", "")
	expect(t, conn, "CALL starcast.cache('orders')", "ERROR 42501")
	if _, err := leaver.ReceiveMessage(t.Context()); !sqlerr.Is(err, sqlerr.AdminShutdown) {
		t.Errorf("a removed user's session got %v", err)
	}
}

func TestOneBadTableSparesTheRest(t *testing.T) {
	c := shared(t)
	next := sample()
	addSource(next, "odd", source.Table{Name: "bad", Columns: []source.Column{{Name: "ctid", Type: sqltype.Int4}}}, source.Table{Name: "good"})
	if err := c.Sync(t.Context(), next); !errors.Is(err, ErrIncomplete) || !strings.Contains(err.Error(), `table "odd.bad"`) {
		t.Errorf("got %v", err)
	}
	expect(t, connect(t, c, "postgres"), "SELECT 'good'::regclass", "good")
}

func wide(tables int) *catalog.Catalog {
	cat := sample()
	all := make([]source.Table, tables)
	for i := range all {
		all[i] = source.Table{
			Name: fmt.Sprint("t", i), Comment: "One of many",
			Columns: []source.Column{{Name: "id", Type: sqltype.Int4}, {Name: "note", Type: sqltype.Text}},
			Keys:    []source.Key{{Primary: true, Columns: []int{0}}},
		}
	}
	addSource(cat, "wide", all...)
	return cat
}

func TestSyncOfSeveralTransactions(t *testing.T) {
	c := shared(t)
	must(t, c.Sync(t.Context(), wide(stepsPerCommit+10)))
	conn := connect(t, c, "postgres")
	for _, table := range []string{"wide.t0", fmt.Sprint("wide.t", stepsPerCommit+9)} {
		expect(t, conn, "TABLE "+table, "ERROR 58P01")
	}
}

func BenchmarkSyncUnchanged(b *testing.B) {
	c := shared(b)
	catalogs := []*catalog.Catalog{wide(5000), wide(5000)}
	must(b, c.Sync(b.Context(), catalogs[1]))
	for i := 0; b.Loop(); i++ {
		must(b, c.Sync(b.Context(), catalogs[i%2]))
	}
}
