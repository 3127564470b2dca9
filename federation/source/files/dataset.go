package files

import (
	"context"
	"slices"
	"sync"
	"time"

	"starcast/federation/source/files/store"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

// listTimeout bounds a listing, which would otherwise hold up every later one.
const listTimeout = time.Minute

// dataset follows the files of one table. It is safe for concurrent use.
type dataset struct {
	options config.File
	files   *store.Set
	load    loader
	// life bounds the surveys, which belong to no one caller.
	life context.Context

	mu     sync.Mutex
	latest *survey
	good   *contents
}

// survey is one look at the files. One runs at a time.
type survey struct {
	began time.Time
	done  chan struct{}
	// The rest is set before done is closed.
	contents *contents
	err      error
}

func newDataset(life context.Context, options config.File) *dataset {
	return &dataset{options: options, files: store.New(options.Path), load: newLoader(options), life: life}
}

// close follows the end of life.
func (d *dataset) close() {
	d.mu.Lock()
	latest := d.latest
	d.mu.Unlock()
	if latest != nil {
		<-latest.done
	}
	d.files.Close()
}

// look returns the files as they are at the call or later. Concurrent calls
// share the work, and only files that have changed are read.
func (d *dataset) look(ctx context.Context) (*contents, error) {
	called := time.Now()
	for {
		s := d.current(called)
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-s.done:
		}
		if !s.began.Before(called) {
			return s.contents, s.err
		}
	}
}

// current returns the survey that is running, or else one no older than since.
func (d *dataset) current(since time.Time) *survey {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := d.latest; last != nil && (!last.finished() || !last.began.Before(since)) {
		return last
	}
	s, good := &survey{began: time.Now(), done: make(chan struct{})}, d.good
	d.latest = s
	go func() {
		defer close(s.done)
		if s.contents, s.err = d.survey(good); s.err == nil {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.good = s.contents
		}
	}()
	return s
}

func (s *survey) finished() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

func (d *dataset) survey(last *contents) (*contents, error) {
	if d.life.Err() != nil {
		return nil, sqlerr.New(sqlerr.SchemaChanged, "table %q has been reconfigured", d.options.Name)
	}
	ctx, cancel := context.WithTimeout(d.life, listTimeout)
	defer cancel()
	objects, err := d.files.List(ctx)
	if err != nil {
		return nil, err
	}
	if last != nil && slices.Equal(last.objects, objects) {
		return last, nil
	}
	table, err := d.load(d.life, d.files, objects)
	if err != nil {
		return nil, err
	}
	return newContents(d.life, d.files, objects, table, d.options)
}

// lastGood returns the latest contents that could be read, if any.
func (d *dataset) lastGood() *contents {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.good
}
