package bind

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"starcast/federation/bind/nodetree"
	"starcast/internal/codec"
	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
)

// Statement is one statement as the companion understood it at one moment.
type Statement struct {
	// SQL is the text that the tree's locations refer to. With leaves its literals as they were.
	SQL string
	// ParamOIDs and Fields are the reply to Describe.
	ParamOIDs []uint32
	Fields    []pgproto3.FieldDescription
	// Relations are the tables and views that it names, itself or through views.
	Relations []Relation
	// CastsToDomain says that it asks for a cast to a domain that is not built in.
	CastsToDomain bool
	Session       Session

	tree nodetree.Node
}

// Relation is one use of a table or view. Analysis checks no privilege on it.
type Relation struct {
	OID  uint32
	View bool
	// CheckAs is the role whose privileges count, a view's owner, or 0 for the
	// current user.
	CheckAs uint32
	// Columns are the numbers of the columns that are read; 0 is the whole row.
	Columns []int
}

// Session is the state of the client's session, spelled as SHOW prints it.
type Session struct {
	Settings sqltype.Settings
	// User is current_user.
	User, Isolation, StatementTimeout string
	// IdleTimeout and IdleInTransactionTimeout end a session that sends nothing.
	IdleTimeout, IdleInTransactionTimeout string
	// The starcast.* settings, which are empty if they were never set.
	BroadcastThreshold, BroadcastLimit, BroadcastTimeout, MaxStaleness, Pushdown string

	// now is the transaction's start, and began the statement's, in binary format.
	now, began []byte
	// fixed has the values of fixedSettings.
	fixed [len(fixedSettings)]string
}

// fixedSettings change what an expression means, and are not carried to where it
// is computed. So they must have these values.
var fixedSettings = [...]struct{ name, value string }{
	{"timezone_abbreviations", "Default"}, {"array_nulls", "on"}, {"quote_all_identifiers", "off"},
}

// setting is a parameter of the server, and where its value goes.
type setting struct {
	name  string
	value *string
}

func (s *Session) settings() []setting {
	list := []setting{
		{"TimeZone", &s.Settings.TimeZone}, {"DateStyle", &s.Settings.DateStyle},
		{"IntervalStyle", &s.Settings.IntervalStyle}, {"extra_float_digits", &s.Settings.ExtraFloatDigits},
		{"bytea_output", &s.Settings.ByteaOutput}, {"transaction_isolation", &s.Isolation},
		{"statement_timeout", &s.StatementTimeout}, {"starcast.broadcast_threshold", &s.BroadcastThreshold},
		{"starcast.broadcast_limit", &s.BroadcastLimit}, {"starcast.broadcast_timeout", &s.BroadcastTimeout},
		{"starcast.max_staleness", &s.MaxStaleness}, {"starcast.pushdown", &s.Pushdown},
		{"lc_monetary", &s.Settings.LCMonetary}, {"lc_numeric", &s.Settings.LCNumeric}, {"lc_time", &s.Settings.LCTime},
		{"idle_session_timeout", &s.IdleTimeout}, {"idle_in_transaction_session_timeout", &s.IdleInTransactionTimeout},
	}
	for i, fixed := range fixedSettings {
		list = append(list, setting{fixed.name, &s.fixed[i]})
	}
	return list
}

// treeSettings make the server send the tree of each statement that it parses.
var treeSettings = [][2]string{{"client_min_messages", "log"}, {"debug_pretty_print", "off"}, {"debug_print_rewritten", "on"}}

// switchSQL has two rows. Fetching the first makes the server send the tree of
// each statement that it parses, and fetching the second restores the values
// that the settings had before. If a statement fails in between, the end of its
// transaction or savepoint restores them.
var switchSQL = func() string {
	list := []string{"pg_catalog.now()", "pg_catalog.statement_timestamp()", "current_user"}
	for _, s := range new(Session).settings() {
		list = append(list, "pg_catalog.current_setting('"+s.name+"', true)")
	}
	for _, s := range treeSettings {
		list = append(list, "pg_catalog.set_config('"+s[0]+"', pg_catalog.unnest(ARRAY['"+s[1]+
			"', pg_catalog.current_setting('"+s[0]+"')]), true)")
	}
	return "SELECT " + strings.Join(list, ", ")
}()

