package codec

import (
	"math"
	"strconv"

	"starcast/internal/calendar"
	"starcast/internal/numeric"
	"starcast/internal/vector"
)

func appendInfinity(dst []byte, negative bool) []byte {
	if negative {
		dst = append(dst, '-')
	}
	return append(dst, "infinity"...)
}

// appendTwo appends n with at least two digits.
func appendTwo(dst []byte, n uint64) []byte {
	if n > 99 {
		return strconv.AppendUint(dst, n, 10)
	}
	return append(dst, '0'+byte(n)/10, '0'+byte(n)%10)
}

// appendDay appends a date and returns the era that must end the value.
func appendDay(dst []byte, days int64) (_ []byte, era string) {
	year, month, day := calendar.Civil(days)
	if year <= 0 {
		year, era = 1-year, " BC"
	}
	dst = appendTwo(appendTwo(dst, uint64(year)/100), uint64(year)%100)
	dst = appendTwo(append(dst, '-'), uint64(month))
	return appendTwo(append(dst, '-'), uint64(day)), era
}

func appendClock(dst []byte, micros uint64) []byte {
	dst = appendTwo(dst, micros/calendar.Hour)
	dst = appendTwo(append(dst, ':'), micros/calendar.Minute%60)
	dst = appendTwo(append(dst, ':'), micros/calendar.Second%60)
	if fraction := micros % calendar.Second; fraction != 0 {
		dst = appendTwo(appendTwo(appendTwo(append(dst, '.'), fraction/10000), fraction/100%100), fraction%100)
		for dst[len(dst)-1] == '0' {
			dst = dst[:len(dst)-1]
		}
	}
	return dst
}

func appendSign(dst []byte, n int64) []byte { return append(dst, "+-"[uint64(n)>>63]) }

func appendOffset(dst []byte, micros int64) []byte {
	seconds := numeric.Magnitude(micros) / calendar.Second
	dst = appendTwo(appendSign(dst, micros), seconds/3600)
	if seconds%3600 != 0 {
		dst = appendTwo(append(dst, ':'), seconds/60%60)
	}
	if seconds%60 != 0 {
		dst = appendTwo(append(dst, ':'), seconds%60)
	}
	return dst
}

func printDate(dst []byte, v *vector.Vector, row int) []byte {
	days := v.Ints[row]
	if days == math.MaxInt32 || days == math.MinInt32 {
		return appendInfinity(dst, days < 0)
	}
	dst, era := appendDay(dst, days)
	return append(dst, era...)
}

// timestampPrinter prints with the offset of zone, or without one if it is nil.
func timestampPrinter(zone *calendar.Zone) Printer {
	return func(dst []byte, v *vector.Vector, row int) []byte {
		micros := v.Ints[row]
		if micros == math.MaxInt64 || micros == math.MinInt64 {
			return appendInfinity(dst, micros < 0)
		}
		var offset int64
		if zone != nil {
			offset = zone.Offset(micros)
		}
		days, clock := calendar.FloorDiv(micros+offset, calendar.Day)
		dst, era := appendDay(dst, days)
		dst = appendClock(append(dst, ' '), uint64(clock))
		if zone != nil {
			dst = appendOffset(dst, offset)
		}
		return append(dst, era...)
	}
}

func printInterval(dst []byte, v *vector.Vector, row int) []byte {
	span := calendar.DecodeInterval(v.At(row))
	if sign := span.Infinite(); sign != 0 {
		return appendInfinity(dst, sign < 0)
	}
	start, afterNegative := len(dst), false
	// A field shows its plus sign only after a negative one.
	open := func(n int64) {
		if len(dst) > start {
			dst = append(dst, ' ')
		}
		if n < 0 || afterNegative {
			dst = appendSign(dst, n)
		}
		afterNegative = n < 0
	}
	for i, n := range [...]int64{int64(span.Months / 12), int64(span.Months % 12), int64(span.Days)} {
		if n == 0 {
			continue
		}
		open(n)
		dst = append(strconv.AppendUint(dst, numeric.Magnitude(n), 10), [...]string{" year", " mon", " day"}[i]...)
		if n != 1 {
			dst = append(dst, 's')
		}
	}
	if span.Micros != 0 || len(dst) == start {
		open(span.Micros)
		dst = appendClock(dst, numeric.Magnitude(span.Micros))
	}
	return dst
}
