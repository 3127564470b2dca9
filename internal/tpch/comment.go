package tpch

import (
	"strings"
	"sync"

	"starcast/internal/dataset"
)

// prose is the text from which comments are cut. About one comment of an order
// in a hundred has "special" before "requests", as q13 expects.
var prose = sync.OnceValue(func() string {
	sentence := [][]string{
		strings.Fields("bold busy careful daring even express final idle ironic pending quiet regular silent special unusual"),
		strings.Fields("accounts bundles crates deposits ideas instructions invoices ledgers packages pallets parcels requests"),
		strings.Fields("arrive boost dazzle drift gather haggle linger mingle settle sleep travel wait wake"),
		strings.Fields("blithely briskly calmly carefully daily furiously promptly quickly rarely slyly"),
		{"about the", "across the", "after the", "among the", "beside the", "despite the", "near the"},
		strings.Fields("barges. depots. docks; foxes. harbors, markets. platelets! wagons. warehouses? yards."),
	}
	var text strings.Builder
	for r := dataset.NewRandom(proseStream, 0); text.Len() < 1<<20; {
		for _, words := range sentence {
			text.WriteString(r.Pick(words))
			text.WriteByte(' ')
		}
	}
	return text.String()
})

func comment(r *dataset.Random, shortest, longest int64) string {
	text := prose()
	start := r.Between(0, int64(len(text))-longest)
	return text[start : start+r.Between(shortest, longest)]
}
