package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"starcast/internal/dataset"
	"starcast/internal/ssb"
	"starcast/internal/tpch"
)

// data is a set of tables that suites read.
type data struct {
	name   string
	tables func(scale float64) dataset.Tables
	// indexes is what a user would add to the primary keys, wherever there are facts.
	indexes string
	// settings replace some of serverSettings.
	settings map[string]string
}

// suite is a named measurement on some data.
type suite struct {
	name string
	data *data
	run  func(context.Context, *bed, *suiteResult) error
}

func (s suite) String() string { return s.name }

//go:embed star.sql
var starQueries string

var suites = func() (all []suite) {
	for _, keys := range ssb.KeyStyles {
		d := &data{name: "ssb-" + string(keys), tables: func(scale float64) dataset.Tables { return ssb.Tables(scale, keys) }}
		suffix := "-" + string(keys)
		if keys == ssb.Dense {
			suffix = ""
			all = append(all, suite{"footprint", d, measureFootprint},
				suite{"latency", d, measureLatency}, suite{"export", d, measureExport}, suite{"ssb-mysql", d, race(ssbQueries, mysqlEngines...)},
				suite{"ssb-parquet", d, race(ssbQueries, parquetEngines...)}, suite{"shuffle", d, measureShuffle}, suite{"spill", d, measureSpill})
		}
		all = append(all,
			suite{"ssb" + suffix, d, race(ssbQueries)},
			suite{"star" + suffix, d, race(func(seed int) ([]dataset.Query, error) {
				return vary(dataset.MustParseQueries(starQueries), seed), nil
			})})
	}
	// Without the first index, PostgreSQL takes hours over q17 and q20.
	d := &data{name: "tpch", tables: tpch.Tables, indexes: "CREATE INDEX ON lineitem (l_partkey, l_suppkey); CREATE INDEX ON orders (o_custkey)"}
	return append(all,
		suite{"broadcast", &data{name: "large-dimension", tables: largeDimension}, measureBroadcast},
		suite{"ssb-follow", churnedData, measureFollowing},
		suite{"tpch", d, race(func(seed int) ([]dataset.Query, error) { return vary(tpch.Queries(), seed), nil })},
		suite{"bi", d, race(biQueries)})
}()

func ssbQueries(seed int) ([]dataset.Query, error) { return ssb.Varied(int64(seed)), nil }

func biQueries(seed int) ([]dataset.Query, error) {
	text, err := os.ReadFile("integration/testdata/bi.sql")
	if err != nil {
		return nil, err
	}
	queries, err := dataset.ParseQueries(string(text))
	return vary(queries, seed), err
}

var constant = regexp.MustCompile(`'\d{4}-\d\d-\d\d|'[A-Z][A-Z ]+'|'Brand#\d\d'|d_year = \d{4}`)

// vary changes the queries' constants for others that select about as many
// rows. Dates move back by a few days. Regions, nations, segments, ship modes,
// brands and years each rotate, so that different ones stay different.
func vary(queries []dataset.Query, seed int) []dataset.Query {
	var nations, brands, years []string
	for i, nation := range dataset.Nations {
		nations = append(nations, nation.Name)
		brands = append(brands, fmt.Sprintf("Brand#%d%d", i/5+1, i%5+1))
	}
	for year := 1992; year <= 1997; year++ {
		years = append(years, "d_year = "+strconv.Itoa(year))
	}
	domains := [][]string{dataset.Regions, nations, dataset.Segments, dataset.ShipModes, brands, years}
	replace := func(match string) string {
		value := strings.Trim(match, "'")
		if day, err := time.Parse(time.DateOnly, value); err == nil {
			return "'" + day.AddDate(0, 0, -seed%28).Format(time.DateOnly)
		}
		for _, domain := range domains {
			if i := slices.Index(domain, value); i >= 0 {
				return strings.Replace(match, value, domain[(i+seed)%len(domain)], 1)
			}
		}
		return match
	}
	for i := range queries {
		queries[i].SQL = constant.ReplaceAllStringFunc(queries[i].SQL, replace)
	}
	return queries
}
