package coordinator

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"starcast/broadcaster"
	"starcast/federation/catalog"
	"starcast/federation/deparse"
	"starcast/federation/logical"
	"starcast/federation/plan"
	"starcast/federation/planner"
	"starcast/federation/worker"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/eval"
	"starcast/joinexec/expr"
)

// execution is one attempt at a statement.
type execution struct {
	*Coordinator
	request *Request
	query   *query
	known   *lessons
	bound   *logical.Query
	plan    *plan.Plan
	id      string
	env     *eval.Env

	// ctx ends with the attempt. The client's connection is used under statement
	// instead, since cancelling it there would abort the client's transaction.
	ctx, statement context.Context
	cancel         context.CancelFunc
	// client lets one goroutine at a time use request.Client.
	client sync.Mutex

	placement
	leases     leases
	broadcasts memo[*plan.Broadcast, *broadcaster.Table]
	exchanges  memo[*plan.Exchange, worker.Holdings]
	tables     memo[tableKey, []*vector.Batch]
	closing    sync.Once
	// explaining says that every stage must run, so that it can be reported on.
	explaining bool
	// streaming says that all is prepared, and rows may be reaching the client.
	streaming bool

	// mu guards the rest.
	mu       sync.Mutex
	profile  *plan.Profile
	audience map[*plan.Broadcast][]string
	cleanups []func()
	// team is what peers last returned.
	team []string
	// short is the first peer that ran out of memory.
	short string
}

func (c *Coordinator) newExecution(ctx context.Context, request *Request, query *query, known *lessons) (*execution, error) {
	bound, _, err := request.Bind(ctx)
	if err != nil {
		return nil, err
	}
	if t := request.Transaction; t != nil {
		if err := t.makeWay(ctx, bound.Tables); err != nil {
			return nil, err
		}
	}
	if known.turn == nil && request.Transaction == nil && slices.ContainsFunc(bound.Tables, func(t *catalog.Table) bool { return !t.Source.Local }) {
		defer c.Worker.Admit(ctx)()
	}
	x := &execution{
		Coordinator: c, request: request, query: query, known: known, bound: bound, id: newID(), statement: ctx,
		profile:  &plan.Profile{Stages: map[*plan.Stage][]*plan.Report{}, Broadcasts: map[*plan.Broadcast]plan.BroadcastReport{}},
		audience: map[*plan.Broadcast][]string{},
	}
	x.ctx, x.cancel = context.WithCancel(ctx)
	if err := x.enlist(x.self()); err != nil {
		x.close()
		return nil, err
	}
	x.env = c.Worker.Env(x.id)
	return x, nil
}

func (c *Coordinator) self() string { return c.Worker.Node.Name() }

// onClose adds to what close does.
func (x *execution) onClose(cleanup func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.cleanups = append(x.cleanups, cleanup)
}

// close ends the attempt on all peers. No stage may be running here.
func (x *execution) close() {
	x.closing.Do(func() {
		x.cancel()
		x.leases.taking.Wait()
		for _, cleanup := range slices.Backward(x.cleanups) {
			cleanup()
		}
	})
}

func (x *execution) sourceNames() (names []string) {
	for _, table := range x.bound.Tables {
		if !slices.Contains(names, table.Source.Name) {
			names = append(names, table.Source.Name)
		}
	}
	return names
}

// makePlan plans the statement. Unless it is to run, subqueries are not run either.
func (x *execution) makePlan(toRun bool) (err error) {
	began := time.Now()
	tuning := x.request.Tuning
	options := planner.Options{
		Threshold: tuning.BroadcastThreshold, Limit: tuning.BroadcastLimit, Pushdown: tuning.Pushdown && !x.known.plain,
		Peers: len(x.peers()), Measured: x.known.measured, AsSQL: x.request.AsSQL,
		Cached: func(table *catalog.Table) bool { return x.choices.has(table) }, Constant: x.constant,
	}
	if toRun {
		options.Scalar = x.scalar
	}
	x.plan, err = planner.Plan(x.bound, options)
	x.profile.Planning, x.profile.Analyzed = time.Since(began), toRun
	if err == nil {
		x.showPlan()
	}
	return err
}

// notify sends the notices of the attempt that worked.
func (x *execution) notify() {
	for _, notice := range x.known.notices {
		x.request.Client.Notice(notice)
	}
	for _, text := range x.plan.Notices {
		x.request.Client.Notice(sqlerr.Notice("%s", text))
	}
}

