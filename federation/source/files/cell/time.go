package cell

import (
	"strings"
	"time"

	"starcast/internal/calendar"
	"starcast/internal/numeric"
)

// scanner consumes the start of a text.
type scanner string

// digits takes up to nine digits, and says how many there were.
func (s *scanner) digits() (value int64, count int) {
	for ; count < min(len(*s), 9) && isDigit((*s)[count]); count++ {
		value = value*10 + int64((*s)[count]-'0')
	}
	*s = (*s)[count:]
	return value, count
}

// oneOf takes one of the bytes of set and returns it, or else 0.
func (s *scanner) oneOf(set string) byte {
	if *s == "" || strings.IndexByte(set, (*s)[0]) < 0 {
		return 0
	}
	c := (*s)[0]
	*s = (*s)[1:]
	return c
}

// word takes letters.
func (s *scanner) word() string {
	n := 0
	for n < len(*s) && (*s)[n]|0x20-'a' < 26 {
		n++
	}
	word := string((*s)[:n])
	*s = (*s)[n:]
	return word
}

// datePart is a number in a date, or the name of a month, which has no digits.
type datePart struct {
	value  int64
	digits int
}

func (s *scanner) datePart() (datePart, bool) {
	if value, count := s.digits(); count > 0 {
		return datePart{value, count}, true
	}
	word := s.word()
	for month := time.January; month <= time.December; month++ {
		if isOneOf(word, month.String(), month.String()[:3]) {
			return datePart{value: int64(month)}, true
		}
	}
	return datePart{}, false
}

// date takes a date. Order settles what the spelling leaves open.
func (s *scanner) date(order reading) (days int64, ok bool) {
	a, okA := s.datePart()
	between := s.oneOf("-/. ")
	b, okB := s.datePart()
	if a.digits == 0 {
		s.oneOf(",")
	}
	if !okA || !okB || between == 0 || s.oneOf("-/. ") != between {
		return 0, false
	}
	c, okC := s.datePart()
	named := a.digits == 0 || b.digits == 0
	var year, month, day datePart
	switch {
	case !okC || between == ' ' && !named:
		return 0, false
	case a.digits == 4:
		year, month, day = a, b, c
	case c.digits == 2 && !named && (between != '/' && (a.digits != 2 || b.digits != 2)):
		return 0, false // a version number
	case a.digits == 0:
		month, day, year = a, b, c
	case named || order == dayFirst:
		day, month, year = a, b, c
	case order == monthFirst:
		month, day, year = a, b, c
	default:
		year, month, day = a, b, c
	}
	if year.digits == 2 {
		year = datePart{1970 + (year.value+30)%100, 4} // as PostgreSQL: from 1970 to 2069
	}
	if year.digits != 4 || year.value == 0 || month.digits > 2 || month.value < 1 || month.value > 12 || day.digits == 0 || day.digits > 2 {
		return 0, false
	}
	days = calendar.Days(year.value, month.value, day.value)
	return days, day.value >= 1 && (day.value <= 28 || days < calendar.Days(year.value, month.value+1, 1))
}

// moment is what the spelling of a date or a time shows.
type moment struct {
	days, micros int64
	// offset is how far the zone is ahead of UTC.
	offset       int64
	timed, zoned bool
	// rounded says that there were digits beyond microseconds.
	rounded bool
}

// clock takes a time of day.
func (s *scanner) clock(m *moment) bool {
	hour, hourDigits := s.digits()
	if hourDigits == 0 || hourDigits > 2 || s.oneOf(":") == 0 {
		return false
	}
	minute, count := s.digits()
	var second, nanos int64
	if count == 2 && s.oneOf(":") != 0 {
		if second, count = s.digits(); s.oneOf(".,") != 0 {
			fraction, places := s.digits()
			nanos = fraction * numeric.Pow10[9-places]
		}
	}
	after := scanner(strings.TrimLeft(string(*s), " \u202f"))
	if word := after.word(); isOneOf(word, "am", "pm") && hour >= 1 && hour <= 12 {
		if *s, hour = after, hour%12; isOneOf(word, "pm") {
			hour += 12
		}
	}
	m.micros = hour*calendar.Hour + minute*calendar.Minute + second*calendar.Second + (nanos+499+nanos/1000&1)/1000
	m.timed, m.rounded = true, nanos%1000 != 0
	return count == 2 && hour < 24 && minute < 60 && second < 60
}

// zone takes an offset from UTC.
func (s *scanner) zone(m *moment) bool {
	s.oneOf(" ")
	m.zoned = true
	sign := s.oneOf("+-")
	if sign == 0 {
		return isOneOf(s.word(), "z", "utc", "gmt")
	}
	hours, count := s.digits()
	var minutes int64
	if count == 4 {
		hours, minutes, count = hours/100, hours%100, 2
	} else if count == 2 && s.oneOf(":") != 0 {
		minutes, count = s.digits()
	}
	if m.offset = hours*calendar.Hour + minutes*calendar.Minute; sign == '-' {
		m.offset = -m.offset
	}
	return count == 2 && hours < 16 && minutes < 60
}

// scanMoment reads a date, which a time and then a zone may follow.
func scanMoment(text string, order reading) (m moment, ok bool) {
	s := scanner(text)
	if m.days, ok = s.date(order); ok && s != "" {
		s.oneOf(",")
		ok = s.oneOf("T ") != 0 && s.clock(&m) && (s == "" || s.zone(&m))
	}
	return m, ok && s == ""
}

func scanTime(text string) (m moment, ok bool) {
	s := scanner(text)
	ok = s.clock(&m)
	return m, ok && s == ""
}
