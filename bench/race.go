package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"starcast/internal/dataset"
)

// cancelPatience is how long a server may take to stop a query that has timed out.
const cancelPatience = 10 * time.Second

// race returns a suite's run function, which times each engine in turn. The
// queries have other constants for each seed. A suite that brings its own
// engines ignores those of the flags.
func race(queries func(seed int) ([]dataset.Query, error), own ...engine) func(context.Context, *bed, *suiteResult) error {
	return func(ctx context.Context, b *bed, result *suiteResult) error {
		// The first round warms up.
		rounds := make([][]dataset.Query, 1+b.Runs)
		for seed := range rounds {
			all, err := queries(seed)
			if err != nil {
				return err
			}
			rounds[seed] = slices.DeleteFunc(all, func(q dataset.Query) bool { return !b.queries.MatchString(q.Name) })
		}
		if len(rounds[0]) == 0 {
			return fmt.Errorf("no query matches %q", b.queries)
		}
		engines := b.engines
		if own != nil {
			engines = own
		}
		for _, e := range engines {
			progress("Timing %s on %s.", e, result.Suite)
			l := &lane{bed: b, engine: e, rounds: rounds}
			timings, err := l.run(ctx)
			if err != nil {
				return fmt.Errorf("engine %s: %w", e, err)
			}
			result.Engines = append(result.Engines, engineResult{e.name, timings})
		}
		return nil
	}
}

// lane is one engine's part in a race.
type lane struct {
	*bed
	engine   engine
	rounds   [][]dataset.Query
	instance *instance
	clients  []client
}

func (l *lane) run(ctx context.Context) (timings []timing, err error) {
	if l.instance, err = l.engine.open(ctx, l.bed); err != nil {
		return nil, err
	}
	defer func() {
		l.disconnect()
		if l.instance.stop != nil {
			err = errors.Join(err, l.instance.stop())
		}
	}()
	for _, q := range l.rounds[0] {
		timings = append(timings, timing{Query: q.Name})
	}
	for round := range l.rounds {
		for i := range timings {
			if timings[i].Failure != "" {
				continue
			}
			if err := l.heat(ctx, round, i, &timings[i]); err != nil {
				return nil, err
			}
		}
	}
	return timings, nil
}

func (l *lane) disconnect() {
	for _, c := range l.clients {
		c.close()
	}
	l.clients = nil
}

// attempt is one client's run of one query.
type attempt struct {
	sql     string
	rows    [][]string
	err     error
	elapsed time.Duration
}

// heat has all the clients run one query at once, each with the constants of a
// different round, and records their times or the engine's failure.
func (l *lane) heat(ctx context.Context, round, query int, t *timing) error {
	for len(l.clients) < l.Clients {
		c, err := l.instance.connect(ctx)
		if err != nil {
			return err
		}
		l.clients = append(l.clients, c)
	}
	if l.engine.live {
		if err := l.write(ctx); err != nil {
			return err
		}
	}
	if l.instance.prepare != nil {
		if err := l.instance.prepare(ctx); err != nil {
			return err
		}
	}
	limited, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	attempts := make([]attempt, len(l.clients))
	var running sync.WaitGroup
	for i, c := range l.clients {
		running.Go(func() {
			a, start := &attempts[i], time.Now()
			a.sql = l.rounds[(round+i)%len(l.rounds)][query].SQL
			a.rows, a.err = c.query(limited, a.sql)
			a.elapsed = time.Since(start)
			if a.err != nil && limited.Err() != nil {
				a.err = fmt.Errorf("no answer in %s", l.timeout)
			}
		})
	}
	running.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	for _, a := range attempts {
		if a.err != nil {
			t.Failure = a.err.Error()
			l.disconnect()
			return nil
		}
		if err := l.check(ctx, a, t); err != nil {
			return err
		}
		if round > 0 {
			t.Milliseconds = append(t.Milliseconds, milliseconds(a.elapsed))
		}
	}
	return nil
}

func (l *lane) check(ctx context.Context, a attempt, t *timing) error {
	if l.engine.name == oracleEngine {
		return l.remember(a.sql, a.rows)
	}
	want, err := l.expected(ctx, a.sql)
	if d := difference(want, a.rows, l.engine.exact); err == nil && d != "" {
		t.Failure = "wrong answer: " + d
	}
	return err
}
