// Package remote holds what the shards that are database servers share,
// whatever their protocol: a pool of connections, defaults, and the errors that
// the rest of Starcast acts on.
package remote

import (
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"starcast/internal/sqlerr"
)

// Defaults for a shard's options.
const (
	MaxConnections = 16
	ConnectTimeout = 5 * time.Second
	StallTimeout   = 5 * time.Second
)

// SampleRows bounds the work of a sample to a few milliseconds.
const SampleRows = 5000

// Reasons for which a connection cannot be made or is given up.
var (
	ErrClosed       = errors.New("the source has been closed")
	ErrUnresponsive = errors.New("the server has stopped responding")
)

// Dialer makes connections that notice within half a minute that the other
// machine is gone.
func Dialer(timeout time.Duration) *net.Dialer {
	return &net.Dialer{
		Timeout:         timeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3},
	}
}

// Unreachable says that no connection could be made. The caller replaces the
// hint if it knows better.
func Unreachable(shard, address, cause string) *sqlerr.Error {
	return sqlerr.New(sqlerr.UnableToConnect, "could not connect to shard %q at %s: %s", shard, address, cause).
		WithHint("Check that the server is running, and that the source's URL is right.")
}

// Lost says that a connection has ended while it was in use.
func Lost(shard, address, cause string) *sqlerr.Error {
	return sqlerr.New(sqlerr.ConnectionFailure, "lost the connection to shard %q at %s: %s", shard, address, cause).
		WithHint("Check the upstream server's log and the network, then run the statement again.")
}

// Changed says that a table is no longer as it was described.
func Changed(shard, schema, table string) error {
	return sqlerr.New(sqlerr.SchemaChanged, "table \"%s.%s\" has changed on shard %q", schema, table, shard).
		WithHint("Run the statement again.")
}

// SnapshotClosed is what stops the scans that outlive their snapshot.
func SnapshotClosed(shard string) error {
	return sqlerr.New(sqlerr.QueryCanceled, "the snapshot of shard %q has been closed", shard)
}

// Signature digests one line about each of a table's columns, in their order,
// and one about each of its keys, whose order and repeats do not matter.
func Signature(columns, keys []string) string {
	lines := slices.Concat(columns, slices.Compact(slices.Sorted(slices.Values(keys))))
	return strconv.FormatUint(xxh3.HashString(strings.Join(lines, "\n")), 16)
}

// List spells the items and puts commas between them.
func List[T any](items []T, spell func(T) string) string {
	spelled := make([]string, len(items))
	for i, item := range items {
		spelled[i] = spell(item)
	}
	return strings.Join(spelled, ", ")
}
