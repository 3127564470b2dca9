package ssb

import (
	"time"

	"starcast/internal/dataset"
)

// dayCount is the paper's seven years, from 1992-01-01.
const dayCount = 2556

// dateKeys holds each day as the number YYYYMMDD.
var dateKeys = func() (keys [dayCount]int64) {
	for i := range keys {
		year, month, day := dataset.Time(dataset.FirstDay + int64(i)).Date()
		keys[i] = int64(year*10000 + int(month)*100 + day)
	}
	return keys
}()

// seasons holds the selling season of each month.
var seasons = [12]string{
	"Winter", "Winter", "Winter", "Spring", "Summer", "Summer", "Summer", "Summer", "Fall", "Fall", "Christmas", "Christmas",
}

// holidays holds the day of each month's holiday, or 0.
var holidays = [12]int{1, 20, 0, 20, 20, 0, 20, 20, 20, 20, 20, 24}

func dates() *dataset.Table {
	return &dataset.Table{
		Name: "dates", Key: []string{"d_datekey"}, Units: dayCount, Rows: dayCount,
		Columns: []dataset.Column{
			dataset.Integer("d_datekey"), dataset.Varchar("d_date", 18), dataset.Varchar("d_dayofweek", 9),
			dataset.Varchar("d_month", 9), dataset.Integer("d_year"), dataset.Integer("d_yearmonthnum"),
			dataset.Varchar("d_yearmonth", 7), dataset.Integer("d_daynuminweek"), dataset.Integer("d_daynuminmonth"),
			dataset.Integer("d_daynuminyear"), dataset.Integer("d_monthnuminyear"), dataset.Integer("d_weeknuminyear"),
			dataset.Varchar("d_sellingseason", 12), dataset.Integer("d_lastdayinweekfl"),
			dataset.Integer("d_lastdayinmonthfl"), dataset.Integer("d_holidayfl"), dataset.Integer("d_weekdayfl"),
		},
		Fill: func(w *dataset.Writer, unit int64) {
			t, key := dataset.Time(dataset.FirstDay+unit), dateKeys[unit]
			weekday, month := t.Weekday(), t.Month()
			w.Int(key)
			w.Text(t.Format("January 2, 2006"), weekday.String(), month.String())
			w.Int(key/10000, key/100)
			w.Text(t.Format("Jan2006"))
			w.Int(int64(weekday)+1, key%100, int64(t.YearDay()), int64(month), int64(t.YearDay()/7+1))
			w.Text(seasons[month-1])
			w.Int(flag(weekday == time.Saturday), flag(t.AddDate(0, 0, 1).Day() == 1),
				flag(t.Day() == holidays[month-1]), flag(weekday != time.Saturday && weekday != time.Sunday))
		},
	}
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
