package companion

import (
	"slices"

	"starcast/federation/catalog"
	"starcast/internal/config"
	"starcast/internal/sqlerr"
)

// undefinedObject is the SQLSTATE for an unknown type or collation.
const undefinedObject = "42704"

func viewName(v config.View) name { return name{"public", v.Name} }

// markFreshViews adds to fresh the views whose text and relations are unchanged.
func (p *pass) markFreshViews(fresh map[uint32]bool) {
	for before := -1; before != len(fresh); {
		before = len(fresh)
		for _, v := range p.Views {
			sh := p.shadows[viewName(v)]
			if sh != nil && sh.view != nil && *sh.view == v && !slices.ContainsFunc(sh.reads, func(oid uint32) bool {
				return oid >= firstUserOID && !fresh[oid]
			}) {
				fresh[sh.oid] = true
			}
		}
	}
}

// firstUserOID is the first OID that initdb does not use.
const firstUserOID = 16384

// createViews makes the missing views. It goes round until none more can be
// made, since one may need another.
func (p *pass) createViews() {
	missing := slices.DeleteFunc(slices.Clone(p.Views), func(v config.View) bool {
		sh := p.shadows[viewName(v)]
		return sh != nil && sh.view != nil
	})
	failures := map[string]error{}
	for before := 0; before != len(missing); {
		before = len(missing)
		missing = slices.DeleteFunc(missing, func(v config.View) bool {
			failures[v.Name] = p.createView(v)
			return failures[v.Name] == nil
		})
	}
	sourceDown := slices.ContainsFunc(p.catalog.Sources, func(s *catalog.Source) bool { return s.Err != nil })
	for _, v := range missing {
		if err := failures[v.Name]; sourceDown && (sqlerr.Is(err, sqlerr.UndefinedTable) || sqlerr.Is(err, undefinedObject)) {
			p.unfinished = true
		} else {
			p.check(relation{view: &v}.label(), err)
		}
	}
}

func (p *pass) createView(v config.View) error {
	sh := &shadow{relation: relation{name: viewName(v), view: &v}}
	view := sh.name.quoted()
	err := p.attempt(func() error {
		if err := p.conn.exec(p.ctx, "SET LOCAL search_path = "+p.searchPath()); err != nil {
			return err
		}
		// The extended protocol takes one statement only.
		if _, err := p.conn.ExecParams(p.ctx, "CREATE VIEW "+view+" AS "+v.SQL, nil, nil, nil, nil).Close(); err != nil {
			return err
		}
		if err := p.conn.exec(p.ctx, "SET LOCAL search_path TO DEFAULT"); err != nil {
			return err
		}
		// Dependencies on system catalogs are not recorded, so the rule's tree is searched.
		oids, err := p.conn.oids(p.ctx, `
			SELECT oid FROM (
				SELECT ev_class AS oid, ev_class FROM pg_rewrite WHERE ev_class = `+oidOf(view)+`
				UNION SELECT (regexp_matches(ev_action::text, ' :relid ([1-9]\d*) ', 'g'))[1]::oid, ev_class
				FROM pg_rewrite WHERE ev_class = `+oidOf(view)+`
			) AS relations ORDER BY oid <> ev_class`)
		if err == nil {
			sh.oid, sh.reads = oids[0], oids[1:]
		}
		return err
	})
	if err == nil {
		p.shadows[sh.name] = sh
	}
	return err
}
