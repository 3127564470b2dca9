package testbed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
)

// Cluster is one or more peers that share a configuration file.
type Cluster struct {
	Peers      []*Peer
	Password   string // of User
	ConfigFile string
	TempDir    string // the peers' TMPDIR, which holds nothing else

	binary string
	env    []string
	folder *Folder
}

// StartCluster runs peers of the given binary, and returns once they all see
// each other. The context bounds only the start; call Stop when done.
func StartCluster(ctx context.Context, binary string, config Config) (*Cluster, error) {
	folder, err := NewFolder()
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Password: rand.Text(), ConfigFile: filepath.Join(folder.Path, "starcast.yaml"), TempDir: filepath.Join(folder.Path, "tmp"),
		binary: binary, env: config.Env, folder: folder,
	}
	for i := range max(config.Peers, 1) {
		c.Peers = append(c.Peers, &Peer{Name: PeerName(i), Cluster: c})
	}
	if err := c.start(ctx, config); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, config Config) error {
	text, err := config.file(c.Password)
	if err != nil {
		return err
	}
	err = errors.Join(os.WriteFile(c.ConfigFile, []byte(text), 0o600), os.Mkdir(c.TempDir, 0o711), os.Chmod(c.TempDir, 0o711))
	if err != nil {
		return err
	}
	for _, peer := range c.Peers {
		if config.Relayed {
			if peer.Relay, err = StartRelay(AnyPort, ""); err != nil {
				return err
			}
		}
	}
	// The others need the first peer's port to join it.
	if err := c.Peers[0].start(ctx, nil); err != nil {
		return err
	}
	var group errgroup.Group
	for _, peer := range c.Peers[1:] {
		group.Go(func() error { return peer.start(ctx, c.Peers[:1]) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return c.AwaitMembers(ctx)
}

func (c *Cluster) running() []*Peer {
	return slices.DeleteFunc(slices.Clone(c.Peers), func(p *Peer) bool { return p.Process == nil || !p.Running() })
}

// AwaitMembers waits until each running peer lists as alive just those that run.
func (c *Cluster) AwaitMembers(ctx context.Context) error {
	if len(c.Peers) == 1 {
		return nil
	}
	running := c.running()
	var want string
	for _, peer := range running {
		want += peer.Name + "\n"
	}
	for _, peer := range running {
		if err := peer.awaitMembers(ctx, want); err != nil {
			return fmt.Errorf("peer %s: %w; its log:\n%s", peer.Name, err, peer.Log())
		}
	}
	return nil
}

func (p *Peer) awaitMembers(ctx context.Context, want string) error {
	conn, err := pgconn.Connect(ctx, p.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var failure error // waiting will not mend a query that fails
	err = Await(ctx, func() error {
		var rows [][]string
		rows, failure = Query(ctx, conn, "SELECT name FROM starcast.peers WHERE state = 'alive' ORDER BY name")
		if failure == nil && Lines(rows) != want {
			return fmt.Errorf("it lists %v as alive", rows)
		}
		return nil
	})
	return errors.Join(err, failure)
}

// Stop stops the peers and removes their files.
func (c *Cluster) Stop() error {
	var group errgroup.Group
	for _, peer := range c.running() {
		group.Go(peer.Stop)
	}
	err := group.Wait()
	for _, peer := range c.Peers {
		if peer.Relay != nil {
			peer.Relay.Close()
		}
	}
	return errors.Join(err, c.folder.Remove())
}
