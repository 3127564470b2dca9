package mariadbtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"starcast/internal/codec"
	"starcast/internal/dataset"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// Load creates generated tables with their primary keys, fills them and analyses
// them. Dimensions load whole, and of each fact table the given part.
func (d *Database) Load(ctx context.Context, tables dataset.Tables, part dataset.Part) error {
	for _, t := range tables {
		share := part
		if t.ShardKey == "" {
			share = dataset.Part{}
		}
		if err := d.load(ctx, t, share); err != nil {
			return err
		}
	}
	return nil
}

// load relies on COPY's text format being LOAD DATA's default too.
func (d *Database) load(ctx context.Context, t *dataset.Table, part dataset.Part) error {
	encoder, err := codec.NewCopyEncoder(t.Types(), codec.CopyOptions{Bare: true}, sqltype.DefaultSettings)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(d.Server.folder.Path, "rows")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	var rows []byte
	err = t.Generate(part, func(b *vector.Batch) error {
		rows = encoder.Append(rows[:0], b)
		_, err := file.Write(rows)
		return err
	})
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return d.Exec(ctx, strings.Join([]string{
		t.CreateSQL(), t.KeySQL(), fmt.Sprintf("LOAD DATA INFILE '%s' INTO TABLE %s", file.Name(), t.Name), "ANALYZE TABLE " + t.Name,
	}, ";"))
}
