package bind

import (
	"slices"

	"starcast/federation/bind/nodetree"
	"starcast/federation/logical"
	"starcast/joinexec/expr"
)

// commonTable binds a use of a CTE: as a copy of its query, or a CommonScan.
func (x *binding) commonTable(entry nodetree.Node) (logical.Node, []expr.Column) {
	owner, name := x.level.up(entry.Int("ctelevelsup")), entry.Name("ctename")
	list := owner.query.List("cteList")
	cte := list[slices.IndexFunc(list, func(n nodetree.Node) bool { return n.Name("ctename") == name })]
	query := cte.Field("ctequery")
	table := owner.commonByName[name]
	if table == nil {
		const materialized = 1
		if !cte.Bool("cterecursive") && cte.Int("ctematerialized") != materialized &&
			(cte.Int("cterefcount") <= 1 || onlyJoins(query)) && !x.volatile(query) {
			return x.selectIn(owner, query)
		}
		table = &logical.CommonTable{Name: name, Recursive: cte.Bool("cterecursive")}
		if owner.commonByName == nil {
			owner.commonByName = map[string]*logical.CommonTable{}
		}
		owner.commonByName[name] = table
		table.Root, table.Output = x.selectIn(owner, query)
		if table.Recursive {
			table.Root = withoutProjection(table.Root)
		}
		owner.common = append(owner.common, table)
	}
	scan := &logical.CommonScan{Table: table, Output: x.newColumns(entry, x.listedTypes(entry, "coltypes", "coltypmods", "colcollations"))}
	return scan, scan.Output
}

// withoutProjection drops the select list above a union, which passes all on.
func withoutProjection(n logical.Node) logical.Node {
	switch n := n.(type) {
	case *logical.With:
		n.Input = withoutProjection(n.Input)
	case *logical.Project:
		return n.Input
	}
	return n
}

// onlyJoins reports whether a query does no more than filter, join and project.
// It may read one CTE, but copies of two would multiply down a chain.
func onlyJoins(query nodetree.Node) bool {
	ctes := 0
	for n := range query.Structures() {
		switch n.Tag() {
		case "AGGREF", "WINDOWFUNC", "SORTGROUPCLAUSE", "SETOPERATIONSTMT", "SUBLINK":
			return false
		case "QUERY":
			if n.Field("limitCount").Exists() || n.Field("limitOffset").Exists() {
				return false
			}
		case "RANGETBLENTRY":
			if n.Int("rtekind") == cteEntry {
				ctes++
			}
		}
	}
	return ctes <= 1
}
