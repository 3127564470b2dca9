package parquet

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math/big"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/float16"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"starcast/internal/calendar"
	"starcast/internal/numeric"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// leaf is a column of values in a file, and what they are in SQL.
type leaf struct {
	index   int
	column  *schema.Column
	typ     sqltype.Type
	convert converter
}

// converter turns stored values, which have no NULLs, into SQL values. It changes
// and returns stored, or else fills spare.
type converter func(stored, spare *vector.Vector) (*vector.Vector, error)

func unchanged(stored, _ *vector.Vector) (*vector.Vector, error) { return stored, nil }

// sqlType returns the type that holds every value of a column.
func sqlType(column *schema.Column, options Options) (sqltype.Type, converter) {
	switch t := column.LogicalType().(type) {
	case schema.StringLogicalType, schema.EnumLogicalType:
		return sqltype.Text, checkText
	case schema.JSONLogicalType:
		return sqltype.Of(sqltype.JSONOID), checkJSON
	case schema.UUIDLogicalType:
		return sqltype.UUID, unchanged
	case schema.IntLogicalType:
		return integerType(t)
	case schema.DecimalLogicalType:
		return sqltype.Decimal(int(t.Precision()), int(t.Scale())), decimals(int(t.Scale()))
	case schema.DateLogicalType:
		return sqltype.Date, dates
	case schema.TimeLogicalType:
		return sqltype.Time, clock{t.TimeUnit(), options.RoundNanoseconds}.times
	case schema.TimestampLogicalType:
		if t.IsAdjustedToUTC() {
			return sqltype.Timestamptz, clock{t.TimeUnit(), options.RoundNanoseconds}.timestamps
		}
		return sqltype.Timestamp, clock{t.TimeUnit(), options.RoundNanoseconds}.timestamps
	case schema.IntervalLogicalType:
		return sqltype.Interval, intervals
	case schema.Float16LogicalType:
		return sqltype.Float4, halfFloats
	}
	switch column.PhysicalType() {
	case pq.Types.Boolean:
		return sqltype.Bool, unchanged
	case pq.Types.Int32:
		return sqltype.Int4, unchanged
	case pq.Types.Int64:
		return sqltype.Int8, unchanged
	case pq.Types.Int96:
		return sqltype.Timestamp, clock{schema.TimeUnitNanos, options.RoundNanoseconds}.julianTimestamps
	case pq.Types.Float:
		return sqltype.Float4, unchanged
	case pq.Types.Double:
		return sqltype.Float8, unchanged
	}
	return sqltype.Bytea, unchanged
}

func integerType(t schema.IntLogicalType) (sqltype.Type, converter) {
	switch width, signed := t.BitWidth(), t.IsSigned(); {
	case width == 8 || width == 16 && signed:
		return sqltype.Int2, unchanged
	case width == 16 || width == 32 && signed:
		return sqltype.Int4, unchanged
	case signed:
		return sqltype.Int8, unchanged
	case width == 32:
		return sqltype.Int8, unsigned32
	}
	return sqltype.Decimal(20, 0), unsigned64
}

func unsigned32(stored, _ *vector.Vector) (*vector.Vector, error) {
	for i, n := range stored.Ints {
		stored.Ints[i] = int64(uint32(n))
	}
	return stored, nil
}

func unsigned64(stored, spare *vector.Vector) (*vector.Vector, error) {
	spare.Reset(vector.Ints)
	spare.Numeric = true
	for _, n := range stored.Ints {
		if n >= 0 {
			spare.AppendScaled(n, 0)
		} else {
			spare.AppendNumber(numeric.FromBig(new(big.Int).SetUint64(uint64(n)), 0))
		}
	}
	return spare, nil
}

func decimals(scale int) converter {
	return func(stored, spare *vector.Vector) (*vector.Vector, error) {
		if stored.Kind == vector.Ints && scale <= vector.MaxScale {
			stored.Numeric, stored.Scale = true, uint8(scale)
			return stored, nil
		}
		spare.Reset(vector.Ints)
		spare.Numeric = true
		for i := range stored.Len() {
			if n, fits := narrow(stored.At(i)); fits && scale <= vector.MaxScale {
				spare.AppendScaled(n, uint8(scale))
			} else {
				spare.AppendNumber(numeric.FromBig(wide(stored.At(i)), scale))
			}
		}
		return spare, nil
	}
}

// narrow reads a big-endian integer in two's complement, if it fits.
func narrow(b []byte) (n int64, fits bool) {
	if len(b) > 0 {
		n = int64(int8(b[0])) >> 7
	}
	for _, digit := range b {
		if n<<8>>8 != n {
			return 0, false
		}
		n = n<<8 | int64(digit)
	}
	return n, true
}

// wide is narrow for any size.
func wide(b []byte) *big.Int {
	n := new(big.Int).SetBytes(b)
	if len(b) > 0 && b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n
}

func halfFloats(stored, spare *vector.Vector) (*vector.Vector, error) {
	spare.Reset(vector.Floats)
	for i := range stored.Len() {
		spare.AppendFloat(float64(float16.FromLEBytes(stored.At(i)).Float32()))
	}
	return spare, nil
}

func intervals(stored, spare *vector.Vector) (*vector.Vector, error) {
	spare.Reset(vector.Bytes)
	for i := range stored.Len() {
		b := stored.At(i)
		spare.Data = calendar.Interval{
			Months: int32(binary.LittleEndian.Uint32(b)),
			Days:   int32(binary.LittleEndian.Uint32(b[4:])),
			Micros: int64(binary.LittleEndian.Uint32(b[8:])) * 1000,
		}.Append(spare.Data)
		spare.EndBytes()
	}
	return spare, nil
}

func checkText(stored, _ *vector.Vector) (*vector.Vector, error) {
	valid := utf8.Valid(stored.Data) && bytes.IndexByte(stored.Data, 0) < 0
	for _, start := range stored.Offsets {
		valid = valid && (int(start) == len(stored.Data) || utf8.RuneStart(stored.Data[start]))
	}
	if !valid {
		return nil, sqlerr.New(sqlerr.CharacterNotInRepertoire, "text is not valid UTF-8 or has a zero byte")
	}
	return stored, nil
}

func checkJSON(stored, spare *vector.Vector) (*vector.Vector, error) {
	for i := range stored.Len() {
		if !json.Valid(stored.At(i)) {
			return nil, sqlerr.New(sqlerr.InvalidTextRepresentation, "a value is not valid JSON")
		}
	}
	return checkText(stored, spare)
}
