// Package tpch generates tables with the shape, value domains and correlations
// of TPC-H, and has its 22 queries. The rows are not those of the TPC's own
// generator, so figures measured on them are not TPC-H results. The same scale
// always gives the same rows.
package tpch

import (
	_ "embed"

	"starcast/internal/dataset"
)

// The streams of random numbers. A few queries expect only a row or two at scale
// 0.01, and with these streams each of them finds one.
const (
	proseStream = iota + 101
	regionStream
	nationStream
	supplierStream
	customerStream
	partStream
	supplyStream
	orderStream = 206
)

type generator struct{ suppliers, customers, parts, orders, clerks int64 }

// Tables returns the eight tables. At scale 1 lineitem has six million rows.
// The facts are orders and lineitem, whose equal parts hold the same orders.
func Tables(scale float64) dataset.Tables {
	g := generator{
		suppliers: dataset.Scaled(10_000, scale, suppliersPerPart),
		customers: dataset.Scaled(150_000, scale, 1),
		parts:     dataset.Scaled(200_000, scale, 1),
		orders:    dataset.Scaled(1_500_000, scale, 1),
		clerks:    dataset.Scaled(1000, scale, 1000),
	}
	return dataset.Tables{region(), nation(), g.supplier(), g.customer(), g.part(), g.partsupp(), g.ordersTable(), g.lineitem()}
}

//go:embed queries.sql
var queryFile string

// Queries returns q1 to q22. Each orders its rows fully.
func Queries() []dataset.Query { return dataset.MustParseQueries(queryFile) }
