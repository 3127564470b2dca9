package session

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/coordinator"
	"starcast/internal/codec"
	"starcast/internal/config"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/wire"
)

// stream writes a running query's rows to the client, without the companion.
type stream struct {
	// rows is nil once they have all been read.
	rows    coordinator.Rows
	encoder *codec.RowEncoder
	// command starts the command tag.
	command string
	// fields describes the rows, unless they go out as COPY data.
	fields  []pgproto3.FieldDescription
	copyOut *pgproto3.CopyOutResponse

	// batch has been sent up to row next.
	batch *vector.Batch
	next  int
}

func (r *stream) close() {
	if r.rows != nil {
		r.rows.Close()
		r.rows, r.batch = nil, nil
	}
}

// asRows makes the stream send DataRow messages.
func (r *stream) asRows(command string, fields []pgproto3.FieldDescription, formats []int16, output sqltype.Settings) (err error) {
	r.command, r.fields = command, append([]pgproto3.FieldDescription{}, fields...)
	r.encoder, err = codec.NewRowEncoder(r.rows.Types(), formats, output)
	return err
}

// asCopy makes the stream send the data of a COPY with the given options.
func (r *stream) asCopy(given map[string]string, fields []pgproto3.FieldDescription, output sqltype.Settings) (err error) {
	options, _ := copyOptions(given, fields)
	format := copyFormat(options)
	r.command = "COPY"
	r.copyOut = &pgproto3.CopyOutResponse{
		OverallFormat: byte(format), ColumnFormatCodes: slices.Repeat([]uint16{uint16(format)}, len(fields)),
	}
	r.encoder, err = codec.NewCopyEncoder(r.rows.Types(), options, output)
	return err
}

// send writes up to limit rows, or all if limit is 0, and then the message that
// completes or suspends the portal. It reads no faster than the client does.
func (r *stream) send(ctx context.Context, client *wire.Client, limit uint32, reply replyFunc) error {
	write := func(encode func([]byte) []byte) error {
		return client.Append(func(out []byte) ([]byte, error) { return encode(out), nil })
	}
	copying := r.copyOut != nil && r.rows != nil
	if copying {
		limit = 0
		reply(r.copyOut)
		if err := write(r.encoder.Header); err != nil {
			return err
		}
	}
	sent := 0
	for r.rows != nil {
		room := vector.BatchSize
		if limit > 0 {
			room = min(room, int(limit)-sent)
		}
		if room == 0 {
			reply(&pgproto3.PortalSuspended{})
			return nil
		}
		count, err := r.advance(ctx, room)
		if err == nil && count > 0 {
			err = write(func(out []byte) []byte { return r.encoder.AppendRows(out, r.batch, r.next-count, r.next) })
		}
		if err != nil {
			return err
		}
		sent += count
	}
	if copying {
		if err := write(r.encoder.Trailer); err != nil {
			return err
		}
		reply(&pgproto3.CopyDone{})
	}
	tag := r.command
	if tag != "EXPLAIN" {
		tag += " " + strconv.Itoa(sent)
	}
	reply(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
	return nil
}

// advance moves past up to room rows of one batch, and closes the stream at its end.
func (r *stream) advance(ctx context.Context, room int) (count int, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if r.batch == nil || r.next == r.batch.Rows {
		r.next = 0
		if r.batch, err = r.rows.Next(ctx); err == io.EOF { //nolint:errorlint // An error that wraps io.EOF is a broken upstream, not the end.
			r.close()
			return 0, nil
		} else if err != nil {
			return 0, err
		}
	}
	count = min(room, r.batch.Rows-r.next)
	r.next += count
	return count, nil
}

// copyOptions reads the options of COPY TO. They are plain if they are common
// and beyond doubt valid; all others are the companion's to follow or refuse.
func copyOptions(given map[string]string, fields []pgproto3.FieldDescription) (options codec.CopyOptions, plain bool) {
	const signs = "\t !#$%&'\"*+,-/:;<=>?@^`|~"
	delimiter, quote := "\t", `"`
	switch format, named := given["format"]; {
	case format == "binary":
		return codec.CopyOptions{Format: codec.CopyBinary}, len(given) == 1
	case format == "csv":
		options.Format, delimiter = codec.CopyCSV, ","
	case named && format != "text":
		return options, false
	}
	for name, value := range given {
		isSign := len(value) == 1 && strings.Contains(signs, value)
		switch header, err := config.ParseBool(value); {
		case name == "format":
		case name == "header" && err == nil:
			if header {
				options.Header = make([]string, len(fields))
			}
		case name == "delimiter" && isSign:
			options.Delimiter, delimiter = value[0], value
		case name == "quote" && isSign && options.Format == codec.CopyCSV:
			options.Quote, quote = value[0], value
		case name == "null":
			options.Null = &value
		default:
			return options, false
		}
	}
	for i := range options.Header {
		options.Header[i] = string(fields[i].Name)
	}
	return options, delimiter != quote && !strings.ContainsAny(given["null"], delimiter+quote+"\r\n\x00")
}

func copyFormat(options codec.CopyOptions) int16 {
	if options.Format == codec.CopyBinary {
		return codec.BinaryFormat
	}
	return codec.TextFormat
}
