package ssb

import (
	_ "embed"
	"fmt"
	"strings"

	"starcast/internal/dataset"
)

//go:embed queries.sql
var queryFile string

// Queries returns the 13 queries with the paper's constants, and with hints.
func Queries() []dataset.Query { return dataset.MustParseQueries(queryFile) }

// Varied returns the queries with other constants, chosen by the seed, that
// select the same share of the rows.
func Varied(seed int64) []dataset.Query {
	queries := Queries()
	for i := range queries {
		r := dataset.NewRandom(constantStream, seed*int64(len(queries))+int64(i))
		queries[i].SQL = strings.NewReplacer(constants(&r)...).Replace(queries[i].SQL)
	}
	return queries
}

// constants returns pairs of a constant in the queries and one to put in its place.
func constants(r *dataset.Random) (pairs []string) {
	swap := func(old, format string, args ...any) { pairs = append(pairs, old, fmt.Sprintf(format, args...)) }

	// Orders stop in the course of 1998, so no other year can stand for it.
	year := r.Between(1992, 1997)
	longMonths := []string{"Jan", "Mar", "May", "Jul", "Aug", "Oct", "Dec"}
	swap("d_year = 1993", "d_year = %d", year)
	swap("d_year = 1994", "d_year = %d", year)
	swap("199401", "%d%s", year, r.Pick([]string{"01", "03", "05", "07", "08", "10", "12"}))
	swap("Dec1997", "%s%d", r.Pick(longMonths), year)
	swap("d_weeknuminyear = 6", "d_weeknuminyear = %d", r.Between(2, 52))

	discount, quantity := r.Between(1, 8), r.Between(1, 41)
	for _, old := range []string{"between 1 and 3", "between 4 and 6", "between 5 and 7"} {
		swap(old, "between %d and %d", discount, discount+2)
	}
	swap("between 26 and 35", "between %d and %d", quantity, quantity+9)

	region := r.Pick(dataset.Regions)
	for _, old := range dataset.Regions {
		swap("'"+old+"'", "'%s'", region)
	}
	nation, city := r.Between(0, int64(len(dataset.Nations))-1), r.Between(0, citiesPerNation/2-1)
	swap("UNITED STATES", "%s", dataset.Nations[nation].Name)
	swap("UNITED KI1", "%s", cities[nation*citiesPerNation+city])
	swap("UNITED KI5", "%s", cities[nation*citiesPerNation+city+citiesPerNation/2])

	maker, category := r.Between(1, 5), r.Between(1, 5)
	for _, old := range []string{"MFGR#12", "MFGR#14", "MFGR#22"} {
		swap(old, "MFGR#%d%d", maker, category)
	}
	swap("MFGR#1'", "MFGR#%d'", maker)
	swap("MFGR#2'", "MFGR#%d'", maker%5+1)
	return pairs
}
