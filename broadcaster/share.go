package broadcaster

import (
	"context"
	"slices"
)

// maxLabels is how many ways to the same rows a table remembers.
const maxLabels = 8

// Label says how a table was made. Equal labels promise equal rows.
type Label struct {
	// Recipe is all that the rows depend on, apart from what they were read from.
	// Input identifies the state of that.
	Recipe, Input string
}

// labelling is a label, and how its table was announced.
type labelling struct {
	Label
	announcement Announcement
}

// Share returns the table that was published here under a label, if it is still
// in memory, and otherwise calls publish. Callers with one label take turns, so
// that those who come together publish once.
func (b *Broadcaster) Share(ctx context.Context, label Label, publish func() (*Table, error)) (*Table, error) {
	b.mu.Lock()
	t, ahead := b.labelled(label), b.publishing[label]
	for t == nil && ahead != nil {
		b.mu.Unlock()
		select {
		case <-ahead:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		b.mu.Lock()
		t, ahead = b.labelled(label), b.publishing[label]
	}
	if t != nil {
		b.mu.Unlock()
		t.gather()
		return t, nil
	}
	done := make(chan struct{})
	b.publishing[label] = done
	b.mu.Unlock()

	var err error
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if t != nil {
			b.attach(label, t)
		}
		delete(b.publishing, label)
		close(done)
	}()
	t, err = publish()
	return t, err
}

// The methods below need b.mu.

// labelled pins the table that has a label, or returns nil.
func (b *Broadcaster) labelled(label Label) *Table {
	for _, e := range b.entries {
		if i := slices.IndexFunc(e.labels, func(l labelling) bool { return l.Label == label }); i >= 0 && !e.dropped {
			return b.pin(e.labels[i].announcement, e)
		}
	}
	return nil
}

// attach labels a table, and frees those that the recipe made of an earlier input.
func (b *Broadcaster) attach(label Label, t *Table) {
	for _, e := range b.entries {
		had := len(e.labels)
		e.labels = slices.DeleteFunc(e.labels, func(l labelling) bool { return l.Recipe == label.Recipe })
		if had > 0 && len(e.labels) == 0 && e != t.entry && e.isLocal() {
			b.drop(e)
		}
	}
	e, a := t.entry, t.Announcement
	// Gossip brings a block only once.
	a.Pushed = false
	e.labels = append(e.labels[max(len(e.labels)+1-maxLabels, 0):], labelling{label, a})
}
