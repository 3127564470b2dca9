package postgres

import (
	"strconv"

	"starcast/federation/source"
)

// recoverySQL changes when the server recovers from the crash of one process. That
// keeps its start time, but can undo an asynchronous commit and use its transaction's
// number again. Before sharedStatisticsVersion, asking is too slow.
const (
	recoverySQL             = "extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time())"
	sharedStatisticsVersion = 150000
)

// version proves that a server's contents have not changed. On a primary, every
// commit changes the snapshot. A standby's snapshot hides its running
// transactions, so there the proof is a replay position that stood still while
// the snapshot was taken.
type version struct {
	replayedBefore string
	proof          string           // empty if there is none
	position       *source.Position // nil on a standby
}

// beforeVersion adds what must come before the transaction.
func (s *script) beforeVersion(c *conn) *version {
	v := &version{}
	if c.standby {
		s.exec("BEGIN ISOLATION LEVEL READ COMMITTED")
		s.query("SELECT pg_catalog.pg_last_wal_replay_lsn()", 1, func(row []string) { v.replayedBefore = row[0] })
		s.exec("COMMIT")
	}
	return v
}

// read adds the statement that takes the transaction's snapshot.
func (v *version) read(s *script, c *conn) {
	recovery := "NULL"
	if c.version >= sharedStatisticsVersion {
		recovery = recoverySQL
	}
	s.query("SELECT pg_backend_pid(), "+startTimeSQL+", pg_current_snapshot(), CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() END,"+
		" CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() - '0/0' END, "+recovery,
		6, func(row []string) {
			replayed := row[3]
			c.backend, c.started, c.standby = row[0], row[1], replayed != ""
			if !c.standby || replayed == v.replayedBefore {
				v.proof = c.started + " " + row[2] + " " + replayed + " " + row[5]
			}
			if inserted, err := strconv.ParseUint(row[4], 10, 64); err == nil {
				v.position = parsePosition(c.started, row[2], inserted)
			}
		})
}
