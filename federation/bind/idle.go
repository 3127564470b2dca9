package bind

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/internal/sqlerr"
)

// postgresEpoch is where timestamps count from, in microseconds of Unix time.
const postgresEpoch = 946_684_800_000_000

// beginSQL opens a transaction in which the server sends the tree of each statement.
var beginSQL = func() string {
	list := []string{"BEGIN"}
	for _, s := range treeSettings {
		list = append(list, "SET LOCAL "+s[0]+" = "+s[1])
	}
	return strings.Join(list, ";")
}()

// AnalyzeIdle is Analyze at a third of the cost, for a connection that is outside
// any transaction and whose session is known to be as given. It needs no Sync, and
// replaces the unnamed statement. No literal or parameter of the statement may read
// the clock, since now() is not the server's.
func (*Binder) AnalyzeIdle(ctx context.Context, conn Conn, known Session, sql string, paramOIDs []uint32) (*Statement, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	a := analysis{Statement: (&Statement{SQL: sql, Session: known}).again()}
	messages := []pgproto3.FrontendMessage{
		closeStatement(workName), &pgproto3.Query{String: beginSQL},
		&pgproto3.Parse{Name: workName, Query: sql, ParameterOIDs: paramOIDs},
		&pgproto3.Describe{ObjectType: 'S', Name: workName}, closeStatement(workName), &pgproto3.Sync{},
	}
	frontend := conn.Frontend()
	for _, m := range messages {
		frontend.Send(m)
	}
	var failure error
	// A cancel request may hit the ROLLBACK too.
	for due, status := 2, byte(0); status != 'I'; {
		frontend.Send(&pgproto3.Query{String: "ROLLBACK"})
		if err := frontend.Flush(); err != nil {
			return nil, sqlerr.From(cmp.Or(failure, err))
		}
		for due++; due > 0; {
			m, err := frontend.Receive()
			if err != nil {
				return nil, sqlerr.From(cmp.Or(failure, err))
			}
			switch m := m.(type) {
			case *pgproto3.ReadyForQuery:
				due, status = due-1, m.TxStatus
			case *pgproto3.ErrorResponse:
				failure = cmp.Or(failure, error(pgconn.ErrorResponseToPgError(m)))
			default:
				a.hear(m)
			}
		}
	}
	if failure != nil {
		return nil, sqlerr.From(failure)
	}
	if err := a.readTree(); err != nil {
		return nil, err
	}
	return a.Statement, nil
}

// again returns the statement as if it had been analysed just now, in a
// transaction of its own. The caller knows that nothing else has changed.
func (s *Statement) again() *Statement {
	again := *s
	again.Session.now = network.AppendUint64(nil, uint64(time.Now().UnixMicro()-postgresEpoch))
	again.Session.began = again.Session.now
	return &again
}

// Size is about the bytes of memory that the statement takes, with a copy of its text.
func (s *Statement) Size() int64 { return int64(2*len(s.SQL) + s.tree.TreeSize()) }
