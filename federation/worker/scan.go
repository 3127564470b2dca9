package worker

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"starcast/federation/cache"
	"starcast/federation/catalog"
	"starcast/federation/plan"
	"starcast/federation/source"
	"starcast/internal/stack"
	"starcast/internal/vector"
	"starcast/joinexec"
	"starcast/joinexec/expr"
)

const (
	// unknownSelectivity is assumed of a key filter on a column with no statistics.
	unknownSelectivity = 0.1
	// maxKeyRows is the largest build side whose keys are offered to a shard.
	maxKeyRows = 4 << 20
)

// shardTask is the scan of one shard.
type shardTask struct {
	part     cache.Part
	snapshot *snapshot
	// copy is nil if the shard must be read live.
	copy   *cache.Copy
	report plan.ScanReport
	// pinned says that the statement, not the task, releases copy.
	pinned bool
	// finished says that a live scan ran to its end.
	finished bool
}

// locate finds each shard's snapshot and, if it may be used, its copy in memory.
func (r *run) locate(ctx context.Context) (tasks []*shardTask, release func(), err error) {
	var releases []func()
	release = func() {
		for _, release := range releases {
			release()
		}
	}
	scan := r.Fragment.Scan
	table, err := r.table(ctx, scan.Ref)
	if err != nil {
		return nil, release, err
	}
	for _, number := range r.Shards {
		shard := table.Source.Shards[number]
		held, leave := r.enterSnapshot(snapshotKey{r.statement.scope, shard.Database()}, nil)
		if held == nil {
			return nil, release, r.leaseLost()
		}
		t := &shardTask{part: cache.Part{Table: table, Shard: number}, snapshot: held, report: plan.ScanReport{Shard: shard.Name}}
		releases, tasks = append(releases, leave), append(tasks, t)
		if err := r.findCopy(ctx, t); err != nil {
			return nil, release, err
		}
		if t.copy != nil && !t.pinned {
			releases = append(releases, t.copy.Release)
		}
	}
	return tasks, release, nil
}

func (r *run) findCopy(ctx context.Context, t *shardTask) (err error) {
	scan, table := r.Fragment.Scan, t.part.Table
	if scan.Direct == nil || table.Source.Local || !scan.Cached && !table.Source.Files && (!scan.Dimension || scan.Lookup) {
		return nil
	}
	request := cache.Request{Part: t.part, Attrs: scan.Direct.Attrs, Asked: scan.Cached}
	if r.statement.scope == r.Statement {
		request.Staleness = max(r.statement.staleness, table.MaxStaleness)
	}
	request.Check = func() (source.Snapshot, time.Time, error) {
		opened, err := t.snapshot.open(ctx)
		if err != nil {
			return nil, time.Time{}, err
		}
		return opened, t.snapshot.at, nil
	}
	var miss string
	t.copy, miss, err = r.Cache.Get(ctx, request)
	if err == nil && request.Staleness > 0 {
		r.statement.pin(t, scan.Direct.Attrs)
	}
	if t.report.Cached = t.copy != nil; scan.Cached {
		t.report.Miss = miss
	}
	return err
}

// pin gives a task what the statement's first scan of the same rows got, be that a
// copy or none. Unchecked copies may be replaced between two scans.
func (s *statement) pin(t *shardTask, attrs []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := [2]string{t.part.Table.QualifiedName(), t.report.Shard}
	first, seen := s.copies[key]
	switch {
	case !seen:
		s.copies[key] = t.copy
	case first != nil && first.Positions(attrs) == nil:
		return
	case t.copy != nil:
		t.copy.Release()
	}
	t.copy, t.pinned = s.copies[key], true
}

func (r *run) foretell(ctx context.Context) error {
	tasks, release, err := r.locate(ctx)
	defer release()
	for _, t := range tasks {
		r.report.Scans = append(r.report.Scans, t.report)
	}
	return err
}

