package mysql

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"starcast/federation/source"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
)

const twoTables = "CREATE TABLE a (id int); CREATE TABLE b (id int); INSERT INTO a VALUES (1); INSERT INTO b VALUES (1);"

func TestDescribe(t *testing.T) {
	u := newUpstream(t, "CREATE TABLE `odd ``name` (`Id` int PRIMARY KEY COMMENT 'which', "+`code varchar(9) NOT NULL UNIQUE, day date NOT NULL, kind enum('', 'a') UNIQUE,
			ambiguous varchar(9) CHARACTER SET cp932 UNIQUE, grp int, ratio double UNIQUE, UNIQUE pair (grp, day)) COMMENT 'things';
		CREATE TABLE dated (day date PRIMARY KEY);
		CREATE TABLE big (id int PRIMARY KEY, grp int, KEY (grp)); INSERT INTO big SELECT n, n % 10 FROM `+numbers(3)+`; ANALYZE TABLE big;
		CREATE VIEW half AS SELECT id FROM big;
		CREATE TABLE part (id int PRIMARY KEY) ENGINE MyISAM; CREATE TABLE merged (id int PRIMARY KEY) ENGINE MERGE UNION (part);
		CREATE TABLE gone (id int); CREATE VIEW broken AS SELECT id FROM gone; DROP TABLE gone`)
	keys := func(table *source.Table) (all []string) {
		for _, k := range table.Keys {
			all = append(all, fmt.Sprint(k.Columns, k.Primary))
		}
		return all
	}
	odd := u.table("odd `name")
	for _, c := range []struct {
		table *source.Table
		want  []string
	}{{odd, []string{"[0] true", "[1] false", "[5 2] false"}}, {u.table("dated"), []string{"[0] false"}}, {u.table("merged"), nil}} {
		if got := keys(c.table); !slices.Equal(got, c.want) {
			t.Errorf("%s has keys %q, want %q", c.table.Name, got, c.want)
		}
	}
	if c := odd.Columns; odd.Comment != "things" || c[0].Comment != "which" || !c[1].NotNull || c[2].NotNull || c[2].Indexed || !c[5].Indexed || odd.Bytes != 0 {
		t.Errorf("got %+v", odd)
	}
	wantRows(t, u.open(odd), odd, "")
	if big := u.table("big"); big.Rows < 500 || big.Rows > 2000 || big.Bytes == 0 || big.Columns[0].Distinct != big.Rows || big.Columns[1].Distinct < 5 || big.Columns[1].Distinct > 40 {
		t.Errorf("got estimates %+v", big)
	}
	if half := u.table("half"); half.Kind != source.View || half.Rows == 0 || u.table("broken") != nil {
		t.Errorf("got view %+v, and broken view %+v", half, u.table("broken"))
	}
}

func TestColumnPrivileges(t *testing.T) {
	u := newUpstream(t, "CREATE TABLE t (secret int PRIMARY KEY, shown int); INSERT INTO t VALUES (1, 2); CREATE TABLE hidden (id int)")
	hidden := u.table("hidden")
	u.exec(fmt.Sprintf("REVOKE SELECT ON %[1]s.* FROM %[1]s; GRANT SELECT (shown), INSERT (secret) ON t TO %[1]s", u.Name))
	u = u.through(u.url(), Options{})
	table := u.table("t")
	if len(table.Columns) != 1 || len(table.Keys) != 0 || u.table("hidden") != nil {
		t.Fatalf("got %+v", table)
	}
	wantRows(t, u.open(table), table, "2")
	_, err := u.tryOpen(hidden)
	wantError(t, err, sqlerr.InsufficientPrivilege, `shard "shop/1"`, "Grant")
}

func TestOnePointInTime(t *testing.T) {
	u := newUpstream(t, twoTables+"CREATE TABLE late (id int); CREATE TABLE rebuilt (id int); INSERT INTO rebuilt VALUES (1)")
	a, b, late, rebuilt := u.table("a"), u.table("b"), u.table("late"), u.table("rebuilt")
	u.session("BEGIN; INSERT INTO a VALUES (9)")
	snap := u.open(a, b, a)
	u.exec("INSERT INTO a VALUES (2); INSERT INTO b VALUES (2); INSERT INTO late VALUES (2); TRUNCATE rebuilt; INSERT INTO rebuilt VALUES (2)")
	wantRows(t, snap, a, "1")
	wantRows(t, snap, late, "")
	_, _, err := collect(t.Context(), snap, whole(rebuilt))
	wantError(t, err, serializationFailure, "again")
	wantRows(t, snap, b, "1")
	if rows, _, err := collect(t.Context(), snap, &source.Scan{Table: b}); len(rows) != 1 || err != nil {
		t.Errorf("without columns: %d rows, %v", len(rows), err)
	}
	snap.Close()
	wantRows(t, u.open(a), a, "1 2")
}

