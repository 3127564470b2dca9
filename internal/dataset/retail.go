package dataset

import (
	"slices"
	"strings"
	"time"
)

// The Star Schema Benchmark derives from TPC-H, and the two describe the same
// wholesaler. This file has the values and rules that they have in common.

// Nation is a country, and its position in Regions.
type Nation struct {
	Name   string
	Region int64
}

// The values of the columns that have few.
var (
	Regions = []string{"AFRICA", "AMERICA", "ASIA", "EUROPE", "MIDDLE EAST"}
	Nations = []Nation{
		{"ALGERIA", 0}, {"ARGENTINA", 1}, {"BRAZIL", 1}, {"CANADA", 1}, {"EGYPT", 4},
		{"ETHIOPIA", 0}, {"FRANCE", 3}, {"GERMANY", 3}, {"INDIA", 2}, {"INDONESIA", 2},
		{"IRAN", 4}, {"IRAQ", 4}, {"JAPAN", 2}, {"JORDAN", 4}, {"KENYA", 0},
		{"MOROCCO", 0}, {"MOZAMBIQUE", 0}, {"PERU", 1}, {"CHINA", 2}, {"ROMANIA", 3},
		{"SAUDI ARABIA", 4}, {"VIETNAM", 2}, {"RUSSIA", 3}, {"UNITED KINGDOM", 3}, {"UNITED STATES", 1},
	}
	Segments   = []string{"AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"}
	Priorities = []string{"1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"}
	ShipModes  = []string{"AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"}
	PartTypes  = phrases("ECONOMY LARGE MEDIUM PROMO SMALL STANDARD",
		"ANODIZED BRUSHED BURNISHED PLATED POLISHED", "BRASS COPPER NICKEL STEEL TIN")
	Containers = phrases("JUMBO LG MED SM WRAP", "BAG BOX CAN CASE DRUM JAR PACK PKG")
	Colors     = strings.Fields(`
		almond antique aquamarine azure beige bisque black blanched blue blush brown burlywood burnished
		chartreuse chiffon chocolate coral cornflower cornsilk cream cyan dark deep dim dodger drab firebrick
		floral forest frosted gainsboro ghost goldenrod green grey honeydew hot indian ivory khaki lace lavender
		lawn lemon light lime linen magenta maroon medium metallic midnight mint misty moccasin navajo navy olive
		orange orchid pale papaya peach peru pink plum powder puff purple red rose rosy royal saddle salmon sandy
		seashell sienna sky slate smoke snow spring steel tan thistle tomato turquoise violet wheat white yellow`)
)

// phrases returns every phrase that takes one word from each list in turn.
func phrases(lists ...string) (all []string) {
	if len(lists) == 1 {
		return strings.Fields(lists[0])
	}
	for word := range strings.FieldsSeq(lists[0]) {
		for _, rest := range phrases(lists[1:]...) {
			all = append(all, word+" "+rest)
		}
	}
	return all
}

// Day returns a date as PostgreSQL counts it, in days from 2000-01-01.
func Day(year int, month time.Month, day int) int64 {
	return int64(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Sub(Time(0)) / (24 * time.Hour))
}

// Time is the inverse of Day.
func Time(day int64) time.Time {
	return time.Date(2000, time.January, 1+int(day), 0, 0, 0, 0, time.UTC)
}

// Orders are placed from FirstDay to LastOrderDay, so that all arrive in 1998.
var FirstDay, LastOrderDay = Day(1992, time.January, 1), Day(1998, time.August, 2)

// MaxLines is the most lines that an order has. The average is four.
const MaxLines = 7

// Price returns a part's retail price in cents.
func Price(part int64) int64 { return 90000 + part/10%20001 + 100*(part%1000) }

// Buyer picks one of n customers. Every third customer never orders.
func (r *Random) Buyer(n int64) int64 {
	i := r.Between(0, n-n/3-1)
	return i + i/2 + 1
}

// Address writes from 10 to longest characters of noise.
func (w *Writer) Address(r *Random, longest int64) {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ, "
	for range r.Between(10, longest) {
		w.AddBytes(alphabet[r.Between(0, int64(len(alphabet))-1)])
	}
	w.End()
}

// Phone writes a number whose country code follows from the nation.
func (w *Writer) Phone(r *Random, nation int64) {
	w.AddNumber(nation+10, 2).Add("-").AddNumber(r.Between(100, 999), 3).Add("-").
		AddNumber(r.Between(100, 999), 3).Add("-").AddNumber(r.Between(1000, 9999), 4).End()
}

// PartName writes n different colours.
func (w *Writer) PartName(r *Random, n int) {
	for used := make([]string, 0, 8); len(used) < n; {
		color := r.Pick(Colors)
		if slices.Contains(used, color) {
			continue
		}
		if len(used) > 0 {
			w.Add(" ")
		}
		w.Add(color)
		used = append(used, color)
	}
	w.End()
}
