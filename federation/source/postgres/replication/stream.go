// Package replication reads a publication through a temporary logical replication
// slot, which the server drops when the connection ends. It knows the protocol,
// and nothing of tables or of what is done with their changes.
package replication

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/source"
	"starcast/internal/codec"
)

const (
	// ApplicationName is what pg_stat_replication shows.
	ApplicationName = "starcast_follower"
	// silence is how long either end waits for the other before it hangs up. It
	// bounds how long a frozen peer makes the server keep its log.
	silence = 60 * time.Second
	// longPageHeader is the most bytes that a page of the log has before its first record.
	longPageHeader = 40
)

// Stream is a slot and its connection.
type Stream struct {
	// Snapshot is pg_current_snapshot() as of the slot's start, at position From.
	Snapshot string
	From     uint64
	// Facts is the row that Open's query returned.
	Facts []string

	pg        *pgconn.PgConn
	pageSize  uint64
	relations map[uint32]*source.Relation
	// described is the last relation that was described since the last change, or 0.
	described uint32
	// inTransaction says that a Begin has come, and its Commit has not.
	inTransaction bool
	received      atomic.Uint64
	sending       sync.Mutex
}

// Open runs a query of one row, then makes a slot and starts to read it.
func Open(ctx context.Context, config *pgconn.Config, publication, query string) (*Stream, error) {
	config = config.Copy()
	params, limit := config.RuntimeParams, strconv.FormatInt(silence.Milliseconds(), 10)
	params["replication"], params["application_name"], params["search_path"], params["statement_timeout"] = "database", ApplicationName, "pg_catalog", "0"
	for _, timeout := range []string{"wal_sender_timeout", "lock_timeout", "idle_in_transaction_session_timeout", "idle_session_timeout"} {
		params[timeout] = limit
	}
	pg, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	s := &Stream{pg: pg, relations: map[uint32]*source.Relation{}}
	if err := s.start(ctx, publication, query); err != nil {
		// An interrupted connection is closed once its statement has been cancelled.
		_ = pg.Close(ctx)
		<-pg.CleanupDone()
		return nil, err
	}
	return s, nil
}

func (s *Stream) start(ctx context.Context, publication, query string) (err error) {
	if s.Facts, err = s.row(ctx, query); err != nil {
		return err
	}
	if err := s.pg.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").Close(); err != nil {
		return err
	}
	name := "starcast_" + strings.ToLower(rand.Text())
	slot, err := pglogrepl.CreateReplicationSlot(ctx, s.pg, name, "pgoutput", pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "USE_SNAPSHOT"})
	if err != nil {
		return err
	}
	row, err := s.row(ctx, "SELECT pg_current_snapshot(), current_setting('wal_block_size'); COMMIT")
	if err != nil {
		return err
	}
	from, fromErr := pglogrepl.ParseLSN(slot.ConsistentPoint)
	s.pageSize, err = strconv.ParseUint(row[len(row)-1], 10, 64)
	if fromErr != nil || err != nil || s.pageSize == 0 {
		return errProtocol
	}
	s.Snapshot, s.From = row[0], s.reach(from)
	// The replication grammar has no escapes but the doubled quote.
	names := "'" + strings.ReplaceAll(codec.QuoteName(publication), "'", "''") + "'"
	return pglogrepl.StartReplication(ctx, s.pg, name, from, pglogrepl.StartReplicationOptions{
		PluginArgs: []string{"proto_version '1'", "binary 'true'", "publication_names " + names},
	})
}

// row returns the one row of a script's first statement.
func (s *Stream) row(ctx context.Context, sql string) (row []string, err error) {
	results, err := s.pg.Exec(ctx, sql).ReadAll()
	if err != nil {
		return nil, err
	}
	if len(results) == 0 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) == 0 {
		return nil, errProtocol
	}
	for _, value := range results[0].Rows[0] {
		row = append(row, string(value))
	}
	return row, nil
}

// reach notes that all before a position has been received, and returns it as an
// Entry's Reached. Where a record ends with its page, the server counts the next
// page's header as inserted; no commit fits in so few bytes.
func (s *Stream) reach(position pglogrepl.LSN) uint64 {
	reached := uint64(position)
	s.received.Store(max(reached, s.received.Load()))
	if reached%s.pageSize == 0 {
		reached += longPageHeader
	}
	return reached
}

// Receive implements source.Log.
func (s *Stream) Receive() (source.Entry, error) {
	for {
		// This goes around pgconn, which would not let Confirm send meanwhile.
		_ = s.pg.Conn().SetReadDeadline(time.Now().Add(silence))
		message, err := s.pg.Frontend().Receive()
		if err != nil {
			return source.Entry{}, err
		}
		switch m := message.(type) {
		case *pgproto3.CopyData:
			if entry, ok, err := s.decode(m.Data); ok || err != nil {
				return entry, err
			}
		case *pgproto3.ErrorResponse:
			return source.Entry{}, pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return source.Entry{}, errors.New("the server is shutting down")
		case *pgproto3.NoticeResponse, *pgproto3.ParameterStatus:
		default:
			return source.Entry{}, fmt.Errorf("%w: unexpected %T", errProtocol, m)
		}
	}
}

// Confirm implements source.Log. Nothing is ever read twice, so all that has been
// received counts as flushed.
func (s *Stream) Confirm() error { return s.report(true) }

func (s *Stream) report(ask bool) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	_ = s.pg.Conn().SetWriteDeadline(time.Now().Add(silence))
	return pglogrepl.SendStandbyStatusUpdate(context.Background(), s.pg,
		pglogrepl.StandbyStatusUpdate{WALWritePosition: pglogrepl.LSN(s.received.Load()), ReplyRequested: ask})
}

// Close implements source.Log.
func (s *Stream) Close() {
	// A farewell keeps an error out of the server's log, but is not worth a wait.
	if socket := s.pg.Conn(); s.sending.TryLock() {
		_ = socket.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		farewell, _ := (&pgproto3.Terminate{}).Encode(nil)
		_, _ = socket.Write(farewell)
		s.sending.Unlock()
	}
	_ = s.pg.Conn().Close()
}
