package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// report is all the results, as the JSON file has them.
type report struct {
	Date     time.Time      `json:"date"`
	Platform string         `json:"platform"`
	Cores    int            `json:"cores"`
	Options  *options       `json:"options"`
	Suites   []*suiteResult `json:"suites"`
}

type suiteResult struct {
	Suite   string         `json:"suite"`
	Engines []engineResult `json:"engines,omitempty"`
	Ratios  []ratio        `json:"ratios,omitempty"`
	Figures []figure       `json:"figures,omitempty"`
}

type engineResult struct {
	Engine  string   `json:"engine"`
	Timings []timing `json:"timings"`
}

// mean returns the geometric mean of the queries' times, if all were answered. A
// mean over fewer would not compare with the others.
func (e engineResult) mean() (float64, bool) {
	var medians []float64
	for _, t := range e.Timings {
		if t.Failure != "" {
			return 0, false
		}
		medians = append(medians, median(t.Milliseconds))
	}
	return geometricMean(medians), true
}

// timing holds an engine's times for one query. They do not count if it failed.
type timing struct {
	Query        string    `json:"query"`
	Milliseconds []float64 `json:"milliseconds"`
	Failure      string    `json:"failure,omitempty"`
}

// ratio says how many times faster one engine is than another, over the
// queries that both answered.
type ratio struct {
	Engine        string  `json:"engine"`
	Against       string  `json:"against"`
	Queries       int     `json:"queries"`
	GeometricMean float64 `json:"geometric_mean"`
	Worst         float64 `json:"worst"`
	WorstQuery    string  `json:"worst_query"`
}

// figure is a measurement other than a query's time.
type figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
}

func (s *suiteResult) record(name string, value float64, unit string) {
	s.Figures = append(s.Figures, figure{name, value, unit})
}

func newReport(o *options) *report {
	return &report{Date: time.Now().UTC(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Cores: runtime.NumCPU(), Options: o}
}

func (r *report) printMethod() {
	o := r.Options
	fmt.Printf("Scale %g; shards: %d, peers: %d, clients: %d, all on %d cores.\n", o.Scale, o.Shards, o.Peers, o.Clients, r.Cores)
	fmt.Printf("A time is the median of %d runs with different constants, after one to warm up. Every answer is checked.\n", o.Runs)
	fmt.Printf("Live engines: each shard commits a write before each query, and starcast.max_staleness = 0.\n")
	fmt.Printf("starcast-cached: no writes, and starcast.max_staleness = %s.\n", o.Staleness)
}

// add prints a suite's results, and writes the files anew.
func (r *report) add(s *suiteResult) error {
	for _, ours := range s.Engines {
		for _, other := range s.Engines {
			if strings.HasPrefix(ours.Engine, starcastPrefix) && other.Engine != ours.Engine {
				if speedup := compare(ours, other); speedup.Queries > 0 {
					s.Ratios = append(s.Ratios, speedup)
				}
			}
		}
	}
	r.Suites = append(r.Suites, s)
	s.print()
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(r.Options.jsonTo, append(text, '\n'), 0o644), r.drawChart(strings.TrimSuffix(r.Options.jsonTo, ".json")+".svg"))
}

// verdict returns an error if Starcast failed a query. Other engines may, since
// the queries are in PostgreSQL's dialect.
func (r *report) verdict() error {
	fmt.Printf("\nThe results are in %s.\n", r.Options.jsonTo)
	for _, s := range r.Suites {
		for _, e := range s.Engines {
			for _, t := range e.Timings {
				if t.Failure != "" && strings.HasPrefix(e.Engine, starcastPrefix) {
					return fmt.Errorf("%s failed %s of suite %s", e.Engine, t.Query, s.Suite)
				}
			}
		}
	}
	return nil
}

func compare(ours, other engineResult) ratio {
	r := ratio{Engine: ours.Engine, Against: other.Engine}
	var speedups []float64
	for i, t := range ours.Timings {
		if t.Failure != "" || other.Timings[i].Failure != "" {
			continue
		}
		speedup := median(other.Timings[i].Milliseconds) / median(t.Milliseconds)
		if len(speedups) == 0 || speedup < r.Worst {
			r.Worst, r.WorstQuery = speedup, t.Query
		}
		speedups = append(speedups, speedup)
	}
	r.Queries, r.GeometricMean = len(speedups), geometricMean(speedups)
	return r
}

func (s *suiteResult) print() {
	fmt.Printf("\n== %s ==\n", s.Suite)
	if len(s.Engines) > 0 {
		s.printTimes()
	}
	for _, r := range s.Ratios {
		fmt.Printf("%-16s %6.2fx the speed of %-16s (%d queries; worst %.2fx, %s)\n",
			r.Engine, r.GeometricMean, r.Against, r.Queries, r.Worst, r.WorstQuery)
	}
	for _, f := range s.Figures {
		fmt.Printf("%-56s %10.2f %s\n", f.Name, f.Value, f.Unit)
	}
	for _, e := range s.Engines {
		for _, t := range e.Timings {
			if t.Failure != "" {
				line, _, _ := strings.Cut(t.Failure, "\n")
				fmt.Printf("%s failed %s: %.300s\n", e.Engine, t.Query, line)
			}
		}
	}
}

func (s *suiteResult) printTimes() {
	lines := []string{"ms\t"}
	for _, t := range s.Engines[0].Timings {
		lines = append(lines, t.Query+"\t")
	}
	lines = append(lines, "geometric mean\t")
	for _, e := range s.Engines {
		lines[0] += e.Engine + "\t"
		for i, t := range e.Timings {
			if t.Failure != "" {
				lines[1+i] += "failed\t"
			} else {
				lines[1+i] += fmt.Sprintf("%.1f\t", median(t.Milliseconds))
			}
		}
		mean := "-\t"
		if value, ok := e.mean(); ok {
			mean = fmt.Sprintf("%.1f\t", value)
		}
		lines[len(lines)-1] += mean
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, strings.Join(lines, "\n")+"\n")
	table.Flush()
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func median(values []float64) float64 {
	v := slices.Sorted(slices.Values(values))
	return (v[len(v)/2] + v[(len(v)-1)/2]) / 2
}

func geometricMean(values []float64) float64 {
	var sum float64
	for _, value := range values {
		sum += math.Log(value)
	}
	return math.Exp(sum / float64(len(values)))
}
