package demo

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/testbed"
)

const join = `SELECT /*+ BROADCAST(c, d, m) */ m.nation, m.currency, count(*) AS lines,
       sum(o.lo_revenue) AS revenue, sum(o.lo_revenue * m.commission) AS commission
FROM sales.lineorder o
JOIN crm.customer c ON c.c_custkey = o.lo_custkey
JOIN crm.dates d ON d.d_datekey = o.lo_orderdate
JOIN sheets.markets m ON m.nation = c.c_nation
WHERE c.c_region = 'ASIA' AND d.d_year = 1997
GROUP BY m.nation, m.currency
ORDER BY revenue DESC`

// showJoin prints the join, its rows, the time that it took, and its plan.
func (d *demo) showJoin(ctx context.Context, url string) error {
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)

	d.say("\n%s;\n", join)
	start := time.Now()
	result := conn.ExecParams(ctx, join, nil, nil, nil, nil).Read()
	elapsed := time.Since(start)
	if result.Err != nil {
		return result.Err
	}
	table := tabwriter.NewWriter(d.Out, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, field := range result.FieldDescriptions {
		fmt.Fprintf(table, "%s\t", field.Name)
	}
	fmt.Fprintln(table)
	for _, row := range result.Rows {
		for _, value := range row {
			fmt.Fprintf(table, "%s\t", value)
		}
		fmt.Fprintln(table)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	d.say("(%d rows)\nTime: %d ms", len(result.Rows), elapsed.Milliseconds())

	plan, err := testbed.Query(ctx, conn, "EXPLAIN (COSTS OFF) "+join)
	if err != nil {
		return err
	}
	d.say("\nThe plan:\n\n%s", strings.TrimSuffix(testbed.Lines(plan), "\n"))
	return nil
}
