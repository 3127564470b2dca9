package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// expected returns the oracle's answer, which it stores for the next to ask.
func (b *bed) expected(ctx context.Context, sql string) (rows [][]string, err error) {
	if text, err := os.ReadFile(b.answerFile(sql)); err == nil && json.Unmarshal(text, &rows) == nil {
		return rows, nil
	}
	if rows, err = b.site.Oracle.Query(ctx, sql); err != nil {
		return nil, fmt.Errorf("the oracle could not answer %q: %w", sql, err)
	}
	return rows, b.remember(sql, rows)
}

func (b *bed) remember(sql string, rows [][]string) error {
	text, err := json.Marshal(rows)
	if err != nil {
		return err
	}
	return os.WriteFile(b.answerFile(sql), text, 0o644)
}

func (b *bed) answerFile(sql string) string {
	return filepath.Join(b.store, fmt.Sprintf("answer-%x.json", sha256.Sum256([]byte(sql))))
}

// difference describes how an answer is wrong, or returns "". An exact answer
// has the oracle's text in the oracle's order. Any other may round and spell
// values in its own way, and sort text by its own collation.
func difference(want, got [][]string, exact bool) string {
	if len(want) != len(got) {
		return fmt.Sprintf("got %d rows, want %d", len(got), len(want))
	}
	if exact {
		return firstDifference(want, got, func(a, b string) bool { return a == b })
	}
	if firstDifference(want, got, alike) == "" {
		return ""
	}
	return firstDifference(sorted(want), sorted(got), alike)
}

func firstDifference(want, got [][]string, same func(a, b string) bool) string {
	for i := range want {
		if !slices.EqualFunc(want[i], got[i], same) {
			return fmt.Sprintf("got row %q, want %q", got[i], want[i])
		}
	}
	return ""
}

var spellings = map[string]string{"true": "t", "True": "t", "false": "f", "False": "f"}

// plain removes padding, and midnight from a timestamp in UTC.
func plain(value string) string {
	if spelling, ok := spellings[value]; ok {
		return spelling
	}
	return strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(value, " "), "+00"), " 00:00:00")
}

// alike compares integers exactly, and other numbers to four digits, because
// engines differ in the scale of a decimal quotient.
func alike(want, got string) bool {
	a, errA := strconv.ParseFloat(want, 64)
	b, errB := strconv.ParseFloat(got, 64)
	if errA != nil || errB != nil {
		return plain(want) == plain(got)
	}
	return a == b || strings.Contains(want, ".") && math.Abs(a-b) <= 1e-4*math.Abs(a)
}

func sorted(rows [][]string) [][]string {
	key := func(row []string) (key []string) {
		for _, value := range row {
			if number, err := strconv.ParseFloat(value, 64); err == nil {
				value = strconv.FormatFloat(number, 'e', 8, 64)
			}
			key = append(key, plain(value))
		}
		return key
	}
	return slices.SortedFunc(slices.Values(rows), func(a, b []string) int { return slices.Compare(key(a), key(b)) })
}
