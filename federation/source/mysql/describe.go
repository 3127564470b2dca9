package mysql

import (
	"context"
	"database/sql/driver"
	"fmt"
	"maps"
	"slices"
	"strings"

	"starcast/federation/source"
	"starcast/federation/source/remote"
)

// unknownRows is assumed of a view whose plan we may not see.
const unknownRows = 1000

// layout is a table as the upstream's catalog shows it. It never changes once read.
type layout struct {
	table   *source.Table
	engine  string
	columns map[string]*column
	// stamp is the table's definition at the time, or empty if that is unknown.
	stamp string
}

// Describe lists the tables and views of the URL's database that the user may read.
func (s *shard) Describe(ctx context.Context) (*source.Schema, error) {
	var schema *source.Schema
	err := s.with(ctx, func(c *conn) error {
		layouts, err := readLayouts(ctx, c, tableName{schema: s.server.config.DBName})
		if err != nil {
			return err
		}
		schema = &source.Schema{}
		return c.impatiently(ctx, func() error {
			for _, name := range slices.Sorted(maps.Keys(layouts)) {
				t := layouts[name].table
				if err := estimate(ctx, c, t); err != nil && !refused(err) {
					return err
				}
				schema.Tables = append(schema.Tables, t)
			}
			return nil
		})
	})
	return schema, err
}

// estimate fills in what the catalog's statistics leave open.
func estimate(ctx context.Context, c *conn, t *source.Table) error {
	if t.Kind == source.View {
		t.Rows = unknownRows
		var most int64
		return c.query(ctx, "EXPLAIN SELECT 1 FROM "+nameOf(t).sql(), func(row []driver.Value) error {
			// MariaDB's plan has ten columns. MySQL's has partitions and filtered too.
			if at, ok := map[int]int{10: 8, 12: 9}[len(row)]; ok {
				most = max(most, number(row[at]))
				t.Rows = float64(max(most, 1))
			}
			return nil
		})
	}
	// A size of zero tells the catalog that the table is empty. Statistics alone
	// cannot say that.
	t.Bytes = max(t.Bytes, 1)
	if t.Rows > 0 {
		return nil
	}
	filled, err := hasRows(ctx, c, t)
	if t.Rows = 1; err == nil && !filled {
		t.Rows, t.Bytes = 0, 0
	}
	return err
}

func hasRows(ctx context.Context, c *conn, t *source.Table) (found bool, err error) {
	err = c.query(ctx, "SELECT 1 FROM "+nameOf(t).sql()+" LIMIT 1", func([]driver.Value) error {
		found = true
		return nil
	})
	return found, err
}

// description collects rows of information_schema about one table.
type description struct {
	table   *source.Table
	engine  string
	columns []*column
	indexes []*index
}

type index struct {
	name   string
	unique bool
	// columns has an empty name for an expression.
	columns []string
	// distinct estimates the different values of the first column.
	distinct int64
}

// readLayouts describes one table or, if it has no name, all of its schema.
func readLayouts(ctx context.Context, c *conn, of tableName) (map[string]*layout, error) {
	found := map[string]*description{}
	var err error
	// The catalog may match a table's name without regard to case, so we do it again.
	read := func(columns, view, order string, add func(*description, []driver.Value)) {
		where := "table_schema = " + quoteText(of.schema)
		if of.name != "" {
			where += " AND table_name = " + quoteText(of.name)
		}
		if err != nil {
			return
		}
		err = c.query(ctx, fmt.Sprintf("SELECT table_name, %s FROM information_schema.%s WHERE %s%s", columns, view, where, order), func(row []driver.Value) error {
			name := text(row[0])
			if found[name] == nil {
				found[name] = &description{table: &source.Table{Schema: of.schema, Name: name}}
			}
			add(found[name], row[1:])
			return nil
		})
	}
	read("table_type, engine, table_rows, data_length, table_comment", "tables", "", (*description).addTable)
	read(`column_name, data_type, column_type, character_set_name, numeric_precision, COALESCE(numeric_scale, datetime_precision),
		character_maximum_length, is_nullable, column_comment, privileges`, "columns", " ORDER BY ordinal_position", (*description).addColumn)
	read("index_name, non_unique, column_name, cardinality", "statistics", " ORDER BY seq_in_index", (*description).addIndexColumn)
	if err != nil {
		return nil, err
	}
	layouts := map[string]*layout{}
	for name, d := range found {
		if err := d.findJSON(ctx, c); err != nil {
			return nil, err
		}
		if len(d.columns) > 0 {
			layouts[name] = d.layout()
		}
	}
	return layouts, nil
}

