package session

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/internal/pgtest"
)

// conversation is messages for a server: a string is a simple query.
type conversation []any

const (
	customers = "SELECT id, name FROM crm.customer"
	failing   = "SELECT /* fail */ 1 / (id - id) FROM crm.customer"
)

var syncUp = &pgproto3.Sync{}

// extended runs sql as drivers do, without the Sync.
func extended(sql string, parameters ...string) conversation {
	bind := &pgproto3.Bind{}
	for _, p := range parameters {
		bind.Parameters = append(bind.Parameters, []byte(p))
	}
	return conversation{&pgproto3.Parse{Query: sql}, bind, &pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}}
}

func open(portal, statement string, formats ...int16) *pgproto3.Bind {
	return &pgproto3.Bind{DestinationPortal: portal, PreparedStatement: statement, ResultFormatCodes: formats}
}

func fetch(portal string, rows uint32) *pgproto3.Execute {
	return &pgproto3.Execute{Portal: portal, MaxRows: rows}
}

var conversations = map[string]conversation{
	"simple": {"", "-- ping", "SELECT 1; ; SHOW DateStyle", customers, "TABLE crm.customer; SELECT 2"},
	"positions": {
		"SELECT 'é'; SELECT nope FROM crm.customer", "SELECT 'é'; SELEC 1", "SELECT 1; COPY (SELECT 'é', nope FROM crm.other) TO STDOUT",
		"EXPLAIN (COSTS off) SELECT nope FROM crm.customer", "SELECT 'open", extended("; SELECT nope FROM crm.customer"), syncUp,
		"COPY nope TO STDOUT", "INSERT INTO nope " + customers, "SELECT $1",
	},
	"settings": {
		"SET TimeZone = 'Asia/Tokyo'", "BEGIN; SET application_name = 'x'", "ROLLBACK", "SET work_mem = '8MB'; SHOW work_mem",
		"BEGIN; SET work_mem = '9MB'; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; " + customers + "; COMMIT",
		extended("SELECT set_config($1, $2, false)", "work_mem", "7MB"), syncUp, "SHOW work_mem",
	},
	"implicit transactions": {
		"CREATE TEMP TABLE t (a int)", "INSERT INTO t VALUES (1); " + customers + "; SELECT 1/0", "TABLE t",
		"INSERT INTO t VALUES (2); COMMIT; INSERT INTO t VALUES (3); SELECT 1/0", "TABLE t",
		"INSERT INTO t VALUES (4); BEGIN; " + customers, "ROLLBACK", "SELECT 1; SAVEPOINT s", "TABLE t",
		extended("INSERT INTO t VALUES (5)"), extended(customers), extended(failing), extended("SELECT 1"), syncUp, "TABLE t",
		extended("INSERT INTO t VALUES (6)"), extended(customers), syncUp, "TABLE t",
		extended("BEGIN"), extended(customers), extended("INSERT INTO t VALUES (7)"), syncUp, extended("ROLLBACK"), syncUp, "TABLE t",
	},
	"failed transactions": {
		"BEGIN READ ONLY", "SAVEPOINT s", extended(failing), syncUp, customers, "SELECT 1", "ROLLBACK TO s", customers,
		"SELECT FROM nope", "ROLLBACK TO s", "SELEC", "COMMIT", customers,
	},
	"portals": {
		&pgproto3.Parse{Name: "s", Query: customers}, &pgproto3.Describe{ObjectType: 'S', Name: "s"}, syncUp,
		"BEGIN", open("a", "s", 1), open("b", "s", 0, 1), &pgproto3.Describe{ObjectType: 'P', Name: "b"},
		fetch("a", 2), fetch("b", 4), syncUp, fetch("a", 3), fetch("a", 1), fetch("a", 0), fetch("b", 0), syncUp,
		open("c", "s"), fetch("c", 1), &pgproto3.Close{ObjectType: 'P', Name: "a"}, syncUp, "CLOSE b", open("c", "s"), syncUp, "COMMIT",
		fetch("c", 1), syncUp, open("", "s"), fetch("", 2), syncUp, fetch("", 2), syncUp,
		open("", "s", 0, 0, 0), syncUp, open("", "none"), syncUp, &pgproto3.Parse{Query: "SELECT 1; SELECT 2"}, syncUp,
		extended(""), syncUp, extended(customers+" WHERE id > $1", "0"), syncUp, extended(customers+" WHERE id > $1", "x"), syncUp,
	},
	"prepared statements": {
		"PREPARE p (int) AS " + customers + " WHERE id > $1", "EXECUTE p(0.2)", "EXECUTE p", extended("EXECUTE p(-1)"), syncUp,
		&pgproto3.Bind{PreparedStatement: "p", Parameters: [][]byte{[]byte("0")}}, fetch("", 0), syncUp,
		&pgproto3.Parse{Name: "q", Query: customers}, syncUp, "EXECUTE q", &pgproto3.Parse{Name: "p"}, syncUp,
		"DEALLOCATE q", open("", "q"), syncUp, "EXECUTE q", "DISCARD ALL", "EXECUTE p(0)", extended("DISCARD ALL"), syncUp,
	},
	"after a federated statement": {
		customers, "DISCARD ALL", extended(customers), syncUp, "BEGIN ISOLATION LEVEL REPEATABLE READ", "END",
		"SELECT FROM pg_class WHERE false", extended("SELECT FROM pg_class WHERE false"), syncUp, "SELECT FROM crm.customer",
	},
	"cursors and temp tables": {
		"BEGIN; DECLARE c SCROLL CURSOR WITH HOLD FOR " + customers + "; FETCH 2 IN c", "MOVE BACKWARD 1 IN c", "COMMIT",
		"FETCH ALL IN c", "CLOSE c", "DECLARE d CURSOR FOR " + customers,
		"CREATE TEMP TABLE t (a, b) AS " + customers, "SELECT id INTO TEMP u FROM crm.customer",
		extended("INSERT INTO u SELECT id FROM crm.customer WHERE id > $1 RETURNING id + $2", "0", "10"), syncUp,
		"INSERT INTO t " + customers + " RETURNING b", "UPDATE t SET a = 0", "SELECT count(*) FROM t, u",
		"CREATE TEMP VIEW v AS " + customers, "TABLE v", "DROP TABLE t, u",
	},
	"copy": {
		"COPY crm.customer TO STDOUT", "COPY crm.customer (name) TO STDOUT csv header",
		"COPY (" + customers + ") TO STDOUT (FORMAT csv, DELIMITER ';', NULL 'é2', QUOTE '''')",
		"COPY (" + customers + ") TO STDOUT (FORMAT binary)", "COPY crm.customer TO STDOUT (FORMAT csv, FORCE_QUOTE *)",
		"COPY crm.customer TO STDOUT (DELIMITER 'ab')", extended("COPY crm.customer TO STDOUT"), syncUp,
		"CREATE TEMP TABLE t (a int)", "COPY t FROM STDIN", &pgproto3.CopyData{Data: []byte("1\n")}, &pgproto3.CopyDone{},
		"COPY t FROM STDIN", &pgproto3.CopyData{Data: []byte("x\n")}, &pgproto3.CopyDone{},
		"COPY t FROM STDIN", &pgproto3.CopyFail{Message: "no"},
		extended("COPY t FROM STDIN"), &pgproto3.CopyData{Data: []byte("2\n")}, &pgproto3.CopyDone{}, syncUp, "COPY t TO STDOUT",
	},
	"encoding": {
		"SET client_encoding = LATIN1", "SELECT id AS \xe9, name FROM crm.customer WHERE name <> '\xe9'", "SELECT '\xe9', \xe9 FROM crm.customer",
		extended(customers+" WHERE name <> $1", "\xe9"), syncUp, "COPY crm.customer TO STDOUT", "SELECT '\xe9'",
		"BEGIN", &pgproto3.Parse{Name: "s", Query: customers}, open("a", "s"), fetch("a", 2), syncUp, fetch("a", 0), syncUp, "COMMIT",
		"RESET client_encoding", "SELECT '\xe9'; SELECT 1", customers,
	},
}

