package bind

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// The names of the prepared statements and portals that this package uses. The
// client's own, named or not, are left alone, and these are gone afterwards.
const (
	switchName = "starcast.switch"
	workName   = "starcast.work"
)

// Conn is a client's connection to the companion, with no reply outstanding.
//
// Only AnalyzeIdle sends Sync, so an implicit transaction stays open, or is
// opened, until the caller sends one. After an error from the server, the
// server ignores everything before that Sync. Changed parameters are reported
// only then, so the caller misses none. It is also for the caller to cancel what
// the server is doing when a context ends.
type Conn struct {
	*pgconn.PgConn
	// NeedsSync, if set, is called before anything is sent that a Sync must follow.
	NeedsSync func()
}

// exchange sends messages, of which the last is a Close, and lends the replies
// to receive.
func (c Conn) exchange(ctx context.Context, receive func(pgproto3.BackendMessage), messages ...pgproto3.FrontendMessage) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.NeedsSync != nil {
		c.NeedsSync()
	}
	frontend, closes := c.Frontend(), 0
	for _, m := range messages {
		if _, ok := m.(*pgproto3.Close); ok {
			closes++
		}
		frontend.Send(m)
	}
	frontend.Send(&pgproto3.Flush{})
	if err := frontend.Flush(); err != nil {
		return err
	}
	for closes > 0 {
		m, err := frontend.Receive()
		if err != nil {
			return err
		}
		switch m := m.(type) {
		case *pgproto3.CloseComplete:
			closes--
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(m)
		default:
			receive(m)
		}
	}
	return nil
}

func closeStatement(name string) *pgproto3.Close { return &pgproto3.Close{ObjectType: 'S', Name: name} }

func closePortal(name string) *pgproto3.Close { return &pgproto3.Close{ObjectType: 'P', Name: name} }

// query returns all the rows of a SELECT, in the given format.
func (c Conn) query(ctx context.Context, sql string, params []Param, oids []uint32, format int16) (rows [][][]byte, err error) {
	bind := &pgproto3.Bind{PreparedStatement: workName, DestinationPortal: workName, ResultFormatCodes: []int16{format}}
	for _, p := range params {
		bind.Parameters, bind.ParameterFormatCodes = append(bind.Parameters, p.Value), append(bind.ParameterFormatCodes, p.Format)
	}
	err = c.exchange(ctx, func(m pgproto3.BackendMessage) {
		if row, ok := m.(*pgproto3.DataRow); ok {
			values := make([][]byte, len(row.Values))
			for i, value := range row.Values {
				values[i] = slices.Clone(value)
			}
			rows = append(rows, values)
		}
	}, closeStatement(workName), &pgproto3.Parse{Name: workName, Query: sql, ParameterOIDs: oids}, bind,
		closeStatement(workName), &pgproto3.Execute{Portal: workName}, closePortal(workName))
	return rows, err
}