// findJSON marks MariaDB's JSON columns. Their checks are hidden in the catalog
// from a user who may only read the table, but not in its definition.
func (d *description) findJSON(ctx context.Context, c *conn) error {
	if !c.mariaDB || !slices.ContainsFunc(d.columns, func(c *column) bool { return c.dataType == "longtext" }) {
		return nil
	}
	sql, err := definition(ctx, c, d.table)
	if errorNumber(err) == unknownTable {
		d.columns, err = nil, nil // it has just been dropped
	}
	sql = strings.ReplaceAll(sql, ",\n", "\n")
	for _, column := range d.columns {
		column.checkedJSON = strings.Contains(sql, " CHECK (json_valid("+quoteName(column.Name)+"))\n")
	}
	return err
}

// definition returns a table's CREATE TABLE. It is empty for a view, and for a
// user who has privileges only on columns.
func definition(ctx context.Context, c *conn, t *source.Table) (sql string, err error) {
	if t.Kind == source.View {
		return "", nil
	}
	err = c.query(ctx, "SHOW CREATE TABLE "+nameOf(t).sql(), func(row []driver.Value) error {
		sql = text(row[1])
		return nil
	})
	if errorNumber(err) == tableDenied {
		return "", nil
	}
	return sql, err
}

func (d *description) addTable(row []driver.Value) {
	t := d.table
	if text(row[0]) == "VIEW" {
		t.Kind = source.View
		return
	}
	d.engine, t.Rows, t.Bytes, t.Comment = text(row[1]), float64(number(row[2])), number(row[3]), comment(row[4])
}

func comment(value driver.Value) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text(value), ""), "\x00", "")
}

func (d *description) addColumn(row []driver.Value) {
	if !strings.Contains(text(row[9]), "select") {
		d.table.Restricted = true
		return
	}
	d.columns = append(d.columns, &column{
		Column:   source.Column{Name: text(row[0]), NotNull: text(row[7]) == "NO", Comment: comment(row[8])},
		dataType: text(row[1]), unsigned: strings.Contains(text(row[2]), "unsigned"), charset: text(row[3]),
		precision: int(number(row[4])), scale: int(number(row[5])), length: int(number(row[6])),
	})
}

func (d *description) addIndexColumn(row []driver.Value) {
	at := slices.IndexFunc(d.indexes, func(i *index) bool { return i.name == text(row[0]) })
	if at < 0 {
		at, d.indexes = len(d.indexes), append(d.indexes, &index{name: text(row[0]), unique: number(row[1]) == 0, distinct: number(row[3])})
	}
	d.indexes[at].columns = append(d.indexes[at].columns, text(row[2]))
}

// enforcingEngines hold their own rows. Others, such as MERGE and FEDERATED,
// declare constraints that nothing makes the rows obey.
var enforcingEngines = []string{"InnoDB", "MyISAM", "Aria", "MEMORY"}

func (d *description) layout() *layout {
	t, enforced := d.table, slices.Contains(enforcingEngines, d.engine)
	l := &layout{table: t, engine: d.engine, columns: map[string]*column{}}
	var facts []string
	for _, c := range d.columns {
		c.Type, c.inView = c.pgType(), t.Kind == source.View
		c.NotNull, c.Width = c.NotNull && enforced && !c.dated(), c.width()
		l.columns[c.Name], t.Columns = c, append(t.Columns, c.Column)
		facts = append(facts, fmt.Sprintf("%q %d %d %t", c.Name, c.Type.OID, c.Type.Mod, c.NotNull))
	}

	var keys []string
	slices.SortFunc(d.indexes, func(a, b *index) int { return strings.Compare(a.name, b.name) })
	for _, i := range d.indexes {
		key := source.Key{Name: t.Name + "_" + i.name + "_key", Primary: i.name == "PRIMARY"}
		holds := i.unique && enforced
		for n, name := range i.columns {
			at := slices.IndexFunc(d.columns, func(c *column) bool { return c.Name == name })
			if at >= 0 && n == 0 {
				t.Columns[at].Indexed, t.Columns[at].Distinct = true, max(t.Columns[at].Distinct, min(float64(i.distinct), t.Rows))
			}
			holds = holds && at >= 0 && d.columns[at].distinguishes()
			key.Columns, key.Primary = append(key.Columns, at), key.Primary && holds && d.columns[at].NotNull
		}
		if !holds {
			continue
		}
		if len(key.Columns) == 1 {
			t.Columns[key.Columns[0]].Distinct = t.Rows
		}
		keys = append(keys, fmt.Sprint(key.Columns))
		if key.Primary {
			key.Name = t.Name + "_pkey"
			t.Keys = slices.Insert(t.Keys, 0, key)
		} else {
			t.Keys = append(t.Keys, key)
		}
	}
	t.Signature = remote.Signature(facts, keys)
	return l
}
