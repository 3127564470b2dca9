package postgres

import (
	"testing"

	"starcast/internal/pgtest"
)

func TestPgBouncer(t *testing.T) {
	db := pgtest.NewDatabase(t)
	db.Exec(t, numbers)
	u := reach(t, db, pgtest.PgBouncer(t, db.URL, 2), Options{PartPages: 1})
	table := u.table("numbers")
	snap := u.open(table)
	// The pooler keeps some of these connections waiting until the scan is over.
	expect(t, "parts", expectSeries(t, snap, columns(table, 0), 4, 20000).Parts, 4)
	snap.Close()
	testStopping(t, u)
}
