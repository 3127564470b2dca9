package eval

import (
	"strings"

	"starcast/internal/calendar"
	"starcast/internal/numeric"
	"starcast/joinexec/expr"
)

// unitOf returns the singular name of a constant unit such as 'Months'.
func unitOf(e *expr.Expr) string {
	unit := strings.ToLower(string(e.Value))
	switch unit {
	case "microseconds", "milliseconds", "seconds", "minutes", "hours", "days", "weeks", "months", "years", "decades":
		return unit[:len(unit)-1]
	}
	return unit
}

// clockUnits are the lengths of the units shorter than a day.
var clockUnits = map[string]int64{
	"microsecond": 1, "millisecond": 1000, "second": calendar.Second, "minute": calendar.Minute, "hour": calendar.Hour,
}

// periodStarts give the first day of the period that holds a day.
var periodStarts = map[string]func(days int64) int64{
	"day":  func(days int64) int64 { return days },
	"week": func(days int64) int64 { return days - calendar.Weekday(days) },
	"month": func(days int64) int64 {
		_, _, day := calendar.Civil(days)
		return days - day + 1
	},
	"quarter": func(days int64) int64 {
		year, month, _ := calendar.Civil(days)
		return calendar.Days(year, month-(month-1)%3, 1)
	},
	"year": yearStart,
}

func yearOf(days int64) int64 {
	year, _, _ := calendar.Civil(days)
	return year
}

func monthOf(days int64) int64 {
	_, month, _ := calendar.Civil(days)
	return month
}

func yearStart(days int64) int64 { return calendar.Days(yearOf(days), 1, 1) }

// thursday returns the day that decides which ISO year a day's week is in.
func thursday(days int64) int64 { return days - calendar.Weekday(days) + 3 }

func dateTrunc(unit string, k clock) kernel {
	if length, ok := clockUnits[unit]; ok {
		// Below a day the value keeps its offset from UTC.
		return intRows(func(in []operand, i int) (int64, bool) {
			local, ok := k.read(in[1].int(i))
			_, excess := calendar.FloorDiv(local, length)
			return in[1].int(i) - excess, ok
		})
	}
	start := periodStarts[unit]
	if start == nil {
		return nil
	}
	return intRows(func(in []operand, i int) (int64, bool) {
		local, ok := k.read(in[1].int(i))
		days, _ := calendar.FloorDiv(local, calendar.Day)
		return k.value(start(days) * calendar.Day), ok
	})
}

// dayFields are the fields of extract that depend on the day alone.
var dayFields = map[string]func(days int64) int64{
	"year":  yearOf,
	"month": monthOf,
	"day": func(days int64) int64 {
		_, _, day := calendar.Civil(days)
		return day
	},
	"quarter": func(days int64) int64 { return (monthOf(days) + 2) / 3 },
	"decade":  func(days int64) int64 { return yearOf(days) / 10 },
	"century": func(days int64) int64 { return (yearOf(days) + 99) / 100 },
	"dow":     func(days int64) int64 { return (calendar.Weekday(days) + 1) % 7 },
	"isodow":  func(days int64) int64 { return calendar.Weekday(days) + 1 },
	"doy":     func(days int64) int64 { return days - yearStart(days) + 1 },
	"week":    func(days int64) int64 { return (thursday(days)-yearStart(thursday(days)))/7 + 1 },
	"isoyear": func(days int64) int64 { return yearOf(thursday(days)) },
}

// field reads one field of row i as value / 10^scale, or punts.
type field struct {
	read  func(in operand, i int) (int64, bool)
	scale uint8
	// float is date_part's result, where that is not the nearest double.
	float func(in operand, i int, value int64) float64
}

