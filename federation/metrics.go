package federation

import (
	"context"
	"log/slog"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"starcast/cluster"
	"starcast/federation/cache"
	"starcast/federation/catalog"
	"starcast/federation/coordinator"
	"starcast/internal/sqlerr"
)

// metrics are served without a login, so no label names a user, a source or a table.
type metrics struct {
	registry *prometheus.Registry
	factory  promauto.Factory

	queries, scans, reloads *prometheus.CounterVec
	duration                prometheus.Histogram
	rows                    prometheus.Counter
	pulledRows, pulledBytes prometheus.Counter
}

func newMetrics(ready func() error) *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.factory = promauto.With(prometheus.WrapRegistererWithPrefix("starcast_", m.registry))

	m.queries = m.counters("queries_total", "Federated statements that this peer coordinated.", "outcome", "finished", "failed", "canceled")
	m.scans = m.counters("shard_scans_total", "Scans of one shard for those statements, on any peer.", "from", "upstream", "cache")
	m.reloads = m.counters("reloads_total", "Attempts to reload the configuration.", "outcome", "applied", "refused")
	m.duration = m.factory.NewHistogram(prometheus.HistogramOpts{
		Name: "query_duration_seconds", Help: "Time from the start of a federated statement to its last row.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300},
	})
	m.rows = m.counter("result_rows_total", "Rows that the peers streamed to this peer's clients.")
	m.pulledRows = m.counter("upstream_rows_total", "Rows that this peer's statements pulled from upstreams.")
	m.pulledBytes = m.counter("upstream_bytes_total", "Bytes that this peer's statements pulled from upstreams.")
	m.gauge("ready", "1 if /readyz succeeds.", func() int64 {
		if ready() != nil {
			return 0
		}
		return 1
	})
	return m
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

func (m *metrics) counter(name, help string) prometheus.Counter {
	return m.factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
}

// counters starts each value of the label at zero, so that its first rise shows.
func (m *metrics) counters(name, help, label string, values ...string) *prometheus.CounterVec {
	vec := m.factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	for _, value := range values {
		vec.WithLabelValues(value)
	}
	return vec
}

func (m *metrics) gauge(name, help string, read func() int64) {
	m.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
}

func (m *metrics) total(name, help string, read func() int64) {
	m.factory.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
}

// watch adds the metrics that are read off a peer that has started.
func (m *metrics) watch(p *Peer) {
	m.gauge("sessions", "Clients that are logged in.", func() int64 { return int64(p.server.Sessions()) })
	m.gauge("queries_running", "Federated statements that this peer is coordinating.", func() int64 { return int64(p.coordinator.Running()) })
	m.gauge("memory_limit_bytes", "The memory budget.", p.budget.Limit)
	m.gauge("memory_used_bytes", "What queries, cached tables and broadcasts hold of the budget.", p.budget.Used)
	m.gauge("cache_bytes", "Cached tables on this peer.", func() int64 { return p.ownLoad().Cached })
	m.watchCache(p.cache)
	m.gauge("broadcast_bytes", "Broadcasts on this peer.", func() int64 { return p.ownLoad().Broadcast })
	m.gauge("peers_alive", "Peers that take work, this one included.", func() int64 {
		return int64(len(slices.DeleteFunc(p.node.Members(), func(m cluster.Member) bool { return m.State != cluster.Alive })))
	})
	m.gauge("sources_down", "Sources with a shard that could not be described at the last try.", func() int64 {
		return int64(len(slices.DeleteFunc(slices.Clone(p.catalogs.keeper.Current().Sources), func(s *catalog.Source) bool { return s.Err == nil })))
	})
	m.total("cluster_sent_bytes_total", "Bytes sent to other peers.", func() int64 { sent, _ := p.node.Traffic(); return sent })
	m.total("cluster_received_bytes_total", "Bytes received from other peers.", func() int64 { _, received := p.node.Traffic(); return received })
}

func (m *metrics) watchCache(c *cache.Cache) {
	count := func(counts func(cache.Status) bool) func() int64 {
		return func() int64 {
			return int64(len(slices.DeleteFunc(c.List(), func(s cache.Status) bool { return !counts(s) })))
		}
	}
	m.gauge("cache_following", "Shards of tables on this peer that follow the write-ahead log.", count(func(s cache.Status) bool { return s.Following }))
	m.gauge("cache_not_following", "Shards of cached tables on this peer that have a publication, and fail to follow it.",
		count(func(s cache.Status) bool { return s.Asked && s.Unfollowed != "" }))
	m.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "cache_lag_seconds", Help: "The most that a followed table on this peer is behind its log."}, func() (lag float64) {
		for _, s := range c.List() {
			lag = max(lag, s.Lag.Seconds())
		}
		return lag
	})
}

// ended counts a statement, and logs it.
func (p *Peer) ended(q coordinator.Query) {
	m, outcome, took := p.metrics, q.State(), q.Elapsed()
	level := slog.LevelDebug
	switch {
	case q.Err == nil:
	case q.Err.Code == sqlerr.QueryCanceled:
		outcome, level = "canceled", slog.LevelInfo
	case q.Err.Code == sqlerr.InternalError:
		level = slog.LevelError
	default:
		level = slog.LevelInfo
	}
	m.queries.WithLabelValues(outcome).Inc()
	m.duration.Observe(took.Seconds())
	m.scans.WithLabelValues("upstream").Add(float64(q.LiveScans))
	m.scans.WithLabelValues("cache").Add(float64(q.CachedScans))
	m.rows.Add(float64(q.Rows))
	m.pulledRows.Add(float64(q.PulledRows))
	m.pulledBytes.Add(float64(q.PulledBytes))

	ctx, message := context.Background(), "query "+outcome
	threshold := p.config.Load().Log.SlowQuery
	slow := threshold > 0 && took >= threshold
	if slow {
		message, level = "slow query", max(level, slog.LevelWarn)
	}
	if !p.log.Enabled(ctx, level) {
		return
	}
	attributes := []any{"query", q.ID, "user", q.User, "duration", took, "rows", q.Rows, "pulled_bytes", q.PulledBytes}
	if q.Err != nil {
		attributes = append(attributes, "sqlstate", q.Err.Code, "error", q.Err.Message)
	}
	if slow {
		attributes = append(attributes, "text", q.Text)
	}
	p.log.Log(ctx, level, message, attributes...)
}
