package tpch

import "starcast/internal/dataset"

const suppliersPerPart = 4

// simple returns a table with n rows, whose key is its first column.
func simple(name string, n int64, columns []dataset.Column, fill func(*dataset.Writer, int64)) *dataset.Table {
	return &dataset.Table{Name: name, Columns: columns, Key: []string{columns[0].Name}, Units: n, Rows: n, Fill: fill}
}

func region() *dataset.Table {
	columns := []dataset.Column{dataset.Integer("r_regionkey"), dataset.Char("r_name", 25), dataset.Varchar("r_comment", 152)}
	return simple("region", int64(len(dataset.Regions)), columns, func(w *dataset.Writer, unit int64) {
		r := dataset.NewRandom(regionStream, unit)
		w.Int(unit)
		w.Text(dataset.Regions[unit], comment(&r, 31, 115))
	})
}

func nation() *dataset.Table {
	columns := []dataset.Column{
		dataset.Integer("n_nationkey"), dataset.Char("n_name", 25), dataset.Integer("n_regionkey"), dataset.Varchar("n_comment", 152),
	}
	return simple("nation", int64(len(dataset.Nations)), columns, func(w *dataset.Writer, unit int64) {
		r := dataset.NewRandom(nationStream, unit)
		w.Int(unit)
		w.Text(dataset.Nations[unit].Name)
		w.Int(dataset.Nations[unit].Region)
		w.Text(comment(&r, 31, 114))
	})
}

// writeParty writes the six columns that begin both a supplier and a customer.
func writeParty(w *dataset.Writer, r *dataset.Random, title string, key int64) {
	nation := r.Between(0, int64(len(dataset.Nations))-1)
	w.Int(key)
	w.Add(title).AddNumber(key, 9).End()
	w.Address(r, 40)
	w.Int(nation)
	w.Phone(r, nation)
	w.Int(r.Between(-999_99, 9999_99))
}

func (g generator) supplier() *dataset.Table {
	columns := []dataset.Column{
		dataset.Integer("s_suppkey"), dataset.Char("s_name", 25), dataset.Varchar("s_address", 40),
		dataset.Integer("s_nationkey"), dataset.Char("s_phone", 15), dataset.Decimal("s_acctbal"), dataset.Varchar("s_comment", 101),
	}
	return simple("supplier", g.suppliers, columns, func(w *dataset.Writer, unit int64) {
		r := dataset.NewRandom(supplierStream, unit)
		writeParty(w, &r, "Supplier#", unit+1)
		// One supplier in 2,000 is complained of, and as many are recommended.
		switch unit % 2000 {
		case 37:
			w.Add("Customer ").Add(comment(&r, 10, 70)).Add(" Complaints").End()
		case 73:
			w.Add("Customer ").Add(comment(&r, 10, 70)).Add(" Recommends").End()
		default:
			w.Text(comment(&r, 25, 100))
		}
	})
}

func (g generator) customer() *dataset.Table {
	columns := []dataset.Column{
		dataset.Integer("c_custkey"), dataset.Varchar("c_name", 25), dataset.Varchar("c_address", 40),
		dataset.Integer("c_nationkey"), dataset.Char("c_phone", 15), dataset.Decimal("c_acctbal"),
		dataset.Char("c_mktsegment", 10), dataset.Varchar("c_comment", 117),
	}
	return simple("customer", g.customers, columns, func(w *dataset.Writer, unit int64) {
		r := dataset.NewRandom(customerStream, unit)
		writeParty(w, &r, "Customer#", unit+1)
		w.Text(r.Pick(dataset.Segments), comment(&r, 29, 116))
	})
}

func (g generator) part() *dataset.Table {
	columns := []dataset.Column{
		dataset.Integer("p_partkey"), dataset.Varchar("p_name", 55), dataset.Char("p_mfgr", 25), dataset.Char("p_brand", 10),
		dataset.Varchar("p_type", 25), dataset.Integer("p_size"), dataset.Char("p_container", 10),
		dataset.Decimal("p_retailprice"), dataset.Varchar("p_comment", 23),
	}
	return simple("part", g.parts, columns, func(w *dataset.Writer, unit int64) {
		r := dataset.NewRandom(partStream, unit)
		maker := r.Between(1, 5)
		w.Int(unit + 1)
		w.PartName(&r, 5)
		w.Add("Manufacturer#").AddNumber(maker, 1).End()
		w.Add("Brand#").AddNumber(10*maker+r.Between(1, 5), 2).End()
		w.Text(r.Pick(dataset.PartTypes))
		w.Int(r.Between(1, 50))
		w.Text(r.Pick(dataset.Containers))
		w.Int(dataset.Price(unit + 1))
		w.Text(comment(&r, 5, 22))
	})
}

// supplierOf returns the i-th supplier of a part. The step between them is at
// most a quarter of the suppliers, so the four differ at any scale.
func (g generator) supplierOf(part, i int64) int64 {
	quarter := g.suppliers / suppliersPerPart
	step := quarter - (part-1)/g.suppliers%quarter
	return (part+i*step)%g.suppliers + 1
}

func (g generator) partsupp() *dataset.Table {
	return &dataset.Table{
		Name: "partsupp", Key: []string{"ps_partkey", "ps_suppkey"}, Units: g.parts, Rows: suppliersPerPart * g.parts,
		Columns: []dataset.Column{
			dataset.Integer("ps_partkey"), dataset.Integer("ps_suppkey"), dataset.Integer("ps_availqty"),
			dataset.Decimal("ps_supplycost"), dataset.Varchar("ps_comment", 199),
		},
		Fill: func(w *dataset.Writer, unit int64) {
			r := dataset.NewRandom(supplyStream, unit)
			for i := range int64(suppliersPerPart) {
				w.Int(unit+1, g.supplierOf(unit+1, i), r.Between(1, 9999), r.Between(1_00, 1000_00))
				w.Text(comment(&r, 49, 198))
			}
		},
	}
}