// run returns once the result's first rows are there.
func (x *execution) run() (*Result, error) {
	if err := x.makePlan(true); err != nil {
		return nil, err
	}
	if x.plan.Finish != nil {
		sql, err := x.companionSQL(x.ctx, x.plan.Finish, x.bound.Names)
		if err != nil {
			return nil, err
		}
		x.notify()
		x.close()
		return &Result{SQL: sql}, nil
	}
	rows, err := x.startRows()
	if err != nil {
		return nil, err
	}
	x.notify()
	if t := x.request.Transaction; t != nil {
		return &Result{Rows: t.track(rows)}, nil
	}
	return &Result{Rows: rows}, nil
}

// explain fills in the plan and its profile.
func (x *execution) explain(analyze bool) error {
	x.explaining = true
	if err := x.makePlan(analyze); err != nil {
		return err
	}
	began := time.Now()
	var err error
	switch {
	case !analyze:
		err = x.foretell()
	case x.plan.Finish != nil:
		err = x.countFinished()
	default:
		err = x.runStages(x.ctx, x.plan.Top(), func(b *vector.Batch) error {
			x.profile.Rows += int64(b.Rows)
			return nil
		})
	}
	if x.profile.Execution = time.Since(began); err == nil {
		x.notify()
	}
	return err
}

func (x *execution) countFinished() error {
	sql, err := x.companionSQL(x.ctx, x.plan.Finish, x.bound.Names)
	if err != nil {
		return err
	}
	return x.ask("SELECT pg_catalog.count(*) FROM ("+sql+") result", []sqltype.Type{sqltype.Int8}, func(b *vector.Batch) error {
		x.profile.Rows = b.Columns[0].Ints[0]
		return nil
	})
}

// ask runs a SELECT in the client's session.
func (x *execution) ask(sql string, types []sqltype.Type, emit func(*vector.Batch) error) error {
	x.client.Lock()
	defer x.client.Unlock()
	return x.request.Client.Query(x.statement, sql, types, emit)
}

// companionSQL hands over the rows that c reads, and returns its SELECT.
func (x *execution) companionSQL(ctx context.Context, c *plan.Companion, names []string) (string, error) {
	if err := x.prepareAll(ctx, c.Stages()); err != nil {
		return "", err
	}
	x.client.Lock()
	defer x.client.Unlock()
	var relations []string
	for _, input := range c.Inputs {
		relation, err := x.request.Client.HandOver(x.statement, expr.Types(input.Stages[0].Output()), func(emit func(*vector.Batch) error) error {
			return x.streamAll(ctx, input.Stages, worker.InTurn(emit))
		})
		if err != nil {
			return "", err
		}
		relations = append(relations, relation)
	}
	return deparse.Companion(x.bound, c.Root, c.Output, names, relations)
}

// constant evaluates an expression that reads no column.
func (x *execution) constant(e *expr.Expr) (value *expr.Expr, err error) {
	if e.MaxReach() <= expr.Peers {
		return eval.Fold(x.ctx, x.env, e)
	}
	column := x.bound.NewColumn("constant", e.Type)
	row := &logical.Project{Input: &logical.Values{Rows: [][]*expr.Expr{nil}}, Assigns: []expr.Assignment{{ID: column.ID, Expr: e}}}
	sql, err := deparse.Companion(x.bound, row, []expr.Column{column}, nil, nil)
	if err != nil {
		return nil, err
	}
	err = x.ask(sql, []sqltype.Type{e.Type}, func(b *vector.Batch) error {
		value = firstValue(b, e.Type)
		return nil
	})
	return value, err
}

var errSecondRow = errors.New("more than one row")

// scalar runs a subquery for the planner.
func (x *execution) scalar(stage *plan.Stage) (*expr.Expr, error) {
	t := stage.Output()[0].Type
	value, rows := expr.Null(t), 0
	err := x.runStages(x.ctx, []*plan.Stage{stage}, func(b *vector.Batch) error {
		if rows += b.Rows; rows > 1 {
			return errSecondRow
		}
		if b.Rows == 1 {
			value = firstValue(b, t)
		}
		return nil
	})
	if errors.Is(err, errSecondRow) {
		return nil, nil
	}
	return value, err
}

func firstValue(b *vector.Batch, t sqltype.Type) *expr.Expr {
	if b.Columns[0].IsNull(0) {
		return expr.Null(t)
	}
	return expr.Const(t, codec.Binary([]byte{}, b.Columns[0], t, 0))
}
