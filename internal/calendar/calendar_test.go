package calendar

import (
	"testing"
	"time"
)

func TestCalendarAgreesWithPackageTime(t *testing.T) {
	for days := int64(MinDate); days < EndDate; days += 1 + max(days, -days)/5000 {
		want := time.Date(2000, 1, 1+int(days), 0, 0, 0, 0, time.UTC)
		year, month, day := Civil(days)
		if int(year) != want.Year() || time.Month(month) != want.Month() || int(day) != want.Day() ||
			Days(year, month, day) != days || time.Weekday((Weekday(days)+1)%7) != want.Weekday() {
			t.Fatalf("day %d is %d-%d-%d, want %v", days, year, month, day, want)
		}
	}
}

func TestWallClockAroundChanges(t *testing.T) {
	zone, ok := LoadZone("America/New_York")
	if !ok {
		t.Fatal("zone not found")
	}
	skipped, repeated := Days(2021, 3, 14)*Day+150*Minute, Days(2021, 11, 7)*Day+90*Minute
	for _, local := range []int64{skipped, repeated} {
		if got := zone.Instant(local) - local; got != 5*Hour {
			t.Errorf("got %d hours behind UTC, want standard time", got/Hour)
		}
	}
}
