package tpch

import (
	"os"
	"testing"

	"starcast/internal/dataset"
	"starcast/internal/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

func TestEveryQueryHasAnAnswerAtSmallScale(t *testing.T) {
	db := pgtest.NewDatabase(t)
	conn := db.Connect(t)
	if err := Tables(0.01).Load(t.Context(), conn.PgConn(), dataset.LoadOptions{}); err != nil {
		t.Fatal(err)
	}
	db.Exec(t, `
		create index on lineitem (l_partkey);
		alter table lineitem add foreign key (l_partkey, l_suppkey) references partsupp, add foreign key (l_orderkey) references orders;
		alter table partsupp add foreign key (ps_suppkey) references supplier;
		alter table orders add foreign key (o_custkey) references customer`)
	queries := Queries()
	if len(queries) != 22 {
		t.Errorf("there are %d queries", len(queries))
	}
	for _, q := range queries {
		var rows int
		if err := conn.QueryRow(t.Context(), "select count(*) from ("+q.SQL+") q where q is not null").Scan(&rows); err != nil || rows == 0 {
			t.Errorf("%s: %d rows, %v", q.Name, rows, err)
		}
	}
}
