package mysql

import (
	"bytes"
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"unicode/utf8"

	"starcast/internal/calendar"
	"starcast/internal/jsonb"
	"starcast/internal/numeric"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// maxBatchBytes ends a batch of wide rows early.
const maxBatchBytes = 4 << 20

var (
	errMalformed = sqlerr.New(sqlerr.DataException, "it is not of the column's type")
	errNUL       = sqlerr.New(characterNotInRepertoire, "text cannot contain a NUL character")
	errEncoding  = sqlerr.New(characterNotInRepertoire, "it is not valid Unicode")
)

// rowDecoder turns the driver's rows into batches, which it lends to emit. The
// driver boxes each value; nothing else on the way allocates for a row.
type rowDecoder struct {
	columns  []*column
	decoders []decoder
	batch    vector.Batch
	emitted  int64
	emit     func(*vector.Batch) error
	blame    func(*column, error) error
}

// decoder appends a value that is not NULL.
type decoder func(v *vector.Vector, value driver.Value) error

func newRowDecoder(columns []*column, emit func(*vector.Batch) error, blame func(*column, error) error) *rowDecoder {
	d := &rowDecoder{columns: columns, emit: emit, blame: blame}
	for _, c := range columns {
		d.decoders, d.batch.Columns = append(d.decoders, newDecoder(c.Type)), append(d.batch.Columns, vector.New(c.Type))
	}
	return d
}

func (d *rowDecoder) add(row []driver.Value) error {
	if len(row) != len(d.columns) {
		return sqlerr.New(sqlerr.ProtocolViolation, "the upstream sent %d columns instead of %d", len(row), len(d.columns))
	}
	size := 0
	for i, v := range d.batch.Columns {
		if row[i] == nil {
			v.AppendNull()
		} else if err := d.decoders[i](v, row[i]); err != nil {
			return d.blame(d.columns[i], err)
		}
		size += len(v.Data)
	}
	if d.batch.Rows++; d.batch.Rows < vector.BatchSize && size < maxBatchBytes {
		return nil
	}
	return d.flush()
}

func (d *rowDecoder) flush() error {
	if d.batch.Rows == 0 {
		return nil
	}
	err := d.emit(&d.batch)
	d.emitted, d.batch.Rows = d.emitted+int64(d.batch.Rows), 0
	for i, v := range d.batch.Columns {
		t := d.columns[i].Type
		v.Reset(vector.KindOf(t))
		v.Numeric = t.OID == sqltype.NumericOID
	}
	return err
}

// newDecoder returns the decoder for what column.selected gives.
func newDecoder(t sqltype.Type) decoder {
	switch t.OID {
	case sqltype.BoolOID:
		return integer(0, 1)
	case sqltype.Int2OID:
		return integer(math.MinInt16, math.MaxInt16)
	case sqltype.Int4OID:
		return integer(math.MinInt32, math.MaxInt32)
	case sqltype.Int8OID:
		return integer(math.MinInt64, math.MaxInt64)
	case sqltype.NumericOID:
		return decimal(t)
	case sqltype.Float4OID:
		return float[float32]
	case sqltype.Float8OID:
		return float[float64]
	case bitOID:
		return bitString(int(t.Mod))
	case sqltype.DateOID:
		return appendDate
	case sqltype.TimestampOID, sqltype.TimestamptzOID:
		return fromBytes(appendTimestamp)
	case sqltype.IntervalOID:
		return encoded(appendInterval)
	case sqltype.UUIDOID:
		return encoded(appendUUID)
	case sqltype.JSONBOID:
		return encoded(new(jsonb.Converter).Append)
	case sqltype.ByteaOID:
		return encoded(func(dst, b []byte) ([]byte, error) { return append(dst, b...), nil })
	}
	return encoded(appendText)
}

// asInt also takes digits, which a view may send for a column that it calls an integer.
func asInt(value driver.Value) (int64, bool) {
	if n, ok := value.(int64); ok {
		return n, true
	}
	n, err := strconv.ParseInt(text(value), 10, 64)
	return n, err == nil
}

func integer(least, most int64) decoder {
	return func(v *vector.Vector, value driver.Value) error {
		n, ok := value.(int64)
		if !ok {
			n, ok = asInt(value)
		}
		if !ok || n < least || n > most {
			return errMalformed
		}
		v.AppendInt(n)
		return nil
	}
}

func float[F float32 | float64](v *vector.Vector, value driver.Value) error {
	switch f := value.(type) {
	case float32:
		v.AppendFloat(float64(f))
	case float64:
		v.AppendFloat(float64(F(f)))
	default:
		return errMalformed
	}
	return nil
}

func decimal(t sqltype.Type) decoder {
	precision, scale, _ := t.PrecisionScale()
	return func(v *vector.Vector, value driver.Value) error {
		if b, ok := value.([]byte); ok {
			if n, ok := parseScaled(b, scale); ok {
				v.AppendScaled(n, uint8(scale))
				return nil
			}
		} else if n, ok := value.(int64); ok && scale == 0 {
			v.AppendScaled(n, 0)
			return nil
		}
		n, err := numeric.Parse(text(value))
		if err == nil {
			n, err = n.Fit(precision, scale)
		}
		if err == nil {
			v.AppendNumber(n)
		}
		return err
	}
}

// parseScaled reads a short decimal that has just scale digits after its point.
func parseScaled(b []byte, scale int) (n int64, ok bool) {
	b, negative := bytes.CutPrefix(b, []byte("-"))
	if len(b) > numeric.MaxScale {
		return 0, false
	}
	if scale == 0 {
		n, ok = digits(b)
	} else if point := len(b) - scale - 1; point > 0 && b[point] == '.' {
		whole, wholeOK := digits(b[:point])
		n, ok = digits(b[point+1:])
		n, ok = whole*numeric.Pow10[scale]+n, ok && wholeOK
	}
	if negative {
		n = -n
	}
	return n, ok
}

// digits reads from 1 to 18 digits.
func digits(b []byte) (n int64, ok bool) {
	for _, c := range b {
		if c -= '0'; c > 9 {
			return 0, false
		}
		n = n*10 + int64(c)
	}
	return n, len(b) > 0 && len(b) <= numeric.MaxScale
}

func bitString(length int) decoder {
	return func(v *vector.Vector, value driver.Value) error {
		n, ok := value.(int64)
		bits := uint64(n)
		if !ok {
			var err error
			if bits, err = strconv.ParseUint(text(value), 10, 64); err != nil {
				return errMalformed
			}
		}
		v.Data = binary.BigEndian.AppendUint32(v.Data, uint32(length))
		end := len(v.Data) + (length+7)/8
		v.Data = binary.BigEndian.AppendUint64(v.Data, bits<<(64-length))[:end]
		v.EndBytes()
		return nil
	}
}

// day turns YYYYMMDD into a date, and fails if the calendar has no such day.
func day(packed int64) (int64, bool) {
	year, month, day := packed/10000, packed/100%100, packed%100
	if year < 1 || year > 9999 || month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	days := calendar.Days(year, month, day)
	return days, day <= 28 || days < calendar.Days(year, month+1, 1)
}

func appendDate(v *vector.Vector, value driver.Value) error {
	packed, ok := asInt(value)
	if !ok {
		return errMalformed
	}
	if days, ok := day(packed); ok {
		v.AppendInt(days)
	} else {
		v.AppendNull()
	}
	return nil
}

func fromBytes(decode func(*vector.Vector, []byte) error) decoder {
	return func(v *vector.Vector, value driver.Value) error {
		b, ok := value.([]byte)
		if !ok {
			return errMalformed
		}
		return decode(v, b)
	}
}

// encoded makes a decoder of what appends a value in PostgreSQL's binary format.
func encoded(encode func(dst, b []byte) ([]byte, error)) decoder {
	return fromBytes(func(v *vector.Vector, b []byte) error {
		data, err := encode(v.Data, b)
		if err == nil {
			v.Data = data
			v.EndBytes()
		}
		return err
	})
}

func appendTimestamp(v *vector.Vector, b []byte) error {
	if len(b) < len("2000-01-01 ") {
		return errMalformed
	}
	year, yearOK := digits(b[:4])
	month, monthOK := digits(b[5:7])
	date, dateOK := digits(b[8:10])
	micros, ok := parseClock(b[11:])
	if !yearOK || !monthOK || !dateOK || !ok {
		return errMalformed
	}
	if days, ok := day(year*10000 + month*100 + date); ok {
		v.AppendInt(days*calendar.Day + micros)
	} else {
		v.AppendNull()
	}
	return nil
}

// parseClock reads hours:minutes:seconds with an optional fraction, in microseconds.
func parseClock(b []byte) (int64, bool) {
	b, fraction, fractional := bytes.Cut(b, []byte("."))
	colon := len(b) - len(":00:00")
	if colon < 0 || colon > 4 || len(fraction) > 6 {
		return 0, false
	}
	hours, hoursOK := digits(b[:colon])
	minutes, minutesOK := digits(b[colon+1 : colon+3])
	seconds, secondsOK := digits(b[colon+4:])
	part, partOK := digits(fraction)
	micros := hours*calendar.Hour + minutes*calendar.Minute + seconds*calendar.Second + part*numeric.Pow10[6-len(fraction)]
	return micros, hoursOK && minutesOK && secondsOK && partOK == fractional
}

func appendInterval(dst, b []byte) ([]byte, error) {
	b, negative := bytes.CutPrefix(b, []byte("-"))
	micros, ok := parseClock(b)
	if !ok {
		return nil, errMalformed
	}
	if negative {
		micros = -micros
	}
	return calendar.Interval{Micros: micros}.Append(dst), nil
}

func appendUUID(dst, b []byte) (_ []byte, err error) {
	end := len(dst) + 16
	for group := range bytes.SplitSeq(b, []byte("-")) {
		if dst, err = hex.AppendDecode(dst, group); err != nil {
			return nil, errMalformed
		}
	}
	if len(dst) != end {
		return nil, errMalformed
	}
	return dst, nil
}

func appendText(dst, b []byte) ([]byte, error) {
	switch {
	case bytes.IndexByte(b, 0) >= 0:
		return nil, errNUL
	case !utf8.Valid(b):
		return nil, errEncoding
	}
	return append(dst, b...), nil
}
