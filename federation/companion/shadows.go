package companion

import (
	"slices"
	"strings"

	"starcast/federation/catalog"
	"starcast/internal/config"
)

// Shadows says what the companion's OIDs stand for at one moment. It never changes.
type Shadows struct {
	// Catalog is the catalog last synced.
	Catalog *catalog.Catalog
	// Generation identifies the server, as in Conn.Generation.
	Generation uint64

	relations map[uint32]relation
	users     map[string]config.User
}

// name is a relation's name as clients see it, unquoted.
type name struct{ schema, relation string }

func (n name) String() string { return n.schema + "." + n.relation }

// relation is a federated table or a configured view.
type relation struct {
	name name
	// Exactly one of table and view is set.
	table *catalog.Table
	view  *config.View
	// reads are the relations that a configured view names.
	reads []uint32
}

// Table returns the federated table that oid stands for, or nil. An upstream
// view has two OIDs: a view's, and that of the hidden table which the view reads.
//
// A shadow that has been replaced lives on under temp views and in open
// transactions. Its Table has Err set, unless its columns are all still there.
func (s *Shadows) Table(oid uint32) *catalog.Table { return s.relations[oid].table }

// View returns the configured view that oid stands for, or nil.
func (s *Shadows) View(oid uint32) *config.View { return s.relations[oid].view }

// Allowed reports whether a user may read a relation by naming it. It is true
// for what is neither a shadow nor a configured view, since only the companion
// can read those, and it checks for itself.
func (s *Shadows) Allowed(user string, oid uint32) bool {
	r, ours := s.relations[oid]
	u, known := s.users[user]
	return !ours || known && s.allows(u, r)
}

// Admin reports whether a user is an administrator.
func (s *Shadows) Admin(user string) bool { return s.users[user].Admin }

func (s *Shadows) allows(u config.User, r relation) bool {
	if u.Allow == nil || r.table != nil && r.table.Source.Local || slices.ContainsFunc(u.Allow, r.name.matches) {
		return true
	}
	return r.view != nil && !slices.ContainsFunc(r.reads, func(oid uint32) bool {
		under, ours := s.relations[oid]
		return !ours || !s.allows(u, under)
	})
}

func (n name) matches(pattern string) bool {
	schema, relation, _ := strings.Cut(pattern, ".")
	return schema == n.schema && (relation == "*" || relation == n.relation)
}
