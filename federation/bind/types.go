package bind

import (
	"strings"

	"starcast/federation/bind/nodetree"
	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

const (
	defaultCollation = 100
	// The OIDs of types that the binder treats apart.
	xmlOID, moneyOID, timetzOID, aclitemOID, refcursorOID = 142, 790, 1266, 1033, 1790
)

// rawType is a type as the tree gives it, in the companion's own OIDs.
type rawType struct {
	oid, collation uint32
	mod            int32
}

// typeFields names the fields that hold each kind of expression's type, typmod
// and collation. One with no type field is a boolean.
var typeFields = map[string][3]string{
	"VAR": {"vartype", "vartypmod", "varcollid"}, "CONST": {"consttype", "consttypmod", "constcollid"},
	"PARAM": {"paramtype", "paramtypmod", "paramcollid"}, "AGGREF": {"aggtype", "", "aggcollid"},
	"WINDOWFUNC": {"wintype", "", "wincollid"}, "FUNCEXPR": {"funcresulttype", "", "funccollid"},
	"OPEXPR": {"opresulttype", "", "opcollid"}, "NULLIFEXPR": {"opresulttype", "", "opcollid"},
	"SUBSCRIPTINGREF": {"refrestype", "reftypmod", "refcollid"}, "CASEEXPR": {"casetype", "", "casecollid"},
	"FIELDSELECT": {"resulttype", "resulttypmod", "resultcollid"}, "COERCEVIAIO": {"resulttype", "", "resultcollid"},
	"RELABELTYPE": {"resulttype", "resulttypmod", "resultcollid"}, "CONVERTROWTYPEEXPR": {"resulttype"},
	"ARRAYCOERCEEXPR": {"resulttype", "resulttypmod", "resultcollid"}, "ROWEXPR": {"row_typeid"},
	"COERCETODOMAIN": {"resulttype", "resulttypmod", "resultcollid"}, "ARRAYEXPR": {"array_typeid", "", "array_collid"},
	"CASETESTEXPR": {"typeId", "typeMod", "collation"}, "COALESCEEXPR": {"coalescetype", "", "coalescecollid"},
	"MINMAXEXPR": {"minmaxtype", "", "minmaxcollid"}, "SQLVALUEFUNCTION": {"type", "typmod"},
	"DISTINCTEXPR": {}, "SCALARARRAYOPEXPR": {}, "BOOLEXPR": {}, "ROWCOMPAREEXPR": {}, "NULLTEST": {}, "BOOLEANTEST": {},
	"JSONISPREDICATE": {}, "SUBLINK": {}, "COLLATEEXPR": {}, "GROUPINGFUNC": {}, "XMLEXPR": {}, "JSONCONSTRUCTOREXPR": {},
	"JSONEXPR": {},
}

func isExpression(n nodetree.Node) bool {
	_, ok := typeFields[n.Tag()]
	return ok
}

// rawTypeOf follows PostgreSQL's exprType, exprTypmod and exprCollation.
func (x *binding) rawTypeOf(n nodetree.Node) rawType {
	t, tag := rawType{oid: sqltype.BoolOID, mod: -1}, n.Tag()
	if fields := typeFields[tag]; fields[0] != "" {
		t.oid, t.collation = n.OID(fields[0]), n.OID(fields[2])
		if fields[1] != "" {
			t.mod = int32(n.Int(fields[1]))
		}
	}
	switch tag {
	case "FUNCEXPR":
		if args := n.List("args"); isCast(n) && len(args) > 1 && args[1].OID("consttype") == sqltype.Int4OID {
			t.mod = int32(native.Uint64(args[1].Datum()))
		}
	case "NULLIFEXPR":
		t.mod = x.rawTypeOf(n.List("args")[0]).mod
	case "COALESCEEXPR", "MINMAXEXPR":
		t.mod = x.commonMod(t.oid, n.List("args"))
	case "ARRAYEXPR":
		element := n.OID("element_typeid")
		if n.Bool("multidims") {
			element = t.oid
		}
		t.mod = x.commonMod(element, n.List("elements"))
	case "CASEEXPR":
		results := []nodetree.Node{n.Field("defresult")}
		for _, when := range n.List("args") {
			results = append(results, when.Field("result"))
		}
		t.mod = x.commonMod(t.oid, results)
	case "COLLATEEXPR":
		t = x.rawTypeOf(n.Field("arg"))
		t.collation = n.OID("collOid") + n.OID("collation") // the field's name depends on the version
	case "GROUPINGFUNC":
		t.oid = sqltype.Int4OID
	case "SQLVALUEFUNCTION":
		if t.oid == sqltype.NameOID {
			const cCollation = 950
			t.collation = cCollation
		}
	case "SUBLINK":
		if kind := n.Int("subLinkType"); kind == scalarLink || kind == arrayLink {
			t = x.rawTypeOf(n.Field("subselect").List("targetList")[0].Field("expr"))
			if info := x.typeInfo(t.oid); kind == arrayLink && info.Element == 0 {
				t.oid = info.Array
			}
		}
	case "XMLEXPR":
		const serialize, isDocument = 6, 7
		if op := n.Int("op"); op == serialize {
			t.oid = sqltype.TextOID
		} else if op != isDocument {
			t.oid = xmlOID
		}
	case "JSONCONSTRUCTOREXPR", "JSONEXPR":
		returning := n.Field("returning")
		t = rawType{returning.OID("typid"), n.OID("collation"), int32(returning.Int("typmod"))}
	}
	return t
}

func (x *binding) commonMod(oid uint32, list []nodetree.Node) int32 {
	mod := int32(-1)
	for i, n := range list {
		t := x.rawTypeOf(n)
		if t.oid != oid || t.mod < 0 || i > 0 && t.mod != mod {
			return -1
		}
		mod = t.mod
	}
	return mod
}

func (x *binding) typeOf(n nodetree.Node) sqltype.Type { return x.resolve(x.rawTypeOf(n)) }

// resolve gives a type the form that means the same on every server.
func (x *binding) resolve(raw rawType) sqltype.Type {
	t := sqltype.Type{OID: raw.oid, Mod: raw.mod}
	if raw.oid == sqltype.UnknownOID {
		t = sqltype.Text
	} else if !codec.CanSpell(t) {
		t = x.uncommonType(raw)
	}
	t.Collation, t.Loose = x.collation(raw.collation)
	if raw.oid == sqltype.NameOID && raw.collation == defaultCollation {
		t.Collation = `"default"` // unless told otherwise, a name sorts as "C"
	}
	return t
}

func (x *binding) uncommonType(raw rawType) sqltype.Type {
	info := x.typeInfo(raw.oid)
	user := &sqltype.UserType{Name: info.sql()}
	t := sqltype.Type{OID: raw.oid, Mod: -1, User: user}
	switch {
	case info.Element != 0:
		element := x.resolve(rawType{oid: info.Element, mod: -1})
		if element.User == nil {
			return sqltype.Type{OID: raw.oid, Mod: raw.mod}
		}
		if user.Name = element.User.Name + "[]"; x.typeInfo(info.Element).Kind == "e" {
			t.OID, user.Labels = sqltype.TextArrayOID, element.User.Labels
			return t
		}
		if user.Local = true; raw.oid >= firstUnfixedOID {
			t.OID = sqltype.TextArrayOID
		}
	case info.Kind == "e":
		t.OID, user.Labels = sqltype.TextOID, info.Labels
	case info.Kind == "d":
		base := x.resolve(rawType{oid: info.Base, mod: info.BaseMod})
		if t.OID, t.Mod = base.OID, base.Mod; base.User != nil {
			user.Labels, user.Local = base.User.Labels, base.User.Local
		}
	case info.Kind == "c" || info.Kind == "p" || raw.oid >= firstUnfixedOID || namesObject(raw.oid, info):
		user.Local = true
	default:
		return sqltype.Type{OID: raw.oid, Mod: raw.mod}
	}
	return t
}

// namesObject reports whether a built-in type's values refer to things that
// only the companion has.
func namesObject(oid uint32, info *typeInfo) bool {
	return strings.HasPrefix(info.Name, "reg") || oid == aclitemOID || oid == refcursorOID ||
		strings.HasPrefix(info.Name, "pg_") && info.Name != "pg_lsn" && info.Name != "pg_snapshot"
}

func (x *binding) collation(oid uint32) (name string, loose bool) {
	if oid == 0 || oid == defaultCollation {
		return "", false
	}
	info := lookup[collationInfo](x, "pg_collation", collationColumns, oid)
	if info.Schema == "pg_catalog" {
		return codec.QuoteName(info.Name), info.Loose
	}
	return info.sql(), info.Loose
}

// listedTypes reads the three parallel lists that give a row's types.
func (x *binding) listedTypes(n nodetree.Node, oids, mods, collations string) (types []sqltype.Type) {
	modList, collationList := n.Ints(mods), n.Ints(collations)
	for i, oid := range n.Ints(oids) {
		types = append(types, x.resolve(rawType{uint32(oid), uint32(collationList[i]), int32(modList[i])}))
	}
	return types
}

func isLocal(t sqltype.Type) bool { return t.User != nil && t.User.Local }

func hasLabels(t sqltype.Type) bool { return t.User != nil && t.User.Labels != nil }

// ref reads a column, which confines the reader if its values cannot travel.
func ref(c expr.Column) *expr.Expr {
	e := expr.Ref(c)
	if isLocal(c.Type) {
		e.Reach = expr.Session
	}
	return e
}

func refs(columns []expr.Column) []*expr.Expr {
	list := make([]*expr.Expr, len(columns))
	for i, c := range columns {
		list[i] = ref(c)
	}
	return list
}
