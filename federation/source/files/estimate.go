package files

import (
	"context"
	"errors"
	"math"

	"github.com/zeebo/xxh3"

	"starcast/internal/codec"
	"starcast/internal/vector"
)

const (
	// A sample has at most sampleValues values, in at most sampleRows rows.
	sampleRows   = 32 << 10
	sampleValues = 512 << 10
	// rangePieces is how many pieces' statistics an estimate looks at.
	rangePieces = 32
)

var errEnough = errors.New("the sample is complete")

// estimate gives the files' columns a Width and a Distinct, from the first rows
// and the statistics. A fault is left for a query that reads it to report.
func (c *contents) estimate(ctx context.Context) {
	if len(c.pieces) == 0 || len(c.table.Columns) == 0 {
		return
	}
	columns := make([]int, len(c.table.Columns))
	counts, bytes := make([]map[uint64]int, len(columns)), make([]int, len(columns))
	for i := range columns {
		columns[i], counts[i] = i, map[uint64]int{}
	}
	var rows int
	var value []byte
	_ = c.read(ctx, c.pieces[0], columns, func(b *vector.Batch) error {
		for i, v := range b.Columns {
			for row := range b.Rows {
				if !v.IsNull(row) {
					value = codec.Binary(value[:0], v, c.columns[i].Type, row)
					counts[i][xxh3.Hash(value)]++
					bytes[i] += len(value)
				}
			}
		}
		if rows += b.Rows; rows >= min(sampleRows, sampleValues/len(columns)) {
			return errEnough
		}
		return nil
	})
	if rows == 0 {
		return
	}
	for i := range columns {
		c.columns[i].Width = bytes[i]/rows + 1
		c.columns[i].Distinct = c.distinct(i, counts[i], float64(rows))
	}
}

// distinct scales up the values counted in a sample of n rows, with the estimator of
// Haas and Stokes. That is too low for a sorted column, which the ranges give away.
func (c *contents) distinct(column int, counts map[uint64]int, n float64) float64 {
	var once float64
	for _, count := range counts {
		if count == 1 {
			once++
		}
	}
	total := float64(c.rows)
	estimate := n * float64(len(counts)) / (n - once + once*n/total)
	low, high, first := math.Inf(1), math.Inf(-1), 0.0
	for i := range rangePieces {
		bounds := c.rangeOf(c.pieces[i*(len(c.pieces)-1)/(rangePieces-1)], column).Bounds
		if bounds == nil || bounds.Kind != vector.Ints {
			return estimate
		}
		if low, high = min(low, float64(bounds.Ints[0])), max(high, float64(bounds.Ints[1])); i == 0 {
			first = high - low + 1
		}
	}
	span := high - low + 1
	if span > 2*first {
		estimate = max(estimate, min(float64(len(counts))*total/n, estimate*span/first))
	}
	return max(min(estimate, span), 1)
}