// transcript pipelines a conversation and returns the replies, a line each.
func transcript(t *testing.T, conn *pgconn.PgConn, c conversation) (lines []string) {
	due := 0
	var send func(conversation)
	send = func(c conversation) {
		for _, step := range c {
			switch m := step.(type) {
			case conversation:
				send(m)
			case string:
				conn.Frontend().Send(&pgproto3.Query{String: m})
				due++
			case pgproto3.FrontendMessage:
				if conn.Frontend().Send(m); m == syncUp {
					due++
				}
			}
		}
	}
	send(c)
	must(t, conn.Frontend().Flush())
	copied := ""
	for due > 0 {
		message, err := conn.ReceiveMessage(t.Context())
		must(t, err)
		line := fmt.Sprintf("%T %+v", message, message)
		switch m := message.(type) {
		case *pgproto3.ReadyForQuery:
			due--
		case *pgproto3.CopyData:
			copied += string(m.Data)
			continue
		case *pgproto3.CopyDone:
			line, copied = fmt.Sprintf("copied %q", copied), ""
		case *pgproto3.ErrorResponse:
			message, _, _ := strings.Cut(m.Message, ": 0x")
			line = fmt.Sprintf("error %s at %d: %q", m.Code, m.Position, message)
		case *pgproto3.NoticeResponse:
			line = fmt.Sprintf("%s %s: %q", m.Severity, m.Code, m.Message)
		case *pgproto3.RowDescription:
			for i := range m.Fields {
				m.Fields[i].TableOID = min(m.Fields[i].TableOID, 1)
			}
			line = fmt.Sprintf("columns %+v", m.Fields)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestRepliesMatchPostgreSQL(t *testing.T) {
	f, oracle := start(t), pgtest.NewDatabase(t)
	oracle.Exec(t, fmt.Sprintf(`CREATE SCHEMA crm;
		CREATE TABLE crm.customer AS SELECT id, 'é' || id AS name FROM generate_series(1, %d) AS id;
		CREATE TABLE crm.other AS TABLE crm.customer`, tableRows))
	for name, c := range conversations {
		t.Run(name, func(t *testing.T) {
			got, want := transcript(t, connect(t, f.url), c), transcript(t, connect(t, oracle.URL), c)
			for i := range max(len(got), len(want)) {
				if i >= min(len(got), len(want)) || got[i] != want[i] {
					around := func(lines []string) string { return strings.Join(lines[max(0, i-3):min(len(lines), i+3)], "\n") }
					t.Fatalf("reply %d differs: got\n%s\nwant\n%s", i, around(got), around(want))
				}
			}
		})
	}
}
