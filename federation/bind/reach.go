package bind

import (
	"bytes"
	"slices"
	"strings"

	"starcast/internal/sqlerr"
	"starcast/internal/sqltype"
	"starcast/joinexec/expr"
)

// lastPortableOID is the last function that PostgreSQL 14 has.
const lastPortableOID = 6204

// nameSet holds the names of functions. One that ends in * is a prefix.
type nameSet struct {
	names    map[string]bool
	prefixes []string
}

func newNameSet(list string) nameSet {
	set := nameSet{names: map[string]bool{}}
	for name := range strings.FieldsSeq(list) {
		if prefix, ok := strings.CutSuffix(name, "*"); ok {
			set.prefixes = append(set.prefixes, prefix)
		} else {
			set.names[name] = true
		}
	}
	return set
}

func (s nameSet) has(name string) bool {
	return s.names[name] || slices.ContainsFunc(s.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

var (
	// stableBySettings are stable only because they read sqltype.Settings.
	stableBySettings = newNameSet(`timestamp* date_* date time extract timezone make_timestamptz interval_pl_timestamptz
		overlaps in_range generate_series age concat concat_ws format textanycat anytextcat
		array_to_string quote_literal quote_nullable to_json to_jsonb array_to_json row_to_json json_build_* jsonb_build_*
		jsonb_path_* convert convert_from convert_to length`)
	// stableByLocale read a locale's conventions or an enum's labels.
	stableByLocale = newNameSet(`to_char to_date to_timestamp to_number money numeric enum_first enum_last enum_range`)
	// dateFormatters read a locale only if their pattern asks for it.
	dateFormatters = newNameSet(`to_char to_date to_timestamp`)
	// bytewise treat text alike under all deterministic collations.
	bytewise = newNameSet(`texteq textne bpchareq bpcharne nameeq namene nameeqtext namenetext texteqname textnename
		textlike textnlike bpcharlike bpcharnlike namelike namenlike like_escape starts_with textcat textanycat anytextcat
		text varchar bpchar name char length char_length character_length octet_length bit_length substr left right btrim
		ltrim rtrim lpad rpad replace strpos position split_part overlay translate repeat reverse ascii concat concat_ws
		format md5 encode decode convert* quote_* extract date_part date_trunc timezone make_timestamptz to_number to_json*
		json_* jsonb_object* jsonb_extract_* jsonb_exists* jsonb_build_* jsonb_set* jsonb_delete* array_to_* string_to_*
		array_length array_lower array_upper array_ndims array_cat array_append array_prepend array_eq array_ne
		arraycontains arraycontained arrayoverlap cardinality unnest num_nulls num_nonnulls`)
)

// functionReach says where a call of f with e's arguments means the same.
func functionReach(f *functionInfo, e *expr.Expr) expr.Reach {
	switch {
	case f.Volatility == "v":
		return expr.Volatile
	case f.OID >= firstUnfixedOID:
		return expr.Session
	case f.Volatility == "i":
	case f.Name == "age" && len(e.Args) == 1, e.Type.OID == timetzOID:
		// These read the clock.
		return expr.Session
	case stableBySettings.has(f.Name), dateFormatters.has(f.Name) && plainDateFormat(e):
	case stableByLocale.has(f.Name):
		return expr.Peers
	default:
		return expr.Session
	}
	if f.OID > lastPortableOID {
		return expr.Peers
	}
	return expr.Anywhere
}

// plainDateFormat reports whether a call converts between a time and text by a
// constant pattern that asks for no translated names.
func plainDateFormat(e *expr.Expr) bool {
	if len(e.Args) != 2 {
		return false
	}
	t, pattern := e.Args[0].Type, e.Args[1]
	return !t.IsInteger() && !t.IsFloat() && t.OID != sqltype.NumericOID &&
		pattern.Op == expr.OpConst && !bytes.Contains(bytes.ToUpper(pattern.Value), []byte("TM"))
}

// applies records on e that it calls a function under a collation.
func (x *binding) applies(e *expr.Expr, function, collation uint32) {
	f := x.function(function)
	e.Reach = max(e.Reach, functionReach(f, e))
	sensitive := !bytewise.has(f.Name)
	switch {
	case f.Name == "substring":
		sensitive = len(e.Args) > 1 && !e.Args[1].Type.IsInteger()
	case dateFormatters.has(f.Name):
		sensitive = !plainDateFormat(e)
	}
	x.collates(e, collation, sensitive)
}

// collates records the collation in force, if e is sensitive to which it is.
// Everything is sensitive to one that is not deterministic.
func (x *binding) collates(e *expr.Expr, collation uint32, sensitive bool) {
	name, loose := x.collation(collation)
	if collation != 0 && (sensitive || loose) {
		e.Collated, e.Collation = true, name
		if !portableCollation(name) {
			e.Reach = max(e.Reach, expr.Peers)
		}
	}
	if collation == 0 && sensitive && slices.ContainsFunc(e.Args, func(arg *expr.Expr) bool { return arg.Type.Collation != "" }) {
		const indeterminateCollation = "42P22"
		check(sqlerr.New(indeterminateCollation, "could not determine which collation to use for string comparison").
			WithHint("Use the COLLATE clause to set the collation explicitly."))
	}
}

func portableCollation(name string) bool { return name == "" || name == `"C"` || name == `"POSIX"` }

// typeReach says where values of a type can be computed on.
func typeReach(t sqltype.Type) expr.Reach {
	switch {
	case isLocal(t) || t.OID == xmlOID:
		return expr.Session
	case hasLabels(t) || t.OID == moneyOID || t.Loose:
		return expr.Peers
	}
	return expr.Anywhere
}

// confine narrows the reach of a new node to where its types mean the same.
func confine(e *expr.Expr) *expr.Expr {
	e.Reach = max(e.Reach, typeReach(e.Type))
	if e.Type.User != nil || !portableCollation(e.Type.Collation) {
		e.Reach = max(e.Reach, expr.Peers)
	}
	spared := e.Op == expr.OpIsNull || comparesEnumWithConstants(e)
	for _, arg := range e.Args {
		if !spared || isLocal(arg.Type) {
			e.Reach = max(e.Reach, typeReach(arg.Type))
		}
	}
	return e
}

// comparesEnumWithConstants reports whether the SQL of e can leave its enum
// unnamed, as it has one operand from which the others take their type.
func comparesEnumWithConstants(e *expr.Expr) bool {
	list := e.Op == expr.OpAny || e.Op == expr.OpAll
	if !list && e.Op != expr.OpOperator && e.Op != expr.OpDistinct || e.Type.OID != sqltype.BoolOID {
		return false
	}
	variables := 0
	for i, arg := range e.Args {
		if !arg.Type.IsEnum() || list && (i == 0) == (arg.Op == expr.OpConst) {
			return false
		}
		if arg.Op != expr.OpConst {
			variables++
		}
	}
	return variables == 1
}

func isVolatile(e *expr.Expr) bool { return e.Reach == expr.Volatile }
