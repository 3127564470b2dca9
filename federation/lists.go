package federation

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"starcast/broadcaster"
	"starcast/cluster"
	"starcast/federation/cache"
	"starcast/federation/console"
	"starcast/federation/coordinator"
	"starcast/internal/config"
)

// lists are what each peer knows only of itself. The views in schema starcast and
// the console both read them, and so agree on what a user may see.
type lists struct {
	loads      list[console.Load]
	broadcasts list[broadcaster.Info]
	cached     list[cache.Status]
	queries    list[coordinator.Query]
	// traces has only the statement whose id is the key.
	traces list[console.TracedQuery]
}

// list is rows of one kind, spread over the peers.
type list[R any] struct {
	peer   *Peer
	method string
	// own returns this peer's rows.
	own     func(key string) []R
	visible func(config.User, R) bool
}

func newLists(p *Peer) lists {
	return lists{
		loads: list[console.Load]{p, "load",
			func(string) []console.Load { return []console.Load{p.ownLoad()} },
			func(config.User, console.Load) bool { return true }},
		broadcasts: list[broadcaster.Info]{p, "broadcasts",
			func(string) []broadcaster.Info { return p.broadcaster.List() },
			func(user config.User, b broadcaster.Info) bool { return mayRead(user, b.Name) }},
		cached: list[cache.Status]{p, "cached_tables",
			func(string) []cache.Status { return p.cache.List() },
			func(user config.User, s cache.Status) bool { return mayRead(user, s.Table) }},
		queries: list[coordinator.Query]{p, "queries",
			func(string) []coordinator.Query { return p.coordinator.Queries() }, maySee},
		traces: list[console.TracedQuery]{p, "trace", p.ownTrace,
			func(user config.User, q console.TracedQuery) bool { return maySee(user, q.Query) }},
	}
}

// serve makes this peer answer for its own rows.
func (l lists) serve() {
	l.loads.serve()
	l.broadcasts.serve()
	l.cached.serve()
	l.queries.serve()
	l.traces.serve()
}

func (l list[R]) serve() {
	l.peer.node.Handle(l.method, func(_ context.Context, key []byte, send func([]byte) error) error {
		encoded, err := json.Marshal(l.own(string(key)))
		if err != nil {
			return err
		}
		return send(encoded)
	})
}

func (l list[R]) all(ctx context.Context, user string) ([]console.OnPeer[R], error) {
	return l.matching(ctx, user, "")
}

// matching asks all peers at once, and keeps the rows that a user may see. It
// does without the peers that are lost.
func (l list[R]) matching(ctx context.Context, name, key string) (all []console.OnPeer[R], err error) {
	members := l.peer.node.Members()
	answers := make([][]R, len(members))
	var group errgroup.Group
	for i, member := range members {
		group.Go(func() error {
			err := l.peer.node.Call(ctx, member.Name, l.method, []byte(key), func(message []byte) error { return json.Unmarshal(message, &answers[i]) })
			if _, lost := errors.AsType[*cluster.UnreachableError](err); lost {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	user, _ := l.peer.User(name)
	for i, rows := range answers {
		for _, row := range rows {
			if l.visible(user, row) {
				all = append(all, console.OnPeer[R]{Peer: members[i].Name, Row: row})
			}
		}
	}
	return all, nil
}

// User returns a configured user, or else one who may read nothing.
func (p *Peer) User(name string) (user config.User, exists bool) {
	users := p.config.Load().Users
	if i := slices.IndexFunc(users, func(u config.User) bool { return u.Name == name }); i >= 0 {
		return users[i], true
	}
	return config.User{Name: name, Allow: []string{}}, false
}

func mayRead(user config.User, qualified string) bool {
	schema, table, _ := strings.Cut(qualified, ".")
	return user.Allows(schema, table)
}
