// Package demo shows Starcast at work on one machine: it starts sample
// upstreams and three peers, and runs a hinted join across them.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"

	"starcast/internal/dataset"
	"starcast/internal/ssb"
	"starcast/internal/testbed"
)

// peers is the number of peers, and of shards.
const peers = 3

// Options say how to run the demo.
type Options struct {
	// Binary is the starcast program that the peers run.
	Binary string
	// Scale sizes the data: the fact table has six million rows at 1.
	Scale float64
	// Stay keeps everything running until the context ends.
	Stay bool
	Out  io.Writer
}

// Run runs the demo and then removes all that it made. To end the context is
// the way to stop it, and so is no error.
func Run(ctx context.Context, options Options) error {
	d := &demo{Options: options}
	err := d.run(ctx)
	if ctx.Err() != nil {
		err = nil
	}
	if err = errors.Join(err, d.stop()); err == nil {
		d.say("\nStopped the servers and removed their data.")
	}
	return err
}

type demo struct {
	Options
	servers [1 + peers]*testbed.Server // the dimensions', then the shards'
	folder  *testbed.Folder
	cluster *testbed.Cluster
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.Out, format+"\n", args...) }

func (d *demo) run(ctx context.Context) error {
	d.say("Starting %d PostgreSQL servers: crm for the small tables, and %d shards of sales.", len(d.servers), peers)
	site, err := d.startServers(ctx)
	if err != nil {
		return err
	}
	if err := d.load(ctx, site); err != nil {
		return err
	}
	sheets, err := d.writeMarkets()
	if err != nil {
		return err
	}
	d.say("Starting %d Starcast peers, one for each shard.", peers)
	d.cluster, err = testbed.StartCluster(ctx, d.Binary, testbed.Config{Peers: peers, Sources: append(site.Sources("crm", "sales"), sheets)})
	if err != nil {
		return err
	}
	peer := d.cluster.Peers[0]
	if err := d.showJoin(ctx, peer.URL()); err != nil {
		return err
	}

	psql := "psql"
	if _, err := exec.LookPath(psql); err != nil {
		psql = d.servers[0].Programs.Path(psql)
	}
	d.say("\nWhile the demo runs, connect with:\n\n    %s '%s'\n", psql, peer.URL())
	if !d.Stay {
		d.say("To keep it running, start it on a terminal and without --once.")
		return nil
	}
	d.say(`Try \dt, or run CALL starcast.cache('sales.lineorder') and then the join again.`)
	d.say("The console is at http://%s, with the same user and password.", peer.HTTP)
	d.say("Press Ctrl-C to stop.")
	<-ctx.Done()
	return nil
}

func (d *demo) startServers(ctx context.Context) (*testbed.Site, error) {
	var group errgroup.Group
	for i := range d.servers {
		group.Go(func() (err error) {
			d.servers[i], err = testbed.StartServer(ctx, nil)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return testbed.Servers{Dimensions: d.servers[0], Shards: d.servers[1:]}.NewSite(ctx, "demo")
}

// load fills the site, and says how far it has come at each fifth of the rows.
func (d *demo) load(ctx context.Context, site *testbed.Site) error {
	tables := ssb.Tables(d.Scale, ssb.Dense)
	var total int64
	for _, table := range tables {
		total += table.Rows
	}
	d.say("Loading about %d rows of the Star Schema Benchmark.", total)
	const steps = 5
	var (
		mu          sync.Mutex
		sent, shown int64
	)
	return site.Load(ctx, tables, dataset.LoadOptions{Progress: func(_ string, rows int) {
		mu.Lock()
		defer mu.Unlock()
		sent += int64(rows)
		if step := sent * steps / total; step > shown && step < steps {
			shown = step
			d.say("  %d%%", 100*step/steps)
		}
	}})
}

//go:embed markets.csv
var markets []byte

// writeMarkets puts a CSV file where the user can edit it, and returns its source.
func (d *demo) writeMarkets() (source testbed.Source, err error) {
	if d.folder, err = testbed.NewFolder(); err != nil {
		return source, err
	}
	path := filepath.Join(d.folder.Path, "markets.csv")
	d.say("Writing %s, which is the table sheets.markets.", path)
	return testbed.Source{Name: "sheets", Files: map[string]map[string]any{"markets": {"path": path}}}, os.WriteFile(path, markets, 0o600)
}

func (d *demo) stop() error {
	var errs []error
	if d.cluster != nil {
		errs = append(errs, d.cluster.Stop())
	}
	if d.folder != nil {
		errs = append(errs, d.folder.Remove())
	}
	for _, server := range d.servers {
		if server != nil {
			errs = append(errs, server.Stop())
		}
	}
	return errors.Join(errs...)
}
