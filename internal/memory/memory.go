// Package memory accounts for everything that grows with the data, so that a
// query fails or spills before the process runs out.
package memory

import (
	"sync/atomic"

	"starcast/internal/sqlerr"
)

// Budget is the memory that one peer may use. It is safe for concurrent use.
type Budget struct {
	limit int64
	used  atomic.Int64
	// Reclaim, if set before the budget is used, is asked to free so many bytes
	// of what is only kept for speed, before a request is refused.
	Reclaim func(bytes int64)
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Limit returns the size of the budget in bytes.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns the bytes that all accounts hold.
func (b *Budget) Used() int64 { return b.used.Load() }

// reclaim reports whether the budget is no longer exceeded.
func (b *Budget) reclaim(over int64) bool {
	if b.Reclaim != nil {
		b.Reclaim(over)
	}
	return b.used.Load() <= b.limit
}

// Account is one user's share of a budget: a query, an operator or a cached
// table. It is safe for concurrent use.
type Account struct {
	budget     *Budget
	used, peak atomic.Int64
}

// Open returns an empty account, which its owner must Close.
func (b *Budget) Open() *Account { return &Account{budget: b} }

// Grow reserves n more bytes, or fails with SQLSTATE 53200 and reserves none.
func (a *Account) Grow(n int64) error {
	if over := a.budget.used.Add(n) - a.budget.limit; over > 0 && !a.budget.reclaim(over) {
		a.budget.used.Add(-n)
		return sqlerr.New(sqlerr.OutOfMemory, "out of memory").
			WithDetail("A request for %d bytes would exceed this peer's budget of %d bytes.", n, a.budget.limit).
			WithHint("Raise memory_limit, or make the query read fewer rows.")
	}
	used := a.used.Add(n)
	for peak := a.peak.Load(); used > peak && !a.peak.CompareAndSwap(peak, used); {
		peak = a.peak.Load()
	}
	return nil
}

// Shrink gives back n of the account's bytes.
func (a *Account) Shrink(n int64) {
	a.used.Add(-n)
	a.budget.used.Add(-n)
}

// Budget returns the budget that the account draws on.
func (a *Account) Budget() *Budget { return a.budget }

// Used returns the bytes that the account holds.
func (a *Account) Used() int64 { return a.used.Load() }

// Peak returns the most that the account has held.
func (a *Account) Peak() int64 { return a.peak.Load() }

// Close gives back all that the account holds.
func (a *Account) Close() { a.budget.used.Add(-a.used.Swap(0)) }
