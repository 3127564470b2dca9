// Package calendar is the arithmetic of PostgreSQL's time types: days and
// microseconds since 2000-01-01 in the proleptic Gregorian calendar, intervals
// and time zones. Years are astronomical, so year 0 is 1 BC.
package calendar

import (
	"encoding/binary"
	"math"
)

// Lengths in microseconds.
const (
	Second = 1_000_000
	Minute = 60 * Second
	Hour   = 60 * Minute
	Day    = 24 * Hour
)

// UnixSeconds is the Unix time of 2000-01-01.
const UnixSeconds = 946_684_800

// Finite values lie from Min up to, but not at, End. The infinities are the
// extremes of int32 for dates and of int64 for timestamps.
const (
	MinDate      = -2_451_545
	EndDate      = 2_145_031_949
	MinTimestamp = MinDate * Day
	EndTimestamp = 106_751_983 * Day
)

// The calendar repeats every era of 400 years. Counting years from March puts
// the leap day last.
const (
	eraDays     = 146_097
	marchOf2000 = 60
)

// FloorDiv divides by a positive number, rounding down, so that the remainder
// is never negative.
func FloorDiv(a, b int64) (quotient, remainder int64) {
	quotient, remainder = a/b, a%b
	return quotient + remainder>>63, remainder + b&(remainder>>63)
}

// Civil returns the calendar date of a day.
func Civil(days int64) (year, month, day int64) {
	era, rest := FloorDiv(days-marchOf2000, eraDays)
	d := uint32(rest)
	y := (d - d/1460 + d/36524 - d/(eraDays-1)) / 365
	d -= 365*y + y/4 - y/100
	m := (5*d + 2) / 153
	year, month, day = 2000+400*era+int64(y), int64(m)+3, int64(d-(153*m+2)/5)+1
	if month > 12 {
		return year + 1, month - 12, day
	}
	return year, month, day
}

// Days is the inverse of Civil. A month outside 1 to 12 carries into the year.
func Days(year, month, day int64) int64 {
	years, m := FloorDiv(month-3, 12)
	era, y := FloorDiv(year+years-2000, 400)
	return era*eraDays + 365*y + y/4 - y/100 + (153*m+2)/5 + day - 1 + marchOf2000
}

// Weekday returns 0 for Monday up to 6 for Sunday.
func Weekday(days int64) int64 {
	_, weekday := FloorDiv(days+5, 7)
	return weekday
}

// AddMonths moves a day by whole months, stopping at the end of a shorter one.
func AddMonths(days, months int64) int64 {
	year, month, day := Civil(days)
	return min(Days(year, month+months, day), Days(year, month+months+1, 0))
}

// Interval is a value of PostgreSQL's interval type.
type Interval struct {
	Micros       int64
	Days, Months int32
}

// IntervalSize is the length of an interval in binary format.
const IntervalSize = 16

// DecodeInterval reads IntervalSize bytes of binary format.
func DecodeInterval(b []byte) Interval {
	return Interval{
		Micros: int64(binary.BigEndian.Uint64(b)),
		Days:   int32(binary.BigEndian.Uint32(b[8:])), Months: int32(binary.BigEndian.Uint32(b[12:])),
	}
}

// Append appends the interval in binary format.
func (v Interval) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(v.Micros))
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, uint32(v.Days)), uint32(v.Months))
}

// Plus returns v + other; ok is false if that is out of range.
func (v Interval) Plus(other Interval) (sum Interval, ok bool) {
	switch a, b := v.Infinite(), other.Infinite(); {
	case a != 0:
		return v, a != -b
	case b != 0:
		return other, true
	}
	sum = Interval{v.Micros + other.Micros, v.Days + other.Days, v.Months + other.Months}
	return sum, sum.Micros < v.Micros == (other.Micros < 0) && sum.Days < v.Days == (other.Days < 0) &&
		sum.Months < v.Months == (other.Months < 0) && sum.Infinite() == 0
}

// Infinite returns 1 or -1 for the infinities of PostgreSQL 17, and otherwise 0.
func (v Interval) Infinite() int {
	switch v {
	case Interval{math.MaxInt64, math.MaxInt32, math.MaxInt32}:
		return 1
	case Interval{math.MinInt64, math.MinInt32, math.MinInt32}:
		return -1
	}
	return 0
}

// Span returns the length by which intervals compare, with months of 30 days
// and days of 24 hours. The microseconds are less than a day and not negative.
func (v Interval) Span() (days, micros int64) {
	days, micros = FloorDiv(v.Micros, Day)
	return days + int64(v.Days) + 30*int64(v.Months), micros
}