// scanShards reads all live shards at once, since each has a server of its own,
// and meanwhile the copies in memory as one input.
func (r *run) scanShards(ctx context.Context, b builds, emit Emit) error {
	tasks, release, err := r.locate(ctx)
	defer release()
	if err != nil {
		return err
	}
	live := slices.DeleteFunc(slices.Clone(tasks), func(t *shardTask) bool { return t.copy != nil })
	group, ctx := errgroup.WithContext(ctx)
	for _, t := range live {
		group.Go(func() error {
			stack.Reserve()
			return r.scanLive(ctx, t, b, len(live)+r.Beside, emit)
		})
	}
	var copies joinexec.Input
	for _, t := range tasks {
		if t.copy != nil {
			t.report.Rows = int64(t.copy.Rows.Rows())
			copies = copies.WithCached(t.copy.Rows, t.copy.Positions(r.Fragment.Scan.Direct.Attrs))
		}
	}
	if len(live) < len(tasks) {
		group.Go(func() error {
			stack.Reserve()
			return r.chain(ctx, r.direct(), 0, b, copies, emit)
		})
	}
	err = group.Wait()
	for _, t := range tasks {
		r.report.Scans = append(r.report.Scans, t.report)
		if err == nil && t.finished && t.part.Table.Source.Files {
			r.Cache.Remember(t.part, r.Fragment.Scan.Direct.Attrs)
		}
	}
	return err
}

// direct returns the pipelines for an input of the table's bare columns.
func (r *run) direct() []*joinexec.Pipeline {
	direct := r.Fragment.Scan.Direct
	first := *r.Fragment.Pipelines[0]
	var filters []joinexec.Step
	for _, filter := range direct.Filters {
		filters = append(filters, joinexec.Step{Filter: filter})
	}
	first.Input, first.Steps = direct.Columns, append(filters, first.Steps...)
	return append([]*joinexec.Pipeline{&first}, r.Fragment.Pipelines[1:]...)
}

// scanLive reads one of several shards, with its share of the cores.
func (r *run) scanLive(ctx context.Context, t *shardTask, b builds, shards int, emit Emit) error {
	scan, pipelines := r.Fragment.Scan, r.Fragment.Pipelines
	request := &source.Scan{Table: t.part.Table.PerShard[t.part.Shard], Query: scan.Query, Lookup: scan.Lookup}
	request.Settings = r.statement.env.Settings
	for _, ref := range scan.Joined {
		other, err := r.table(ctx, ref)
		if err != nil {
			return err
		}
		request.Others = append(request.Others, other.PerShard[t.part.Shard])
	}
	if scan.Query == nil {
		request.Columns, request.Filter, pipelines = scan.Direct.Attrs, advice(scan.Direct, t.part.Table), r.direct()
	}
	input := joinexec.Stream(func(ctx context.Context, workers int, emit func(int, *vector.Batch) error) error {
		opened, err := t.snapshot.open(ctx)
		if err != nil {
			return err
		}
		if request.Keys, err = r.keyFilters(b); err != nil {
			return err
		}
		stats, err := opened.Scan(ctx, request, (workers+shards-1)/shards, emit)
		t.report.Rows, t.report.Bytes, t.report.Parts, t.report.Keys = stats.Rows, stats.Bytes, stats.Parts, stats.Keys
		t.finished = err == nil
		return err
	})
	return r.chain(ctx, pipelines, 0, b, input, emit)
}

// advice restates a scan's filters as source.Scan numbers the columns.
func advice(direct *plan.Direct, table *catalog.Table) (filters []*expr.Expr) {
	renamed := map[expr.ColumnID]*expr.Expr{}
	for i, attr := range direct.Attrs {
		renamed[direct.Columns[i].ID] = expr.Ref(expr.Column{ID: expr.ColumnID(attr + 1), Type: table.Columns[attr].Type})
	}
	for _, filter := range direct.Filters {
		filters = append(filters, filter.Substitute(renamed))
	}
	return filters
}

func (r *run) keyFilters(b builds) ([]source.KeyFilter, error) {
	var filters []source.KeyFilter
	for _, key := range r.Fragment.Scan.Keys {
		table := b.tables[key.Build]
		if table.Rows() > maxKeyRows {
			continue
		}
		values, err := table.Keys(key.Key)
		if err != nil {
			return nil, err
		}
		filter := source.KeyFilter{Column: key.Attr, Values: values, Selectivity: unknownSelectivity}
		if key.Domain > 0 {
			filter.Selectivity = min(float64(filter.Values.Len())/key.Domain, 1)
		}
		filters = append(filters, filter)
	}
	return filters, nil
}
