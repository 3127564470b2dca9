package integration

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"starcast/internal/testbed"
)

func TestFullDiskFailsOnlyItsQuery(t *testing.T) {
	t.Parallel()
	if !isolated(t) {
		return
	}
	database, disk := startServer(t).Database("postgres"), newFolder(t)
	check(t, database.Exec(patient(t), `CREATE VIEW event AS SELECT g AS id, repeat(md5(g::text), 8) COLLATE "C" AS note FROM generate_series(1, 200000) g`))
	mountMemory(t, disk, "256m")
	cluster := startCluster(t, testbed.Config{
		Sources: []testbed.Source{{Name: "sales", URLs: []string{database.URL()}}},
		More:    "memory_limit: 16MB\nsettings: {pushdown: off}\ntemp_dir: " + disk + "\n",
	})
	client, bystander := logIn(t, cluster.Peers[0].URL()), logIn(t, cluster.Peers[0].URL())
	bystander.expect("BEGIN; CREATE TEMP TABLE kept AS SELECT 1", "")

	var space unix.Statfs_t
	check(t, unix.Statfs(disk, &space))
	ballast, err := os.Create(filepath.Join(disk, "ballast"))
	check(t, err)
	defer ballast.Close()
	check(t, unix.Fallocate(int(ballast.Fd()), 0, 0, int64(space.Bavail)*space.Bsize-36<<20))

	const sort = "SELECT left(note, 4) FROM event ORDER BY note OFFSET 199999"
	for _, sql := range []string{
		sort,
		"SELECT /*+ SHUFFLE_HASH(b) */ count(*) FROM event a JOIN event b USING (note)",
		"SELECT count(*) FROM (SELECT note, count(*) FROM event GROUP BY 1) groups",
		"SELECT max(previous) FROM (SELECT lag(note) OVER () AS previous FROM event) handed_over",
	} {
		client.expect(sql, "53100", "SELECT count(*) FROM event WHERE id < 3", "2")
	}
	bystander.expect("TABLE kept", "1")

	check(t, ballast.Truncate(0))
	client.expect(sort, "ffff")
}
