package calendar

import (
	"regexp"
	"strconv"
	"sync"
	"time"
	_ "time/tzdata" // for machines without a zone database
)

// Zone is a time zone. Its zero value is UTC.
type Zone struct {
	rules *time.Location // nil for a fixed offset
	fixed int64
}

// fixedZone matches a POSIX zone without daylight saving, such as UTC+3 or
// <+05:30>-05:30. Its offset counts westwards.
var fixedZone = regexp.MustCompile(`^(?:<[^>]*>|[A-Za-z]*)([+-]?)(\d{1,3})(?::(\d\d?))?(?::(\d\d?))?$`)

var namedZones sync.Map // name to Zone

// LoadZone finds the zone that SHOW TimeZone calls name. It fails for POSIX
// zones with daylight saving rules.
func LoadZone(name string) (Zone, bool) {
	if name == "UTC" || name == "Etc/UTC" || name == "GMT" {
		return Zone{}, true
	}
	if zone, ok := namedZones.Load(name); ok {
		return zone.(Zone), true
	}
	if m := fixedZone.FindStringSubmatch(name); m != nil {
		var seconds int64
		for _, field := range m[2:] {
			n, _ := strconv.ParseInt("0"+field, 10, 64)
			seconds = seconds*60 + n
		}
		if m[1] != "-" {
			seconds = -seconds
		}
		return Zone{fixed: seconds * Second}, true
	}
	rules, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return Zone{}, false
	}
	namedZones.Store(name, Zone{rules: rules})
	return Zone{rules: rules}, true
}

// Offset returns the microseconds that the zone is ahead of UTC at an instant.
func (z Zone) Offset(instant int64) int64 {
	if z.rules == nil {
		return z.fixed
	}
	return z.lookup(instant)
}

func (z Zone) lookup(instant int64) int64 {
	seconds, _ := FloorDiv(instant, Second)
	_, offset := time.Unix(seconds+UnixSeconds, 0).In(z.rules).Zone()
	return int64(offset) * Second
}

// Local returns the wall clock at an instant.
func (z Zone) Local(instant int64) int64 { return instant + z.Offset(instant) }

// Instant returns when the wall clock shows local. As in PostgreSQL, a time
// that occurs twice means the later, and one that is skipped is read with the
// offset from before the change.
func (z Zone) Instant(local int64) int64 {
	before, after := z.Offset(local-Day), z.Offset(local+Day)
	if before == after || z.Offset(local-after) == after {
		return local - after
	}
	return local - before
}