func TestLocksComeBeforeTheSnapshot(t *testing.T) {
	u := newUpstream(t, twoTables+"CREATE VIEW v AS SELECT * FROM b")
	a := u.table("a")
	for i, reloaded := range []*source.Table{u.table("b"), u.table("v")} {
		loader := u.session("LOCK TABLES b WRITE")
		var snap source.Snapshot
		opened := inBackground(func() (err error) {
			snap, err = u.tryOpen(a, reloaded)
			return err
		})
		u.await(1, "state LIKE '%metadata lock'")
		_, err := loader.Exec(fmt.Sprintf("TRUNCATE b; INSERT INTO b VALUES (%d); UNLOCK TABLES", i+5))
		must(t, err)
		must(t, opened())
		err = u.Exec(t.Context(), "SET lock_wait_timeout = 0; TRUNCATE b")
		if errorNumber(err) != lockWaitTimeout {
			t.Errorf("truncating a table of an open snapshot: %v", err)
		}
		wantRows(t, snap, reloaded, fmt.Sprint(i+5))
		snap.Close()
	}
}

func TestChangesAreNoticed(t *testing.T) {
	u := newUpstream(t, "DO 0")
	for change, noticed := range map[string]bool{
		"INSERT INTO t (v) VALUES ('x')":                        false,
		"ALTER TABLE t ADD KEY (v)":                             false,
		"ALTER TABLE t MODIFY v varchar(9) CHARACTER SET ascii": false,
		"ALTER TABLE t MODIFY id int unsigned":                  true,
		"ALTER TABLE t MODIFY v varchar(9) NOT NULL":            true,
		"ALTER TABLE t MODIFY id int, DROP PRIMARY KEY":         true,
		"ALTER TABLE t ADD w int":                               true,
		"DROP TABLE t":                                          true,
	} {
		u.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY AUTO_INCREMENT, v varchar(9))")
		table := u.table("t")
		u.open(table).Close()
		u.exec(change)
		snap, err := u.tryOpen(table)
		if noticed {
			wantError(t, err, sqlerr.SchemaChanged, "shop/1")
			continue
		}
		must(t, err)
		snap.Close()
	}
}

func TestFirstRowsAreNoticed(t *testing.T) {
	u := newUpstream(t, "CREATE TABLE t (id int)")
	table := u.table("t")
	table.ExpectEmpty = true
	u.open(table).Close()
	u.exec("INSERT INTO t VALUES (1)")
	_, err := u.tryOpen(table)
	wantError(t, err, sqlerr.SchemaChanged)
	if u.table("t").Bytes == 0 {
		t.Error("the table is still described as empty")
	}
}

func TestSamples(t *testing.T) {
	u := newUpstream(t, `CREATE TABLE a (id int, v text); INSERT INTO a VALUES (1, ''), (2, NULL);
		CREATE TABLE reversed AS SELECT * FROM a ORDER BY id DESC;
		CREATE TABLE other (id int, v text); INSERT INTO other VALUES (1, NULL), (2, '');
		CREATE TABLE large (id int PRIMARY KEY); INSERT INTO large SELECT n FROM `+numbers(4))
	sample := func(name string) source.Sample {
		s, err := u.shard.(source.Sampler).Sample(t.Context(), u.table(name))
		must(t, err)
		return s
	}
	if a := sample("a"); a != sample("reversed") || a == sample("other") || !a.Whole || a.Rows != 2 || sample("large").Whole {
		t.Errorf("got %v, %v, %v and %v", a, sample("reversed"), sample("other"), sample("large"))
	}
}

func TestNothingButReading(t *testing.T) {
	u := newUpstream(t, twoTables)
	s := u.through(u.URL(), Options{}).shard.(*shard)
	file := t.TempDir() + "/rows"
	must(t, os.WriteFile(file, []byte("5\n"), 0o600))
	for script, want := range map[string]string{
		"INSERT INTO a VALUES (2)": "READ ONLY",
		"SELECT 1; SELECT 2":       "syntax",
		"SET SESSION TRANSACTION READ WRITE\nLOAD DATA LOCAL INFILE '" + file + "' INTO TABLE a": "not registered",
	} {
		err := s.with(t.Context(), func(c *conn) (err error) {
			for sql := range strings.Lines(script) {
				err = c.query(t.Context(), sql, nil)
			}
			_ = c.socket.Close()
			return err
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
}

func TestTablePrivilegeIsEnoughToSeeJSON(t *testing.T) {
	u := newUpstream(t, "CREATE TABLE Été (doc json); CREATE TABLE été (id int)")
	u.exec(fmt.Sprintf("REVOKE SELECT ON %[1]s.* FROM %[1]s; GRANT SELECT ON Été TO %[1]s; GRANT SELECT ON été TO %[1]s", u.Name))
	table := u.table("Été")
	if len(table.Columns) != 1 || table.Columns[0].Type.OID != sqltype.JSONBOID {
		t.Errorf("got %+v", table.Columns)
	}
	wantRows(t, u.open(table), table, "")
}
