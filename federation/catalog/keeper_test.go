package catalog_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"starcast/federation/catalog"
	"starcast/federation/source"
	"starcast/internal/pgtest"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want one with %q", parts)
		return
	}
	e := sqlerr.From(err)
	for _, part := range parts {
		if text := e.Message + " " + e.Hint; !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

// scripted is a shard that can only be described.
type scripted struct {
	source.Shard
	describe func(context.Context) (*source.Schema, error)
}

func (s *scripted) Describe(ctx context.Context) (*source.Schema, error) { return s.describe(ctx) }

func oneTable(locale string) *scripted {
	return &scripted{describe: func(context.Context) (*source.Schema, error) {
		table := &source.Table{Name: "t", Columns: []source.Column{{Name: "a", Type: sqltype.Int4}}}
		return &source.Schema{Tables: []*source.Table{table}, Collation: source.Collation{Provider: "libc", Locale: locale}}, nil
	}}
}

func sourceOf(name string, shards ...source.Shard) *catalog.Source {
	s := &catalog.Source{Name: name, SQL: true}
	for i, shard := range shards {
		s.Shards = append(s.Shards, &catalog.Shard{Shard: shard, Name: fmt.Sprint(name, "/", i+1)})
	}
	return s
}

func newKeeper(t *testing.T, options catalog.Options, sources ...*catalog.Source) *catalog.Keeper {
	k := catalog.NewKeeper(sources, options)
	t.Cleanup(k.Close)
	return k
}

func TestSourceThatIsDownHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := &scripted{describe: func(ctx context.Context) (*source.Schema, error) { <-ctx.Done(); return nil, ctx.Err() }}
		flaky := oneTable("C")
		k := newKeeper(t, catalog.Options{}, sourceOf("half", oneTable("C"), hung), sourceOf("flaky", flaky))
		go k.Refresh(t.Context())
		synctest.Wait()
		expect(t, "tables while another source hangs", len(k.Current().Source("flaky").Tables), 1)

		c, _ := k.Refresh(t.Context(), "half")
		expectError(t, c.Source("half").Err, `"half/2"`, "15s")
		expectError(t, c.Table("half", "t").Err, `"half/2"`)

		flaky.describe = func(context.Context) (*source.Schema, error) { return nil, errors.New("gone") }
		start := time.Now()
		c, changed := k.Refresh(t.Context(), "flaky")
		expectError(t, c.Source("flaky").Err, "gone")
		expect(t, "error of a table seen before", c.Table("flaky", "t").Err, nil)
		expect(t, "changed", changed, false)
		expect(t, "wait", time.Since(start), 0)
	})
}

func TestRefreshesShareARunThatBeganAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int32
		slow := &scripted{describe: func(context.Context) (*source.Schema, error) {
			run := runs.Add(1)
			time.Sleep(time.Second)
			return &source.Schema{Tables: []*source.Table{{Name: "t", Rows: float64(run)}}}, nil
		}}
		k := newKeeper(t, catalog.Options{}, sourceOf("s", slow))
		var callers sync.WaitGroup
		callers.Go(func() { k.Refresh(t.Context()) })
		synctest.Wait()
		for range 10 {
			callers.Go(func() {
				c, _ := k.Refresh(t.Context())
				expect(t, "run seen", c.Table("s", "t").Rows, 2)
			})
		}
		callers.Wait()
		expect(t, "runs", runs.Load(), 2)
	})
}

func TestDefaultCollation(t *testing.T) {
	settle := func(options catalog.Options, a, b string) string {
		c, _ := newKeeper(t, options, sourceOf("a", oneTable(a)), sourceOf("b", oneTable(b))).Refresh(t.Context())
		return fmt.Sprint(c.Collation.Locale, " ", c.Sources[0].SameCollation, c.Sources[1].SameCollation)
	}
	expect(t, "agreed", settle(catalog.Options{}, "de_DE.UTF-8", "de_DE.utf8"), "de_DE.UTF-8 true true")
	expect(t, "disputed", settle(catalog.Options{}, "de_DE.UTF-8", "C"), "en-US false false")
	expect(t, "configured", settle(catalog.Options{Collation: source.Collation{Provider: "libc", Locale: "C"}}, "de_DE.UTF-8", "POSIX"), "C false true")
}

func TestReplaceKeepsTheCollationAndUnchangedSources(t *testing.T) {
	kept := sourceOf("kept", oneTable("C"))
	k := newKeeper(t, catalog.Options{}, kept, sourceOf("dropped", oneTable("C")))
	k.Refresh(t.Context())
	k.Replace([]*catalog.Source{sourceOf("added", oneTable("de_DE.utf8")), kept})
	expect(t, "tables kept", len(k.Current().Source("kept").Tables), 1)
	c, changed := k.Refresh(t.Context(), "added")
	expect(t, "changed", changed, true)
	expect(t, "dropped", c.Source("dropped"), nil)
	expect(t, "collation", c.Collation.Locale, "C")
	expect(t, "same collation", c.Source("added").SameCollation, false)
}
