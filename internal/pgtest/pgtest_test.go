package pgtest

import (
	"os"
	"testing"
)

func TestMain(m *testing.M) { os.Exit(Run(m)) }

func TestDatabasesAreSeparateAndSortLinguistically(t *testing.T) {
	NewDatabase(t).Exec(t, "CREATE TABLE words (w text)")
	db := NewDatabase(t)
	db.Exec(t, "CREATE TABLE words (w text); INSERT INTO words VALUES ('B'), ('é'), ('a'), ('f')")
	var got string
	if err := db.Connect(t).QueryRow(t.Context(), "SELECT string_agg(upper(w), '' ORDER BY w) FROM words").Scan(&got); err != nil {
		t.Fatal(err)
	}
	if got != "ABÉF" {
		t.Errorf("got %q", got)
	}
}
