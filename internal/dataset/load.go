package dataset

import (
	"context"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// LoadOptions say what Load loads. The zero value loads everything.
type LoadOptions struct {
	// Part is the share of each fact table to load. Dimensions load whole.
	Part Part
	// NoKeys leaves out the primary keys, whose indexes are slow to build.
	NoKeys bool
	// Progress, if set, is told of each batch of rows as it is sent.
	Progress func(table string, rows int)
}

// Load creates the tables in the connection's current schema, fills them and
// analyses them, all in one transaction.
func (ts Tables) Load(ctx context.Context, conn *pgconn.PgConn, options LoadOptions) error {
	if err := conn.Exec(ctx, "BEGIN").Close(); err != nil {
		return err
	}
	for _, t := range ts {
		if err := t.load(ctx, conn, options); err != nil {
			_ = conn.Exec(ctx, "ROLLBACK").Close() // the first error is the one to report
			return fmt.Errorf("could not load table %q: %w", t.Name, err)
		}
	}
	return conn.Exec(ctx, "COMMIT").Close()
}

func (t *Table) load(ctx context.Context, conn *pgconn.PgConn, options LoadOptions) error {
	if err := conn.Exec(ctx, t.CreateSQL()).Close(); err != nil {
		return err
	}
	if t.ShardKey == "" {
		options.Part = Part{}
	}
	r, w := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		w.CloseWithError(t.writeCopy(w, options))
	}()
	// FREEZE spares the first scan from rewriting every page to set hint bits.
	_, err := conn.CopyFrom(ctx, r, "COPY "+t.Name+" FROM STDIN (FORMAT binary, FREEZE)")
	r.Close()
	<-written
	if err != nil {
		return err
	}
	finish := "ANALYZE " + t.Name
	if !options.NoKeys {
		finish = t.KeySQL() + "; " + finish
	}
	return conn.Exec(ctx, finish).Close()
}

func (t *Table) writeCopy(w io.Writer, options LoadOptions) error {
	encoder, err := codec.NewCopyEncoder(t.Types(), codec.CopyOptions{Format: codec.CopyBinary, Bare: true}, sqltype.DefaultSettings)
	if err != nil {
		return err
	}
	buffer := encoder.Header(nil)
	err = t.Generate(options.Part, func(b *vector.Batch) error {
		buffer = encoder.Append(buffer, b)
		_, err := w.Write(buffer)
		if buffer = buffer[:0]; err == nil && options.Progress != nil {
			options.Progress(t.Name, b.Rows)
		}
		return err
	})
	if err != nil {
		return err
	}
	_, err = w.Write(encoder.Trailer(buffer))
	return err
}
