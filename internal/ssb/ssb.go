// Package ssb generates the Star Schema Benchmark of O'Neil, O'Neil and Chen:
// its tables at any scale, and its queries. The same arguments always give the
// same rows.
package ssb

import (
	"fmt"
	"math"

	"starcast/internal/dataset"
)

// The streams of random numbers.
const (
	customerStream = iota + 1
	supplierStream
	partStream
	orderStream
	constantStream
)

const (
	citiesPerNation   = 10
	cityCount         = 25 * citiesPerNation
	brandsPerCategory = 40
	brandCount        = 25 * brandsPerCategory
)

type generator struct {
	keys                        KeyStyle
	customers, suppliers, parts int64
}

// Tables returns dates, customer, supplier, part and lineorder, which has six
// million rows at scale 1. However small the scale, the dimensions keep a row
// for every city and brand, so that the queries' constants occur.
func Tables(scale float64, keys KeyStyle) dataset.Tables {
	partScale := scale
	if scale > 1 {
		partScale = math.Floor(1 + math.Log2(scale))
	}
	g := generator{
		keys:      keys,
		customers: dataset.Scaled(30_000, scale, cityCount),
		suppliers: dataset.Scaled(2_000, scale, cityCount),
		parts:     dataset.Scaled(200_000, partScale, brandCount),
	}
	return dataset.Tables{dates(), g.customer(), g.supplier(), g.part(), g.lineorder(dataset.Scaled(1_500_000, scale, 1))}
}

// covering picks one of n values at random, except that the first n units take
// each in turn.
func covering(r *dataset.Random, unit, n int64) int64 {
	if unit < n {
		return unit
	}
	return r.Between(0, n-1)
}

// cities are named by nine letters of their nation and a digit.
var cities = func() (names [cityCount]string) {
	for i := range names {
		names[i] = fmt.Sprintf("%-9.9s%d", dataset.Nations[i/citiesPerNation].Name, i%citiesPerNation)
	}
	return names
}()

// partyColumns are the columns that customers and suppliers have in common.
func (g generator) partyColumns(prefix, key string) []dataset.Column {
	return []dataset.Column{
		g.keys.column(key), dataset.Varchar(prefix+"name", 25), dataset.Varchar(prefix+"address", 25),
		dataset.Varchar(prefix+"city", 10), dataset.Varchar(prefix+"nation", 15),
		dataset.Varchar(prefix+"region", 12), dataset.Varchar(prefix+"phone", 15),
	}
}

func (g generator) writeParty(w *dataset.Writer, r *dataset.Random, stream uint64, title string, unit int64) {
	city := covering(r, unit, cityCount)
	nation := dataset.Nations[city/citiesPerNation]
	g.keys.write(w, stream, unit+1)
	w.Add(title).AddNumber(unit+1, 9).End()
	w.Address(r, 25)
	w.Text(cities[city], nation.Name, dataset.Regions[nation.Region])
	w.Phone(r, city/citiesPerNation)
}

func (g generator) customer() *dataset.Table {
	return &dataset.Table{
		Name: "customer", Key: []string{"c_custkey"}, Units: g.customers, Rows: g.customers,
		Columns: append(g.partyColumns("c_", "c_custkey"), dataset.Varchar("c_mktsegment", 10)),
		Fill: func(w *dataset.Writer, unit int64) {
			r := dataset.NewRandom(customerStream, unit)
			g.writeParty(w, &r, customerStream, "Customer#", unit)
			w.Text(r.Pick(dataset.Segments))
		},
	}
}

func (g generator) supplier() *dataset.Table {
	return &dataset.Table{
		Name: "supplier", Key: []string{"s_suppkey"}, Units: g.suppliers, Rows: g.suppliers,
		Columns: g.partyColumns("s_", "s_suppkey"),
		Fill: func(w *dataset.Writer, unit int64) {
			r := dataset.NewRandom(supplierStream, unit)
			g.writeParty(w, &r, supplierStream, "Supplier#", unit)
		},
	}
}

