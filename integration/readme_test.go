package integration

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"starcast/internal/testbed"
)

// TestReadmeExample runs the README's SQL block against tables of its names.
func TestReadmeExample(t *testing.T) {
	readme, err := os.ReadFile("../README.md")
	check(t, err)
	block := regexp.MustCompile("(?s)```sql\n(.*?;)(.*?)```").FindStringSubmatch(string(readme))
	if block == nil {
		t.Fatal("README.md has no SQL block")
	}
	join, rest := block[1], block[2]

	site, ctx := newSite(t), patient(t)
	check(t, site.Dimensions.Exec(ctx, "CREATE TABLE customer (id int, country text); INSERT INTO customer VALUES (1, 'FR'), (2, 'JP')"))
	for _, shard := range site.Shards {
		check(t, shard.Exec(ctx, "CREATE TABLE orders (customer_id int, total numeric)"))
	}
	check(t, site.Shards[0].Exec(ctx, "INSERT INTO orders VALUES (1, 1.50), (2, 4.00)"))
	check(t, site.Shards[1].Exec(ctx, "INSERT INTO orders VALUES (1, 2.25), (3, 8.00)"))
	peer := startCluster(t, testbed.Config{Sources: site.Sources("crm", "sales")}).Peers[0]

	requireTotals := func() {
		t.Helper()
		got := slices.Sorted(strings.SplitSeq(query(t, peer, join), "\n"))
		if want := []string{"FR|3.75", "JP|4.00"}; !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	requireTotals()
	query(t, peer, rest)
	requireTotals()
}
