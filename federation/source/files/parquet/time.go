package parquet

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"starcast/internal/calendar"
	"starcast/internal/numeric"
	"starcast/internal/sqlerr"
	"starcast/internal/vector"
)

const (
	// PostgreSQL counts from 2000-01-01, Parquet from 1970, and INT96 in Julian days.
	epochDays   = calendar.UnixSeconds / 86400
	epochMicros = calendar.UnixSeconds * calendar.Second
	epochJulian = 2_451_545
)

func outOfRange(typeName string) error {
	return sqlerr.New(sqlerr.DatetimeFieldOverflow, "%s out of range", typeName)
}

// dates reads the extreme values as the infinities, which is how they are
// written by the systems that have them. So does timestamps.
func dates(stored, _ *vector.Vector) (*vector.Vector, error) {
	for i, n := range stored.Ints {
		switch days := n - epochDays; {
		case n == math.MaxInt32:
		case n <= -math.MaxInt32:
			stored.Ints[i] = math.MinInt32
		case days < calendar.MinDate || days >= calendar.EndDate:
			return nil, outOfRange("date")
		default:
			stored.Ints[i] = days
		}
	}
	return stored, nil
}

// clock converts a unit of time to microseconds.
type clock struct {
	unit  schema.TimeUnitType
	round bool
}

func (c clock) micros(n int64) (int64, error) {
	switch c.unit {
	case schema.TimeUnitMillis:
		micros, ok := numeric.MulInt64(n, 1000)
		if !ok {
			return 0, outOfRange("timestamp")
		}
		return micros, nil
	case schema.TimeUnitNanos:
		micros, nanos := calendar.FloorDiv(n, 1000)
		if nanos != 0 && !c.round {
			return 0, sqlerr.New(sqlerr.DatetimeFieldOverflow, "a value has nanoseconds, which PostgreSQL's types cannot hold").
				WithHint(`Set "nanoseconds: round" for the file to round to microseconds.`)
		}
		if nanos+micros&1 > 500 {
			micros++
		}
		return micros, nil
	}
	return n, nil
}

func (c clock) times(stored, _ *vector.Vector) (_ *vector.Vector, err error) {
	for i, n := range stored.Ints {
		if n, err = c.micros(n); err != nil {
			return nil, err
		}
		if n < 0 || n > calendar.Day {
			return nil, outOfRange("time")
		}
		stored.Ints[i] = n
	}
	return stored, nil
}

func (c clock) timestamps(stored, _ *vector.Vector) (_ *vector.Vector, err error) {
	for i, n := range stored.Ints {
		switch {
		case n == math.MaxInt64:
		case n <= -math.MaxInt64:
			stored.Ints[i] = math.MinInt64
		default:
			if n, err = c.micros(n); err != nil {
				return nil, err
			}
			if n < calendar.MinTimestamp+epochMicros {
				return nil, outOfRange("timestamp")
			}
			stored.Ints[i] = n - epochMicros
		}
	}
	return stored, nil
}

// julianTimestamps reads INT96: the nanoseconds of the day, and then the day.
func (c clock) julianTimestamps(stored, spare *vector.Vector) (*vector.Vector, error) {
	spare.Reset(vector.Ints)
	for i := range stored.Len() {
		b := stored.At(i)
		micros, err := c.micros(int64(binary.LittleEndian.Uint64(b)))
		if err != nil {
			return nil, err
		}
		carry, micros := calendar.FloorDiv(micros, calendar.Day)
		days := int64(int32(binary.LittleEndian.Uint32(b[8:]))) + carry - epochJulian
		if days < calendar.MinDate || days >= calendar.EndTimestamp/calendar.Day {
			return nil, outOfRange("timestamp")
		}
		spare.AppendInt(days*calendar.Day + micros)
	}
	return spare, nil
}