func (g generator) part() *dataset.Table {
	return &dataset.Table{
		Name: "part", Key: []string{"p_partkey"}, Units: g.parts, Rows: g.parts,
		Columns: []dataset.Column{
			g.keys.column("p_partkey"), dataset.Varchar("p_name", 22), dataset.Varchar("p_mfgr", 6),
			dataset.Varchar("p_category", 7), dataset.Varchar("p_brand1", 9), dataset.Varchar("p_color", 11),
			dataset.Varchar("p_type", 25), dataset.Integer("p_size"), dataset.Varchar("p_container", 10),
		},
		Fill: func(w *dataset.Writer, unit int64) {
			r := dataset.NewRandom(partStream, unit)
			brand := covering(&r, unit, brandCount)
			maker := brand/brandsPerCategory/5 + 1
			category := 10*maker + brand/brandsPerCategory%5 + 1
			g.keys.write(w, partStream, unit+1)
			w.PartName(&r, 2)
			w.Add("MFGR#").AddNumber(maker, 1).End()
			w.Add("MFGR#").AddNumber(category, 2).End()
			w.Add("MFGR#").AddNumber(category, 2).AddNumber(brand%brandsPerCategory+1, 1).End()
			w.Text(r.Pick(dataset.Colors), r.Pick(dataset.PartTypes))
			w.Int(r.Between(1, 50))
			w.Text(r.Pick(dataset.Containers))
		},
	}
}

func (g generator) lineorder(orders int64) *dataset.Table {
	orderKey := g.keys.column("lo_orderkey")
	if g.keys == Dense && orders > math.MaxInt32 {
		orderKey = dataset.Bigint(orderKey.Name)
	}
	return &dataset.Table{
		Name: "lineorder", Key: []string{"lo_orderkey", "lo_linenumber"}, ShardKey: "lo_orderkey",
		Units: orders, Rows: 4 * orders,
		Columns: []dataset.Column{
			orderKey, dataset.Integer("lo_linenumber"),
			g.keys.column("lo_custkey"), g.keys.column("lo_partkey"), g.keys.column("lo_suppkey"),
			dataset.Integer("lo_orderdate"), dataset.Varchar("lo_orderpriority", 15), dataset.Varchar("lo_shippriority", 1),
			dataset.Integer("lo_quantity"), dataset.Integer("lo_extendedprice"), dataset.Integer("lo_ordtotalprice"),
			dataset.Integer("lo_discount"), dataset.Integer("lo_revenue"), dataset.Integer("lo_supplycost"),
			dataset.Integer("lo_tax"), dataset.Integer("lo_commitdate"), dataset.Varchar("lo_shipmode", 10),
		},
		Fill: g.writeOrder,
	}
}

// writeOrder writes the lines of one order. Money is in cents.
func (g generator) writeOrder(w *dataset.Writer, unit int64) {
	r := dataset.NewRandom(orderStream, unit)
	customer, priority := r.Buyer(g.customers), r.Pick(dataset.Priorities)
	day := r.Between(0, dataset.LastOrderDay-dataset.FirstDay)

	var total int64
	var all [dataset.MaxLines]struct{ part, quantity, discount, tax, price, revenue int64 }
	lines := all[:r.Between(1, dataset.MaxLines)]
	for i := range lines {
		l := &lines[i]
		l.part, l.quantity, l.discount, l.tax = r.Between(1, g.parts), r.Between(1, 50), r.Between(0, 10), r.Between(0, 8)
		l.price = dataset.Price(l.part)
		l.revenue = l.price * l.quantity * (100 - l.discount) / 100
		total += l.revenue * (100 + l.tax) / 100
	}
	for i, l := range lines {
		g.keys.write(w, orderStream, unit+1)
		w.Int(int64(i + 1))
		g.keys.write(w, customerStream, customer)
		g.keys.write(w, partStream, l.part)
		g.keys.write(w, supplierStream, r.Between(1, g.suppliers))
		w.Int(dateKeys[day])
		w.Text(priority, "0")
		w.Int(l.quantity, l.price*l.quantity, total, l.discount, l.revenue, l.price*6/10, l.tax, dateKeys[day+r.Between(30, 90)])
		w.Text(r.Pick(dataset.ShipModes))
	}
}
