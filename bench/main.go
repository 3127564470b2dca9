// Command bench times Starcast beside other engines on the same data and the
// same cores, and checks every answer against one PostgreSQL that holds all the
// rows. Run it from the top of the checkout, as make bench does.
//
// It is a module of its own so that the product does not depend on DuckDB.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// options are the flags. The exported ones go into the results.
type options struct {
	Scale     float64 `json:"scale"`
	Shards    int     `json:"shards"`
	Peers     int     `json:"peers"`
	Clients   int     `json:"clients"`
	Runs      int     `json:"runs"`
	Staleness string  `json:"cached_max_staleness"`
	ShardKeys bool    `json:"shard_keys"`

	suites                          []suite
	engines                         []engine
	queries                         *regexp.Regexp
	timeout                         time.Duration
	binary, engineDir, keep, jsonTo string
	stay                            bool
}

func parseFlags() (*options, error) {
	o := &options{}
	suiteList := flag.String("suites", "ssb", "suites to run, from "+names(suites))
	engineList := flag.String("engines", "", "engines to time, from "+names(engines)+" (default all that are installed, but starcast-shuffle)")
	queries := flag.String("queries", "", "run only the queries whose names match this regular expression")
	flag.Float64Var(&o.Scale, "scale", 1, "size of the data: 1 is six million fact rows")
	flag.IntVar(&o.Shards, "shards", 2, "number of shards")
	flag.IntVar(&o.Peers, "peers", 1, "number of Starcast peers")
	flag.IntVar(&o.Clients, "clients", 1, "number of clients that query at once")
	flag.IntVar(&o.Runs, "runs", 3, "timed runs of each query, after one to warm up")
	flag.StringVar(&o.Staleness, "staleness", "0", "starcast.max_staleness for starcast-cached; live runs always have 0")
	flag.BoolVar(&o.ShardKeys, "shard-keys", true, "declare shard_key and colocate_with to Starcast")
	flag.DurationVar(&o.timeout, "timeout", 2*time.Minute, "time after which a query has failed")
	flag.StringVar(&o.binary, "binary", "./starcast", "the starcast program")
	flag.StringVar(&o.engineDir, "engine-dir", "bin/engines", "where make bench-engines put ClickHouse and Spark")
	flag.StringVar(&o.keep, "keep", "", "folder that keeps loaded data and expected answers between runs; PostgreSQL's user must be able to enter it")
	flag.StringVar(&o.jsonTo, "json", "bin/bench.json", "file for the results; a chart goes beside it, as .svg")
	flag.BoolVar(&o.stay, "stay", false, "after timing a Starcast engine, print its URL and wait for Enter")
	flag.Parse()

	if !(o.Scale > 0) || min(o.Shards, o.Peers, o.Clients, o.Runs) < 1 || o.Peers > 26 || flag.NArg() > 0 {
		return nil, errors.New("-scale, -shards, -clients and -runs must be positive, -peers from 1 to 26, and there are no arguments")
	}
	var suiteErr, engineErr, queryErr error
	o.suites, suiteErr = choose(suites, *suiteList)
	o.engines, engineErr = o.chooseEngines(*engineList)
	o.queries, queryErr = regexp.Compile(*queries)
	return o, errors.Join(suiteErr, engineErr, queryErr)
}

func names[T fmt.Stringer](all []T) string {
	var list []string
	for _, item := range all {
		list = append(list, item.String())
	}
	return strings.Join(list, ", ")
}

// choose returns the items that a list separated by commas names.
func choose[T fmt.Stringer](all []T, list string) (chosen []T, err error) {
	byName := map[string]T{}
	for _, item := range all {
		byName[item.String()] = item
	}
	for name := range strings.SplitSeq(list, ",") {
		item, ok := byName[name]
		if !ok {
			return nil, fmt.Errorf("%q is not one of %s", name, names(all))
		}
		chosen = append(chosen, item)
	}
	return chosen, nil
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	o, err := parseFlags()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	report := newReport(o)
	report.printMethod()
	// Neighbours in the list that read the same data share one load of it.
	for rest := o.suites; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].data == rest[0].data {
			n++
		}
		if err := runSuites(ctx, o, rest[:n], report); err != nil {
			return err
		}
		rest = rest[n:]
	}
	return report.verdict()
}

func runSuites(ctx context.Context, o *options, suites []suite, report *report) (err error) {
	b := &bed{options: o, data: suites[0].data}
	defer func() { err = errors.Join(err, b.stop()) }()
	if err := b.start(ctx); err != nil {
		return err
	}
	for _, s := range suites {
		result := &suiteResult{Suite: s.name}
		if err := s.run(ctx, b, result); err != nil {
			return fmt.Errorf("suite %s: %w", s.name, err)
		}
		if err := report.add(result); err != nil {
			return err
		}
	}
	return nil
}

// progress says what is happening, apart from the results.
func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
