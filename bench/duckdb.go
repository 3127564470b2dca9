package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "github.com/duckdb/duckdb-go/v2"

	"starcast/internal/codec"
	"starcast/internal/dataset"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// openDuckDB loads every table into an in-memory database of this process.
func openDuckDB(ctx context.Context, b *bed) (*instance, error) {
	return startDuckDB(func(db *sql.DB) error { return b.loadDuckDB(ctx, db) })
}

const duckDBInMemory = "?autoinstall_known_extensions=false"

func startDuckDB(fill func(*sql.DB) error) (*instance, error) {
	db, err := sql.Open("duckdb", duckDBInMemory)
	if err != nil {
		return nil, err
	}
	if err := fill(db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &instance{stop: db.Close, connect: func(ctx context.Context) (client, error) {
		conn, err := db.Conn(ctx)
		return duckClient{conn}, err
	}}, nil
}

// rowsPerFile bounds the temporary files through which DuckDB is loaded.
const rowsPerFile = 2_000_000

func (b *bed) loadDuckDB(ctx context.Context, db *sql.DB) error {
	script := "SET GLOBAL integer_division = true; SET GLOBAL TimeZone = 'UTC'; SET temp_directory = " + quote(b.scratch.Path)
	if _, err := db.ExecContext(ctx, script); err != nil {
		return err
	}
	path := filepath.Join(b.scratch.Path, "rows.csv")
	defer os.Remove(path)
	for _, table := range b.tables {
		if _, err := db.ExecContext(ctx, table.CreateSQL()); err != nil {
			return err
		}
		var types []string
		for _, column := range table.Columns {
			types = append(types, column.Name+": "+quote(column.SQL))
		}
		insert := fmt.Sprintf(`INSERT INTO %s SELECT %s FROM read_csv(%s, auto_detect = false, header = false, quote = '"', escape = '"', columns = {%s})`,
			table.Name, unpadded(table), quote(path), strings.Join(types, ", "))
		files := int(table.Rows/rowsPerFile) + 1
		for i := range files {
			if err := writeCSV(path, table, dataset.Part{Index: i, Of: files}); err != nil {
				return err
			}
			if _, err := db.ExecContext(ctx, insert); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeCSV(path string, table *dataset.Table, part dataset.Part) error {
	encoder, err := codec.NewCopyEncoder(table.Types(), codec.CopyOptions{Format: codec.CopyCSV, Bare: true}, sqltype.DefaultSettings)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	var buffer []byte
	err = table.Generate(part, func(batch *vector.Batch) error {
		buffer = encoder.Append(buffer[:0], batch)
		_, err := file.Write(buffer)
		return err
	})
	return errors.Join(err, file.Close())
}

// unpadded returns a select list of a table's columns without the padding of
// char(n), which only PostgreSQL knows to ignore.
func unpadded(table *dataset.Table) string {
	var list []string
	for _, column := range table.Columns {
		item := column.Name
		if strings.HasPrefix(column.SQL, "char(") {
			item = fmt.Sprintf("rtrim(%[1]s) AS %[1]s", column.Name)
		}
		list = append(list, item)
	}
	return strings.Join(list, ", ")
}

type duckClient struct{ conn *sql.Conn }

func (c duckClient) close() { _ = c.conn.Close() }

func (c duckClient) query(ctx context.Context, text string) (answer [][]string, err error) {
	rows, err := c.conn.QueryContext(ctx, text)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	for rows.Next() {
		row, cells := make([]string, len(columns)), make([]any, len(columns))
		for i := range cells {
			cells[i] = (*duckCell)(&row[i])
		}
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		answer = append(answer, row)
	}
	return answer, rows.Err()
}

// duckCell takes a value of any type as text.
type duckCell string

var _ sql.Scanner = (*duckCell)(nil)

func (c *duckCell) Scan(value any) error {
	switch v := value.(type) {
	case nil:
	case time.Time:
		*c = duckCell(v.Format(time.DateTime))
	default:
		*c = duckCell(fmt.Sprint(v))
	}
	return nil
}
