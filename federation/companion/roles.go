package companion

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"starcast/internal/codec"
	"starcast/internal/config"
)

const (
	adminProcedures = "PROCEDURE starcast.cache, starcast.uncache, starcast.refresh"
	// maxNameBytes is where PostgreSQL cuts a name short, which could make two users one.
	maxNameBytes = 63
)

func (p *pass) syncRoles() {
	p.users = map[string]config.User{}
	for _, u := range p.Users {
		role, what := codec.QuoteName(u.Name), fmt.Sprintf("user %q", u.Name)
		if len(u.Name) > maxNameBytes {
			p.check(what, fmt.Errorf("the name is longer than %d bytes", maxNameBytes))
			continue
		}
		if !slices.Contains(p.roles, u.Name) {
			if !p.step(what, "CREATE ROLE "+role) {
				continue
			}
			p.roles = append(p.roles, u.Name)
		}
		script := "ALTER ROLE " + role + " LOGIN"
		if u.Admin {
			script += "; GRANT EXECUTE ON " + adminProcedures + " TO " + role
		}
		if p.ensureOnce(what, "REVOKE EXECUTE ON "+adminProcedures+" FROM "+role, script) {
			p.users[u.Name] = u
		}
	}
	// A role is never dropped: it may own temp tables, and its user may return.
	for _, name := range p.roles {
		if !hasUser(p.Users, name) {
			p.ensureOnce(fmt.Sprintf("user %q", name), "", fmt.Sprintf(
				"ALTER ROLE %s NOLOGIN; SELECT pg_starcast_builtin.pg_terminate_backend(pid, 0) "+
					"FROM pg_stat_get_activity(NULL) WHERE pg_get_userbyid(usesysid) = %s",
				codec.QuoteName(name), codec.QuoteLiteral(name)))
		}
	}
}

func (p *pass) syncGrants() {
	if len(p.roles) == 0 {
		return
	}
	everyone, current := quoteNames(p.roles), p.snapshot()
	for _, sh := range p.shadows {
		readers := slices.DeleteFunc(slices.Clone(p.roles), func(role string) bool { return !current.Allowed(role, sh.oid) })
		grant := ""
		if len(readers) > 0 {
			// information_schema shows keys only to those with more than SELECT.
			// REFERENCES allows nothing, as a temp table cannot refer to a permanent one.
			grant = "GRANT SELECT, REFERENCES ON " + sh.name.quoted() + " TO " + quoteNames(readers)
		}
		p.ensure(&sh.grants, sh.label(), "REVOKE ALL ON "+sh.name.quoted()+" FROM "+everyone, grant)
	}
}

// searchPath returns the default search_path as a list for SET.
func (p *pass) searchPath() string {
	var schemas []string
	for _, s := range p.catalog.Sources {
		if !s.Local {
			schemas = append(schemas, s.Name)
		}
	}
	return quoteNames(append(schemas, "public"))
}

func (p *pass) syncSettings() {
	const alter = "ALTER DATABASE " + Database
	var script strings.Builder
	script.WriteString(alter + " SET search_path = " + p.searchPath())
	for _, setting := range slices.Sorted(maps.Keys(p.Settings)) {
		fmt.Fprintf(&script, ";%s SET %s = %s", alter, codec.QuoteName(setting), codec.QuoteLiteral(p.Settings[setting]))
	}
	p.ensureOnce("settings", alter+" RESET ALL", script.String())
}

func quoteNames(names []string) string {
	return list(names, func(_ int, name string) string { return codec.QuoteName(name) })
}
