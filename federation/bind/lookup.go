package bind

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"starcast/internal/codec"
	"starcast/internal/sqlerr"
)

const (
	// OIDs below firstUnfixedOID are the same on every server.
	firstUnfixedOID = 10000
	// OIDs below firstUserOID were given out by initdb.
	firstUserOID = 16384
	// maxRemembered bounds a memo, which starts again when it is full.
	maxRemembered = 20000
)

// memo remembers answers from the companion.
type memo struct {
	mu      sync.RWMutex
	answers map[question]any
}

// question is a query about an OID, or a tree to print.
type question struct {
	text string
	oid  uint32
}

func (m *memo) get(q question) any {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.answers[q]
}

func (m *memo) put(q question, answer any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answers == nil || len(m.answers) >= maxRemembered {
		m.answers = map[question]any{}
	}
	m.answers[q] = answer
}

// object is the name of something in the companion's catalog.
type object struct {
	Schema, Name string
}

func (o object) temporary() bool { return strings.HasPrefix(o.Schema, "pg_temp_") }

// sql spells the name as the catalog of federated tables does.
func (o object) sql() string {
	switch {
	case o.temporary():
		o.Schema = "pg_temp"
	case o.Schema != "public" && o.Schema != "pg_catalog":
		o.Schema = codec.QuoteName(o.Schema)
	}
	return o.Schema + "." + codec.QuoteName(o.Name)
}

// described is a row of one of the queries below.
type described interface{ temporary() bool }

// lookup returns the row of pg_catalog's table that has an OID. The client's own
// temporary objects are read on its connection, where alone they are current.
func lookup[T described](x *binding, table, columns string, oid uint32) *T {
	q, shared := question{table, oid}, x.defined
	if oid < firstUserOID {
		shared = &x.binder.builtin
	}
	for _, m := range []*memo{shared, &x.private} {
		if known, ok := m.get(q).(*T); ok {
			return known
		}
	}
	sql := fmt.Sprintf(`SELECT pg_catalog.row_to_json(r) FROM (SELECT %s FROM pg_catalog.%s o WHERE o.oid = '%d') r`, columns, table, oid)
	var rows [][][]byte
	check(x.binder.admin(x.ctx, func(conn *pgconn.PgConn) error {
		result := conn.ExecParams(x.ctx, sql, nil, nil, nil, nil).Read()
		rows = result.Rows
		return result.Err
	}))
	answer := new(T)
	if len(rows) > 0 {
		if check(json.Unmarshal(rows[0][0], answer)); !(*answer).temporary() {
			shared.put(q, answer)
			return answer
		}
	}
	rows, err := x.conn.query(x.ctx, sql, nil, nil, codec.TextFormat)
	if check(err); len(rows) == 0 {
		check(sqlerr.New(sqlerr.SchemaChanged, "object %d of %s was dropped during the statement", oid, table))
	}
	answer = new(T)
	check(json.Unmarshal(rows[0][0], answer))
	x.private.put(q, answer)
	return answer
}

// named selects an object's fields from a catalog whose columns have a prefix.
func named(prefix string) string {
	return `(SELECT nspname FROM pg_catalog.pg_namespace n WHERE n.oid = ` + prefix + `namespace) AS schema, ` + prefix + `name AS name`
}

type functionInfo struct {
	object
	OID        uint32
	Volatility string
	Strict     bool
	// Results are the OUT parameters.
	Results []attribute
}

var functionColumns = named("pro") + `, oid::bigint, provolatile AS volatility, proisstrict AS strict,
	ARRAY(SELECT pg_catalog.json_build_object('name', proargnames[i], 'type', proallargtypes[i]::bigint, 'mod', -1)
		FROM pg_catalog.generate_subscripts(proargmodes, 1) i WHERE proargmodes[i] IN ('o', 'b', 't') ORDER BY i) AS results`

func (x *binding) function(oid uint32) *functionInfo {
	return lookup[functionInfo](x, "pg_proc", functionColumns, oid)
}

type operatorInfo struct {
	object
	Function uint32
}

var operatorColumns = named("opr") + `, oprcode::bigint AS function`

func (x *binding) operator(oid uint32) *operatorInfo {
	return lookup[operatorInfo](x, "pg_operator", operatorColumns, oid)
}

type typeInfo struct {
	object
	// Kind is typtype. Element is set for true arrays only.
	Kind, Align                    string
	Length                         int
	Base, Element, Array, Relation uint32
	BaseMod                        int32
	// Labels are an enum's, in order, and LabelOIDs are their datums.
	Labels    []string
	LabelOIDs []uint32
}

var typeColumns = named("typ") + `, typtype AS kind, typalign AS align, typlen AS length, typbasetype::bigint AS base,
	typtypmod AS basemod, typrelid::bigint AS relation, typarray::bigint AS array,
	(SELECT e.oid::bigint FROM pg_catalog.pg_type e WHERE e.oid = o.typelem AND e.typarray = o.oid) AS element,
	ARRAY(SELECT enumlabel FROM pg_catalog.pg_enum WHERE enumtypid = o.oid ORDER BY enumsortorder) AS labels,
	ARRAY(SELECT oid::bigint FROM pg_catalog.pg_enum WHERE enumtypid = o.oid ORDER BY enumsortorder) AS labeloids`

func (x *binding) typeInfo(oid uint32) *typeInfo {
	return lookup[typeInfo](x, "pg_type", typeColumns, oid)
}

type collationInfo struct {
	object
	Loose bool
}

var collationColumns = named("coll") + `, NOT collisdeterministic AS loose`

type relationInfo struct {
	object
	// Columns are in the order of their numbers, dropped ones included.
	Columns []attribute
}

// attribute is a column of a row type. A dropped one has no Type.
type attribute struct {
	Name            string
	Type, Collation uint32
	Mod             int32
}

var relationColumns = named("rel") + `, ARRAY(SELECT pg_catalog.json_build_object('name', attname, 'type', atttypid::bigint,
	'mod', atttypmod, 'collation', attcollation::bigint)
	FROM pg_catalog.pg_attribute WHERE attrelid = o.oid AND attnum > 0 ORDER BY attnum) AS columns`

func (x *binding) relation(oid uint32) *relationInfo {
	return lookup[relationInfo](x, "pg_class", relationColumns, oid)
}
