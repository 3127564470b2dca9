package tpch

import (
	"time"

	"starcast/internal/dataset"
)

// today is the day on which the lines' statuses were taken.
var today = dataset.Day(1995, time.June, 17)

var (
	instructions = []string{"COLLECT COD", "DELIVER IN PERSON", "NONE", "TAKE BACK RETURN"}
	returnFlags  = []string{"A", "R"}
)

// order is what orders and lineitem must agree on.
type order struct {
	key, day int64
	count    int64
	lines    [dataset.MaxLines]line
	random   dataset.Random // for the columns that only one of the tables has
}

type line struct{ part, quantity, price, discount, tax, shipped int64 }

func (l line) status() string {
	if l.shipped > today {
		return "O"
	}
	return "F"
}

func (g generator) order(unit int64) order {
	r := dataset.NewRandom(orderStream, unit)
	// Only the first 8 keys of every 32 are used.
	o := order{key: unit/8*32 + unit%8 + 1, day: r.Between(dataset.FirstDay, dataset.LastOrderDay), count: r.Between(1, dataset.MaxLines)}
	for i := range o.count {
		part, quantity := r.Between(1, g.parts), r.Between(1, 50)
		o.lines[i] = line{
			part: part, quantity: quantity, price: quantity * dataset.Price(part),
			discount: r.Between(0, 10), tax: r.Between(0, 8), shipped: o.day + r.Between(1, 121),
		}
	}
	o.random = r
	return o
}

func (g generator) ordersTable() *dataset.Table {
	return &dataset.Table{
		Name: "orders", Key: []string{"o_orderkey"}, ShardKey: "o_orderkey", Units: g.orders, Rows: g.orders,
		Columns: []dataset.Column{
			dataset.Bigint("o_orderkey"), dataset.Integer("o_custkey"), dataset.Char("o_orderstatus", 1),
			dataset.Decimal("o_totalprice"), dataset.Date("o_orderdate"), dataset.Char("o_orderpriority", 15),
			dataset.Char("o_clerk", 15), dataset.Integer("o_shippriority"), dataset.Varchar("o_comment", 79),
		},
		Fill: func(w *dataset.Writer, unit int64) {
			o := g.order(unit)
			r := dataset.NewRandom(uint64(o.random), unit)
			status, total := o.lines[0].status(), int64(0)
			for _, l := range o.lines[:o.count] {
				total += l.price * (100 - l.discount) / 100 * (100 + l.tax) / 100
				if l.status() != status {
					status = "P"
				}
			}
			w.Int(o.key, r.Buyer(g.customers))
			w.Text(status)
			w.Int(total, o.day)
			w.Text(r.Pick(dataset.Priorities))
			w.Add("Clerk#").AddNumber(r.Between(1, g.clerks), 9).End()
			w.Int(0)
			w.Text(comment(&r, 19, 78))
		},
	}
}

func (g generator) lineitem() *dataset.Table {
	return &dataset.Table{
		Name: "lineitem", Key: []string{"l_orderkey", "l_linenumber"}, ShardKey: "l_orderkey", Units: g.orders, Rows: 4 * g.orders,
		Columns: []dataset.Column{
			dataset.Bigint("l_orderkey"), dataset.Integer("l_partkey"), dataset.Integer("l_suppkey"), dataset.Integer("l_linenumber"),
			dataset.Decimal("l_quantity"), dataset.Decimal("l_extendedprice"), dataset.Decimal("l_discount"), dataset.Decimal("l_tax"),
			dataset.Char("l_returnflag", 1), dataset.Char("l_linestatus", 1),
			dataset.Date("l_shipdate"), dataset.Date("l_commitdate"), dataset.Date("l_receiptdate"),
			dataset.Char("l_shipinstruct", 25), dataset.Char("l_shipmode", 10), dataset.Varchar("l_comment", 44),
		},
		Fill: func(w *dataset.Writer, unit int64) {
			o := g.order(unit)
			r := &o.random
			for i, l := range o.lines[:o.count] {
				received, returnFlag := l.shipped+r.Between(1, 30), "N"
				if received <= today {
					returnFlag = r.Pick(returnFlags)
				}
				w.Int(o.key, l.part, g.supplierOf(l.part, r.Between(0, suppliersPerPart-1)), int64(i+1))
				w.Int(100*l.quantity, l.price, l.discount, l.tax)
				w.Text(returnFlag, l.status())
				w.Int(l.shipped, o.day+r.Between(30, 90), received)
				w.Text(r.Pick(instructions), r.Pick(dataset.ShipModes), comment(r, 10, 43))
			}
		},
	}
}