// Analyze has the companion parse one statement, without running it, in one
// round trip. paramOIDs are as in a Parse message. The statement's own notices
// are dropped: it is for the caller's Parse to report them.
func (*Binder) Analyze(ctx context.Context, conn Conn, sql string, paramOIDs []uint32) (*Statement, error) {
	a := analysis{Statement: &Statement{SQL: sql}}
	err := conn.exchange(ctx, a.hear,
		closeStatement(switchName), closeStatement(workName),
		&pgproto3.Parse{Name: switchName, Query: switchSQL},
		&pgproto3.Bind{PreparedStatement: switchName, DestinationPortal: switchName, ResultFormatCodes: []int16{codec.BinaryFormat}},
		closeStatement(switchName),
		&pgproto3.Execute{Portal: switchName, MaxRows: 1},
		&pgproto3.Parse{Name: workName, Query: sql, ParameterOIDs: paramOIDs},
		&pgproto3.Describe{ObjectType: 'S', Name: workName},
		closeStatement(workName),
		&pgproto3.Execute{Portal: switchName},
		closePortal(switchName),
	)
	if err != nil {
		return nil, sqlerr.From(err)
	}
	if err := a.readTree(); err != nil {
		return nil, err
	}
	return a.Statement, nil
}

// analysis is a Statement that the server's replies are filling in.
type analysis struct {
	*Statement
	// logged is the last tree that came before the statement's description.
	logged string
}

func (a *analysis) hear(m pgproto3.BackendMessage) {
	switch m := m.(type) {
	case *pgproto3.DataRow:
		if a.Session.now == nil {
			a.Session.now, a.Session.began, a.Session.User = slices.Clone(m.Values[0]), slices.Clone(m.Values[1]), string(m.Values[2])
			for i, setting := range a.Session.settings() {
				*setting.value = string(m.Values[i+3])
			}
		}
	case *pgproto3.CommandComplete:
		if a.ParamOIDs == nil {
			a.logged = ""
		}
	case *pgproto3.NoticeResponse:
		if a.Session.now != nil && a.ParamOIDs == nil && m.Routine == "elog_node_display" {
			a.logged = m.Detail
		}
	case *pgproto3.ParameterDescription:
		a.ParamOIDs = append([]uint32{}, m.ParameterOIDs...)
	case *pgproto3.RowDescription:
		for _, field := range m.Fields {
			field.Name = slices.Clone(field.Name)
			a.Fields = append(a.Fields, field)
		}
	}
}

func (a *analysis) readTree() (err error) {
	// An empty statement has no tree.
	if a.logged != "" {
		if a.tree, err = nodetree.Parse(a.logged); err == nil {
			a.Relations, a.CastsToDomain = relations(a.tree), castsToDomain(a.tree)
		}
	}
	return err
}

func castsToDomain(tree nodetree.Node) bool {
	const explicitCast = 1
	for n := range tree.Structures() {
		if n.Tag() == "COERCETODOMAIN" && n.Int("coercionformat") == explicitCast && n.OID("resulttype") >= firstUserOID {
			return true
		}
	}
	return false
}

// relations finds the entries that PostgreSQL would check privileges on: range
// table entries up to version 15, and permission entries after it.
func relations(tree nodetree.Node) (found []Relation) {
	// A set of columns counts from the lowest system column.
	const columnOffset = 7
	views := map[uint32]bool{}
	for n := range tree.Structures() {
		if tag := n.Tag(); tag != "RANGETBLENTRY" && tag != "RTEPERMISSIONINFO" {
			continue
		}
		oid := n.OID("relid")
		if n.Name("relkind") == "v" {
			views[oid] = true
		}
		if oid == 0 || n.Int("requiredPerms") == 0 {
			continue
		}
		r := Relation{OID: oid, View: views[oid], CheckAs: n.OID("checkAsUser"), Columns: n.Ints("selectedCols")}
		for i := range r.Columns {
			r.Columns[i] -= columnOffset
		}
		found = append(found, r)
	}
	return found
}
