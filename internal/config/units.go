package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// unit is a suffix and its worth. Tables of units run from large to small.
type unit struct {
	name  string
	worth int64
}

var (
	sizeUnits = []unit{{"TB", 1 << 40}, {"GB", 1 << 30}, {"MB", 1 << 20}, {"kB", 1 << 10}, {"B", 1}}
	timeUnits = []unit{
		{"d", int64(24 * time.Hour)}, {"h", int64(time.Hour)}, {"min", int64(time.Minute)}, {"m", int64(time.Minute)},
		{"s", int64(time.Second)}, {"ms", int64(time.Millisecond)}, {"us", int64(time.Microsecond)},
	}
)

// ParseSize reads a size such as 64MB or 1.5 GB, in powers of 1024 as
// PostgreSQL does. A bare number is bytes.
func ParseSize(text string) (int64, error) {
	if n, ok := parseQuantity(text, sizeUnits, 1); ok {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a size: write a number and one of B, kB, MB, GB and TB, as in 64MB", text)
}

// ParseDuration reads a time such as 300s or 5min. A bare number is
// milliseconds, as it is for statement_timeout.
func ParseDuration(text string) (time.Duration, error) {
	if n, ok := parseQuantity(text, timeUnits, int64(time.Millisecond)); ok {
		return time.Duration(n), nil
	}
	return 0, fmt.Errorf("%q is not a duration: write a number and one of us, ms, s, min, h and d, as in 30s", text)
}

// ParseBool reads PostgreSQL's spellings of a boolean.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "on", "true", "yes", "t", "y", "1":
		return true, nil
	case "off", "false", "no", "f", "n", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is not a boolean: write true or false", text)
}

// FormatSize prints a size as SHOW does, in the largest unit that is exact.
func FormatSize(bytes int64) string { return formatQuantity(bytes, sizeUnits) }

// FormatDuration prints a time as SHOW does, in the largest unit that is exact.
func FormatDuration(d time.Duration) string {
	return formatQuantity(int64(d.Round(time.Microsecond)), timeUnits)
}

func parseQuantity(text string, units []unit, bare int64) (int64, bool) {
	text = strings.TrimSpace(text)
	suffix := strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(text[:len(text)-len(suffix)], 64)
	if err != nil {
		return 0, false
	}
	var worth int64
	if suffix == "" {
		worth = bare
	}
	for _, u := range units {
		if strings.EqualFold(strings.TrimSpace(suffix), u.name) {
			worth = u.worth
		}
	}
	value := math.Round(number * float64(worth))
	return int64(value), worth != 0 && value < math.MaxInt64
}

func formatQuantity(n int64, units []unit) string {
	for _, u := range units {
		if n > 0 && n%u.worth == 0 {
			return strconv.FormatInt(n/u.worth, 10) + u.name
		}
	}
	return strconv.FormatInt(n, 10)
}

// atLeast narrows a parser of quantities to those from least upwards.
func atLeast[T int | int64](parse func(string) (T, error), least string) func(string) (T, error) {
	return func(text string) (T, error) {
		floor, _ := parse(least)
		n, err := parse(text)
		if err == nil && n < floor {
			err = fmt.Errorf("%s is too small: the least is %s", text, least)
		}
		return n, err
	}
}

func parseInt(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return n, nil
}