// extract returns the kernel for extract, which gives a numeric, or date_part.
func (env *Env) extract(e *expr.Expr) kernel {
	unit, exact := unitOf(e.Args[0]), e.Name == "extract"
	var f field
	if k, ok := env.clock(e.Args[1].Type); ok {
		f = momentField(unit, k)
	} else if class(e.Args[1].Type) == 'v' {
		f = intervalField(unit)
	}
	if f.read == nil {
		return nil
	}
	if exact {
		return func(c *call) error {
			c.out.Scale = f.scale
			c.fillInts(func(i int) (int64, bool) { return f.read(c.in[1], i) })
			return nil
		}
	}
	return floatRows(func(in []operand, i int) (float64, bool) {
		value, ok := f.read(in[1], i)
		if f.float != nil {
			return f.float(in[1], i, value), ok
		}
		return float64(value) / float64(numeric.Pow10[f.scale]), ok
	})
}

func momentField(unit string, k clock) field {
	if ofDay := dayFields[unit]; ofDay != nil {
		return field{read: func(in operand, i int) (int64, bool) {
			local, ok := k.read(in.int(i))
			days, _ := calendar.FloorDiv(local, calendar.Day)
			return ofDay(days), ok
		}}
	}
	switch {
	case unit == "epoch" && k.isDate:
		return field{read: func(in operand, i int) (int64, bool) {
			return in.int(i)*(calendar.Day/calendar.Second) + calendar.UnixSeconds, ordinaryDay(in.int(i))
		}}
	case unit == "epoch":
		return field{scale: 6, read: func(in operand, i int) (int64, bool) {
			return in.int(i) + calendar.UnixSeconds*calendar.Second, ordinary(in.int(i))
		}}
	case k.isDate:
		return field{}
	}
	return clockField(unit, func(in operand, i int) (int64, bool) {
		local, ok := k.read(in.int(i))
		_, micros := calendar.FloorDiv(local, calendar.Day)
		return micros, ok
	})
}

// clockField returns a field of the microseconds that elapsed gives.
func clockField(unit string, elapsed func(in operand, i int) (int64, bool)) field {
	part := func(of func(micros int64) int64) func(operand, int) (int64, bool) {
		return func(in operand, i int) (int64, bool) {
			micros, ok := elapsed(in, i)
			return of(micros), ok
		}
	}
	switch unit {
	case "hour":
		return field{read: part(func(micros int64) int64 { return micros / calendar.Hour })}
	case "minute":
		return field{read: part(func(micros int64) int64 { return micros / calendar.Minute % 60 })}
	case "second":
		return field{
			scale: 6, read: part(func(micros int64) int64 { return micros % calendar.Minute }),
			float: func(_ operand, _ int, micros int64) float64 {
				return float64(micros/calendar.Second) + float64(micros%calendar.Second)/calendar.Second
			},
		}
	}
	return field{}
}

func intervalField(unit string) field {
	part := func(of func(calendar.Interval) int64) func(operand, int) (int64, bool) {
		return func(in operand, i int) (int64, bool) {
			span := calendar.DecodeInterval(in.bytes(i))
			return of(span), ordinarySpan(span)
		}
	}
	// For epoch a year has 365.25 days and a month 30.
	const year, month = 36525 * calendar.Day / 100, 30 * calendar.Day
	switch unit {
	case "year":
		return field{read: part(func(v calendar.Interval) int64 { return int64(v.Months / 12) })}
	case "month":
		return field{read: part(func(v calendar.Interval) int64 { return int64(v.Months % 12) })}
	case "day":
		return field{read: part(func(v calendar.Interval) int64 { return int64(v.Days) })}
	case "epoch":
		return field{
			scale: 6,
			read: part(func(v calendar.Interval) int64 {
				return v.Micros + int64(v.Months/12)*year + int64(v.Months%12)*month + int64(v.Days)*calendar.Day
			}),
			float: func(in operand, i int, _ int64) float64 {
				v := calendar.DecodeInterval(in.bytes(i))
				return float64(v.Micros)/calendar.Second + float64(int64(v.Months/12)*(year/calendar.Second)) +
					float64(int64(v.Months%12)*(month/calendar.Second)) + float64(int64(v.Days)*(calendar.Day/calendar.Second))
			},
		}
	}
	return clockField(unit, part(func(v calendar.Interval) int64 { return v.Micros }))
}
