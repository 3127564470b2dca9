package coordinator

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"starcast/cluster"
	"starcast/federation/cache"
	"starcast/federation/catalog"
	"starcast/federation/plan"
	"starcast/internal/sqlerr"
)

const (
	procedureMethod = "procedure"
	choicesMethod   = "choices"
	// tendInterval is how often a peer compares what it caches with what it owns.
	tendInterval = 500 * time.Millisecond
)

// cacheChoices are the calls of starcast.cache and starcast.uncache, which
// override the configuration. Every peer has them all, and the latest wins.
type cacheChoices struct {
	mu     sync.Mutex
	latest map[string]cacheChoice
}

type cacheChoice struct {
	Cached bool
	At     time.Time
}

// has reports whether a table's owners are to keep it in memory.
func (c *cacheChoices) has(table *catalog.Table) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.latest) > 0 {
		if choice, ok := c.latest[table.QualifiedName()]; ok {
			return choice.Cached
		}
	}
	return table.Cache
}

// merge takes in choices, and returns all that are known.
func (c *cacheChoices) merge(choices map[string]cacheChoice) map[string]cacheChoice {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil {
		c.latest = map[string]cacheChoice{}
	}
	for name, choice := range choices {
		if choice.At.After(c.latest[name].At) {
			c.latest[name] = choice
		}
	}
	return maps.Clone(c.latest)
}

// procedureCall asks a peer to do its part of a procedure.
type procedureCall struct {
	Procedure string
	Table     plan.TableRef
	Choices   map[string]cacheChoice
}

// Call runs starcast.cache, uncache or refresh on every peer, and waits for all.
func (c *Coordinator) Call(ctx context.Context, procedure, qualifiedName string) error {
	schema, name, _ := strings.Cut(qualifiedName, ".")
	current, err := c.Worker.Catalogs.Refresh(ctx, schema)
	if err != nil {
		return err
	}
	table := current.Table(schema, name)
	if table == nil || table.Source.Local {
		return sqlerr.New(sqlerr.WrongObjectType, "%q is not a federated table", qualifiedName)
	}
	wasCached := c.choices.has(table)
	err = c.callEverywhere(ctx, procedure, table)
	if err != nil && procedure == "cache" && !wasCached {
		// A call that failed leaves nothing to be tried again and again.
		_ = c.callEverywhere(context.WithoutCancel(ctx), "uncache", table)
	}
	return err
}

func (c *Coordinator) callEverywhere(ctx context.Context, procedure string, table *catalog.Table) error {
	call := procedureCall{Procedure: procedure, Table: plan.RefTo(table)}
	if name := table.QualifiedName(); procedure != "refresh" {
		// The choice must win even over one made by a clock that is ahead.
		at := slices.MaxFunc([]time.Time{time.Now(), c.choices.merge(nil)[name].At.Add(time.Nanosecond)}, time.Time.Compare)
		call.Choices = map[string]cacheChoice{name: {Cached: procedure == "cache", At: at}}
	}
	request, err := json.Marshal(call)
	if err != nil {
		return err
	}
	return inParallel(ctx, c.Worker.Node.Members(), func(ctx context.Context, member cluster.Member) error {
		if member.State == cluster.Starting {
			return nil
		}
		return c.Worker.Node.Call(ctx, member.Name, procedureMethod, request, func([]byte) error { return nil })
	})
}

func (c *Coordinator) serveProcedure(ctx context.Context, request []byte, _ func([]byte) error) error {
	var call procedureCall
	if err := json.Unmarshal(request, &call); err != nil {
		return err
	}
	c.choices.merge(call.Choices)
	if call.Procedure != "cache" {
		c.Worker.Cache.Retain(func(part cache.Part, _ bool) bool {
			return part.Table.Source.Name != call.Table.Source || part.Table.Name != call.Table.Name
		})
		c.Worker.Broadcaster.Drop(call.Table.Source + "." + call.Table.Name)
	}
	if call.Procedure == "uncache" {
		return nil
	}
	table, err := c.Worker.Resolve(ctx, call.Table)
	if err != nil || !c.choices.has(table) {
		return err
	}
	return inParallel(ctx, c.owned(table), c.Worker.Cache.Load)
}

// owned returns the parts of a table that this peer owns.
func (c *Coordinator) owned(table *catalog.Table) (parts []cache.Part) {
	for shard, owner := range c.Owners(table.Source) {
		if owner == c.self() {
			parts = append(parts, cache.Part{Table: table, Shard: shard})
		}
	}
	return parts
}

func (c *Coordinator) serveChoices(_ context.Context, _ []byte, send func([]byte) error) error {
	encoded, err := json.Marshal(c.choices.merge(nil))
	if err != nil {
		return err
	}
	return send(encoded)
}

// Tend keeps in memory the cached tables that this peer owns, as ownership and
// the catalog change, until ctx ends.
func (c *Coordinator) Tend(ctx context.Context) {
	ticker := time.NewTicker(tendInterval)
	defer ticker.Stop()
	for {
		changed := c.Worker.Node.Changed()
		c.learnChoices(ctx)
		for waiting := true; waiting; {
			c.tendCache()
			select {
			case <-ctx.Done():
				return
			case <-changed:
				waiting = false
			case <-ticker.C:
			}
		}
	}
}

// learnChoices catches up on the calls that this peer was not there for.
func (c *Coordinator) learnChoices(ctx context.Context) {
	_ = inParallel(ctx, c.Worker.Node.Members(), func(ctx context.Context, member cluster.Member) error {
		// A peer that cannot answer is asked again at the next change of members.
		_ = c.Worker.Node.Call(ctx, member.Name, choicesMethod, nil, func(message []byte) error {
			var choices map[string]cacheChoice
			err := json.Unmarshal(message, &choices)
			c.choices.merge(choices)
			return err
		})
		return nil
	})
}

func (c *Coordinator) tendCache() {
	current := c.Worker.Catalogs.Current()
	for _, source := range current.Sources {
		for _, table := range source.Tables {
			if table.Err == nil && c.choices.has(table) {
				for _, part := range c.owned(table) {
					c.Worker.Cache.Keep(part)
				}
			}
		}
	}
	c.Worker.Cache.Retain(func(part cache.Part, asked bool) bool {
		table := current.Table(part.Table.Source.Name, part.Table.Name)
		return table != nil && table.Source.Layout == part.Table.Source.Layout &&
			(!asked || c.choices.has(table) && slices.Contains(c.owned(table), cache.Part{Table: table, Shard: part.Shard}))
	})
}
