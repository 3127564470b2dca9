package companion

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"starcast/federation/deparse"
	"starcast/internal/codec"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/spill"
)

const (
	// maxLent keeps one client from filling the server's lock table.
	maxLent = 2000
	// maxSpare is how many slots a connection keeps for reuse.
	maxSpare = 32
	// flushAt is the size from which encoded rows are written to the file.
	flushAt = 256 << 10
	// rowsPerPage is more rows than a page of any COPY file has. With it the
	// planner overestimates a slot, and a LIMIT then gives the true count without
	// a write to the catalog.
	rowsPerPage = 8192

	configurationLimitExceeded = "53400"
)

// slot is a foreign table over a file, and a view that shows it to one backend.
// It is reused for any rows with the same carriers.
type slot struct {
	name    string
	columns string
	// bytes is the size of the file.
	bytes int64
}

// HandOver makes the batches that produce emits readable by this connection
// alone, in that order, until Release. It returns a FROM item, without an alias,
// whose columns c1, c2, ... have the given types. It sends nothing on the
// connection, so it works in any transaction, and produce may call Query.
func (c *Conn) HandOver(ctx context.Context, types []sqltype.Type, produce func(emit func(*vector.Batch) error) error) (string, error) {
	if err := c.checkEncoding(); err != nil {
		return "", err
	}
	carriers := make([]sqltype.Type, len(types))
	for i, t := range types {
		carriers[i] = sqltype.Of(t.OID)
	}
	s, err := c.takeSlot(ctx, carriers)
	if err != nil {
		return "", err
	}
	rows, err := c.fill(s, carriers, produce)
	if err != nil {
		c.vacate(s)
		return "", err
	}
	c.lent = append(c.lent, s)
	return fmt.Sprintf("(SELECT %s FROM %s.%s LIMIT %d)", restore(types), hiddenSchema, s.name, rows), nil
}

// restore returns a select list that turns carriers c1, c2, ... into types.
// Outside the subquery that has it the collations are implicit, as a table's are.
func restore(types []sqltype.Type) string {
	return list(types, func(i int, t sqltype.Type) string {
		return fmt.Sprintf("c%d::%s AS c%[1]d", i+1, declaration(t))
	})
}

func (c *Conn) takeSlot(ctx context.Context, carriers []sqltype.Type) (*slot, error) {
	if len(c.lent) >= maxLent {
		return nil, sqlerr.New(sqlerr.ProgramLimitExceeded, "more than %d intermediate results are open", maxLent).
			WithHint("Close some cursors, or end the transaction.")
	}
	columns := list(carriers, func(i int, t sqltype.Type) string {
		return fmt.Sprintf("c%d %s", i+1, deparse.TypeName(t))
	})
	if i := slices.IndexFunc(c.spare, func(s *slot) bool { return s.columns == columns }); i >= 0 {
		s := c.spare[i]
		c.spare = slices.Delete(c.spare, i, i+1)
		return s, nil
	}
	s := &slot{name: c.in.hiddenName("rows"), columns: columns}
	// A cancel that lost the race with the commit would leave the slot behind.
	return s, c.in.admins.exec(context.WithoutCancel(ctx), fmt.Sprintf(`
		CREATE FOREIGN TABLE %[1]s_file (%[2]s) SERVER handover OPTIONS (filename %[3]s, format 'binary');
		UPDATE pg_class SET relpages = 1, reltuples = %[4]d WHERE oid = '%[1]s_file'::regclass;
		CREATE VIEW %[1]s AS SELECT * FROM %[1]s_file WHERE pg_backend_pid() = %[5]d;
		GRANT SELECT ON %[1]s TO %[6]s`,
		hiddenSchema+"."+s.name, columns, codec.QuoteLiteral(c.path(s)), rowsPerPage, c.PublicPID(), codec.QuoteName(c.role)))
}

func (c *Conn) path(s *slot) string { return filepath.Join(c.in.server.Dir(), s.name) }

// fill writes a slot's file and counts the rows.
func (c *Conn) fill(s *slot, types []sqltype.Type, produce func(emit func(*vector.Batch) error) error) (rows int64, err error) {
	encoder, err := codec.NewCopyEncoder(types, codec.CopyOptions{Format: codec.CopyBinary, Bare: true}, sqltype.DefaultSettings)
	if err != nil {
		return 0, err
	}
	file, err := c.in.server.CreateFile(s.name)
	if err != nil {
		return 0, fileError(err)
	}
	defer file.Close()
	buffer := encoder.Header(nil)
	room := c.in.tempFileLimit
	for _, other := range c.lent {
		room -= other.bytes
	}
	s.bytes = 0
	flush := func() error {
		if s.bytes += int64(len(buffer)); s.bytes > room {
			return sqlerr.New(configurationLimitExceeded, "intermediate results exceed temp_file_limit (%s)", config.FormatSize(c.in.tempFileLimit)).
				WithHint("A plain SELECT or COPY streams its rows. Cursors, temporary tables and steps that EXPLAIN shows as Companion store them first.")
		}
		if s.bytes >= flushAt {
			if err := spill.CheckRoom(file, len(buffer)); err != nil {
				return fileError(err)
			}
		}
		_, err := file.Write(buffer)
		buffer = buffer[:0]
		return fileError(err)
	}
	err = produce(func(b *vector.Batch) error {
		rows += int64(b.Rows)
		for from := 0; from < b.Rows; from += vector.BatchSize {
			buffer = encoder.AppendRows(buffer, b, from, min(from+vector.BatchSize, b.Rows))
			if len(buffer) >= flushAt {
				if err := flush(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	buffer = encoder.Trailer(buffer)
	return rows, flush()
}

func fileError(err error) error {
	if err == nil {
		return nil
	}
	code := sqlerr.IOError
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		code = sqlerr.DiskFull
	}
	return sqlerr.New(code, "could not store an intermediate result: %w", err)
}

// Release takes back everything that was handed over. Call it whenever no
// portal or cursor can still read those rows: outside a transaction, or inside
// one that has none open. It costs nothing if nothing was handed over.
func (c *Conn) Release() {
	c.recycle()
	// Inside a transaction the client's own locks would block the DROP.
	if len(c.spare) > maxSpare && c.TxStatus() == 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		c.dropSpare(ctx, maxSpare/2)
	}
}

func (c *Conn) recycle() {
	for _, s := range c.lent {
		c.vacate(s)
	}
	c.lent = c.lent[:0]
}

func (c *Conn) vacate(s *slot) {
	_ = os.Remove(c.path(s)) // it is missing if it could not be made, or the server is gone
	c.spare = append(c.spare, s)
}

// dropSpare drops all but the keep most recently used spare slots.
func (c *Conn) dropSpare(ctx context.Context, keep int) {
	excess := len(c.spare) - keep
	for slots := range slices.Chunk(c.spare[:excess], maxSpare) {
		drop := "DROP FOREIGN TABLE IF EXISTS " +
			list(slots, func(_ int, s *slot) string { return hiddenSchema + "." + s.name + "_file" }) + " CASCADE"
		if c.in.alive() && c.in.admins.exec(ctx, drop) != nil {
			c.in.trash.add(rubbish{drop: drop})
		}
	}
	c.spare = slices.Delete(c.spare, 0, excess)
}

// list joins the SQL of items with commas.
func list[T any](items []T, sql func(int, T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = sql(i, item)
	}
	return strings.Join(parts, ", ")
}
