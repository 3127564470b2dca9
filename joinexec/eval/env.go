// Package eval runs expressions over batches. What it has no kernel for, it
// asks of a Companion, once for each distinct input, so that it can run any
// expression whose Reach is at most expr.Peers.
package eval

import (
	"context"
	"strings"

	"starcast/internal/memory"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/expr"
)

// Companion is a PostgreSQL that computes what Go cannot match exactly. Its
// methods are safe for concurrent use, accept vectors of any form, and return
// results that the caller owns.
type Companion interface {
	// Evaluate returns e for each row of args, whose columns are e.Columns().
	Evaluate(ctx context.Context, settings sqltype.Settings, e *expr.Expr, args *vector.Batch) (*vector.Vector, error)
	// Rank returns the place of each value in ascending order, counted from 0
	// with no gaps. Equal values share a place. None may be NULL.
	Rank(ctx context.Context, t sqltype.Type, values *vector.Vector) ([]uint32, error)
}

// Env is what one statement's operators share on one peer.
type Env struct {
	Settings  sqltype.Settings
	Companion Companion
	// ByteOrder says that the default collation sorts text by its bytes.
	ByteOrder bool
	Memory    *memory.Account
	// Workers is the number of goroutines that may run a pipeline. With one,
	// rows keep their order.
	Workers int
	// SpillDir is where operators put what does not fit in Memory.
	SpillDir string

	memos *memoSet // made on first use
}

// Bytewise reports whether a collation, spelled as in sqltype.Type, sorts text
// by its bytes.
func (env *Env) Bytewise(collation string) bool {
	switch strings.TrimPrefix(strings.ReplaceAll(collation, `"`, ""), "pg_catalog.") {
	case "", "default":
		return env.ByteOrder
	case "C", "POSIX", "ucs_basic", "pg_c_utf8":
		return true
	}
	return false
}

// reserve charges n bytes for something that is worth keeping only if they are
// to be had.
func (env *Env) reserve(n int64) bool { return env.Memory != nil && env.Memory.Grow(n) == nil }

func (env *Env) release(n int64) {
	if n > 0 {
		env.Memory.Shrink(n)
	}
}
