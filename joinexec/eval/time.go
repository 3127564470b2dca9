package eval

import (
	"cmp"
	"strings"
	"time"

	"starcast/internal/calendar"
	"starcast/internal/numeric"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// The time kernels handle ordinary values, from AD 2 to about AD 100000, far
// from where anything overflows. They punt the rest, infinities included.
const (
	firstOrdinaryDay = -729_754
	lastOrdinaryDay  = 36_000_000
)

func ordinaryDay(days int64) bool { return days >= firstOrdinaryDay && days <= lastOrdinaryDay }

func ordinary(micros int64) bool {
	return micros >= firstOrdinaryDay*calendar.Day && micros <= lastOrdinaryDay*calendar.Day
}

// ordinarySpan reports whether no field of v is above about a thousand years.
func ordinarySpan(v calendar.Interval) bool {
	return numeric.Magnitude(int64(v.Months)) <= 12_000 && numeric.Magnitude(int64(v.Days)) <= 400_000 &&
		numeric.Magnitude(v.Micros) <= 400_000*calendar.Day
}

func isMoment(t sqltype.Type) bool { return class(t) == 'd' || class(t) == 't' || class(t) == 'z' }

func (env *Env) zone() (calendar.Zone, bool) {
	return calendar.LoadZone(cmp.Or(env.Settings.TimeZone, "UTC"))
}

// clock converts between the values of a date, timestamp or timestamptz and the
// wall clock, in microseconds.
type clock struct {
	isDate bool
	zone   calendar.Zone
}

// clock fails for other types, and for timestamptz in a zone that Go lacks.
func (env *Env) clock(t sqltype.Type) (k clock, ok bool) {
	if class(t) == 'z' {
		k.zone, ok = env.zone()
		return k, ok
	}
	return clock{isDate: class(t) == 'd'}, isMoment(t)
}

// read returns the wall clock for an ordinary value.
func (k clock) read(value int64) (local int64, ok bool) {
	if k.isDate {
		return value * calendar.Day, ordinaryDay(value)
	}
	return k.zone.Local(value), ordinary(value)
}

// value is the inverse of read. For a date it drops the time of day.
func (k clock) value(local int64) int64 {
	if k.isDate {
		days, _ := calendar.FloorDiv(local, calendar.Day)
		return days
	}
	return k.zone.Instant(local)
}

// convertClock keeps the wall clock and changes the type.
func convertClock(from, to clock) kernel {
	return mapInts(func(x int64) (int64, bool) {
		local, ok := from.read(x)
		return to.value(local), ok
	})
}

func (env *Env) castTime(from, to sqltype.Type) kernel {
	source, sourceOK := env.clock(from)
	target, targetOK := env.clock(to)
	switch {
	case sourceOK && targetOK:
		return convertClock(source, target)
	case sourceOK && class(to) == 'h':
		return mapInts(func(x int64) (int64, bool) {
			local, ok := source.read(x)
			_, micros := calendar.FloorDiv(local, calendar.Day)
			return micros, ok
		})
	case class(from) == 's' && class(to) == 'd':
		return intRows(func(in []operand, i int) (int64, bool) {
			t, err := time.Parse(time.DateOnly, string(in[0].bytes(i)))
			days := calendar.Days(int64(t.Year()), int64(t.Month()), int64(t.Day()))
			return days, err == nil && ordinaryDay(days)
		})
	}
	return nil
}

func (env *Env) timeKernel(e *expr.Expr) kernel {
	sign := 1 - 2*bit(e.Name == "-")
	switch signature(e) {
	case "+(di)", "-(di)":
		return intRows(func(in []operand, i int) (int64, bool) {
			days := in[0].int(i) + sign*in[1].int(i)
			return days, ordinaryDay(in[0].int(i)) && ordinaryDay(days)
		})
	case "-(dd)":
		return intRows(func(in []operand, i int) (int64, bool) {
			return in[0].int(i) - in[1].int(i), ordinaryDay(in[0].int(i)) && ordinaryDay(in[1].int(i))
		})
	case "-(tt)", "-(zz)":
		return byteRows(func(dst []byte, in []operand, i int) ([]byte, bool) {
			x, y := in[0].int(i), in[1].int(i)
			span := calendar.Interval{Micros: (x - y) % calendar.Day, Days: int32((x - y) / calendar.Day)}
			return span.Append(dst), ordinary(x) && ordinary(y)
		})
	case "+(dv)", "-(dv)", "+(tv)", "-(tv)", "+(zv)", "-(zv)":
		if k, ok := env.clock(e.Args[0].Type); ok {
			return addInterval(k, sign)
		}
	case "date(t)", "date(z)":
		return env.castTime(e.Args[0].Type, e.Type)
	case "timezone(st)", "timezone(sz)":
		return atTimeZone(e)
	case "date_trunc(st)", "date_trunc(sz)":
		if k, ok := env.clock(e.Args[1].Type); ok {
			return dateTrunc(unitOf(e.Args[0]), k)
		}
	case "extract(sd)", "extract(st)", "extract(sz)", "extract(sv)",
		"date_part(sd)", "date_part(st)", "date_part(sz)", "date_part(sv)":
		return env.extract(e)
	}
	return nil
}

// addInterval adds months, then days, on the wall clock, and then elapsed time.
func addInterval(k clock, sign int64) kernel {
	return intRows(func(in []operand, i int) (int64, bool) {
		x, span := in[0].int(i), calendar.DecodeInterval(in[1].bytes(i))
		local, ok := k.read(x)
		if !ok || !ordinarySpan(span) {
			return 0, false
		}
		if k.isDate {
			x = local
		}
		if span.Months != 0 {
			days, micros := calendar.FloorDiv(local, calendar.Day)
			x = k.zone.Instant(calendar.AddMonths(days, sign*int64(span.Months))*calendar.Day + micros)
			local = k.zone.Local(x)
		}
		if span.Days != 0 {
			x = k.zone.Instant(local + sign*int64(span.Days)*calendar.Day)
		}
		return x + sign*span.Micros, true
	})
}

// atTimeZone handles a constant zone that cannot be taken for an abbreviation,
// which PostgreSQL would look up first and which a setting defines.
func atTimeZone(e *expr.Expr) kernel {
	name := string(e.Args[0].Value)
	if strings.EqualFold(name, "UTC") {
		name = "UTC"
	} else if !strings.Contains(name, "/") {
		return nil
	}
	zone, ok := calendar.LoadZone(name)
	if !ok {
		return nil
	}
	from, to := clock{zone: zone}, clock{}
	if class(e.Args[1].Type) == 't' {
		from, to = to, from
	}
	return intRows(func(in []operand, i int) (int64, bool) {
		local, ok := from.read(in[1].int(i))
		return to.value(local), ok
	})
}
