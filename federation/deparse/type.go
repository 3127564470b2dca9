package deparse

import (
	"fmt"

	"starcast/internal/sqltype"
)

const catalogPrefix = "pg_catalog."

// builtin is a type with a fixed OID.
type builtin struct {
	oid, array uint32
	name       string
}

var builtins = []builtin{
	{16, 1000, "boolean"}, {17, 1001, "bytea"}, {18, 1002, `"char"`}, {19, 1003, "name"}, {20, 1016, "bigint"},
	{21, 1005, "smallint"}, {22, 1006, "int2vector"}, {23, 1007, "integer"}, {25, 1009, "text"}, {26, 1028, "oid"},
	{27, 1010, "tid"}, {28, 1011, "xid"}, {29, 1012, "cid"}, {30, 1013, "oidvector"}, {114, 199, "json"},
	{142, 143, "xml"}, {600, 1017, "point"}, {601, 1018, "lseg"}, {602, 1019, "path"}, {603, 1020, "box"},
	{604, 1027, "polygon"}, {628, 629, "line"}, {650, 651, "cidr"}, {700, 1021, "real"}, {701, 1022, "float8"},
	{718, 719, "circle"}, {774, 775, "macaddr8"}, {790, 791, "money"}, {829, 1040, "macaddr"}, {869, 1041, "inet"},
	{1033, 1034, "aclitem"}, {1042, 1014, "bpchar"}, {1043, 1015, "varchar"}, {1082, 1182, "date"},
	{1083, 1183, "time"}, {1114, 1115, "timestamp"}, {1184, 1185, "timestamptz"}, {1186, 1187, "interval"},
	{1266, 1270, "timetz"}, {1560, 1561, `"bit"`}, {1562, 1563, "varbit"}, {1700, 1231, "numeric"},
	{1790, 2201, "refcursor"}, {2249, 2287, "record"}, {2950, 2951, "uuid"}, {2970, 2949, "txid_snapshot"},
	{3220, 3221, "pg_lsn"}, {3614, 3643, "tsvector"}, {3615, 3645, "tsquery"}, {3802, 3807, "jsonb"},
	{3904, 3905, "int4range"}, {3906, 3907, "numrange"}, {3908, 3909, "tsrange"}, {3910, 3911, "tstzrange"},
	{3912, 3913, "daterange"}, {3926, 3927, "int8range"}, {4072, 4073, "jsonpath"}, {4451, 6150, "int4multirange"},
	{4532, 6151, "nummultirange"}, {4533, 6152, "tsmultirange"}, {4534, 6153, "tstzmultirange"},
	{4535, 6155, "datemultirange"}, {4536, 6157, "int8multirange"}, {5038, 5039, "pg_snapshot"}, {5069, 271, "xid8"},
	{24, 1008, "regproc"}, {2202, 2207, "regprocedure"}, {2203, 2208, "regoper"}, {2204, 2209, "regoperator"},
	{2205, 2210, "regclass"}, {2206, 2211, "regtype"}, {3734, 3735, "regconfig"}, {3769, 3770, "regdictionary"},
	{4089, 4090, "regnamespace"}, {4096, 4097, "regrole"}, {4191, 4192, "regcollation"},
}

// builtinOf finds a type by its own OID or by that of its arrays.
var builtinOf = func() map[uint32]builtin {
	index := map[uint32]builtin{}
	for _, b := range builtins {
		index[b.oid], index[b.array] = b, b
	}
	return index
}()

// TypeName spells t, with its typmod, for the companion under any search_path.
func TypeName(t sqltype.Type) string {
	if t.User != nil {
		return t.User.Name
	}
	return carrierName(t, catalogPrefix)
}

// carrierName spells the built-in type that carries t. The prefix goes before a
// name that is not fixed by the grammar.
func carrierName(t sqltype.Type, prefix string) string {
	b, ok := builtinOf[t.OID]
	if !ok {
		return prefix + "text"
	}
	name := b.name + modifier(b.oid, t.Mod)
	if !keywords[b.name] || b.oid == sqltype.JSONOID {
		name = prefix + name
	}
	if t.OID == b.array {
		name += "[]"
	}
	return name
}

// intervalFields spells the masks of fields in an interval's typmod.
var intervalFields = map[int32]string{
	0x4: " year", 0x2: " month", 0x8: " day", 0x400: " hour", 0x800: " minute", 0x1000: " second",
	0x6: " year to month", 0x408: " day to hour", 0xc08: " day to minute", 0x1c08: " day to second",
	0xc00: " hour to minute", 0x1c00: " hour to second", 0x1800: " minute to second",
}

func modifier(oid uint32, mod int32) string {
	if mod < 0 {
		return ""
	}
	switch oid {
	case sqltype.NumericOID:
		precision, scale, _ := sqltype.Type{OID: oid, Mod: mod}.PrecisionScale()
		return fmt.Sprintf("(%d,%d)", precision, scale)
	case sqltype.BPCharOID, sqltype.VarcharOID:
		return fmt.Sprintf("(%d)", mod-4)
	case sqltype.IntervalOID:
		const anyPrecision = 0xffff
		if mod&anyPrecision == anyPrecision {
			return intervalFields[mod>>16]
		}
		return fmt.Sprintf("%s(%d)", intervalFields[mod>>16], mod&anyPrecision)
	}
	return fmt.Sprintf("(%d)", mod)
}

func isArray(t sqltype.Type) bool { return t.OID != 0 && builtinOf[t.OID].array == t.OID }

// isRecord reports whether t is the anonymous row type, or an array of it.
func isRecord(t sqltype.Type) bool { return builtinOf[t.OID].oid == sqltype.RecordOID }

func hasLabels(t sqltype.Type) bool { return t.User != nil && t.User.Labels != nil }

// collatable reports whether values of type t have a collation.
func collatable(t sqltype.Type) bool {
	return !hasLabels(t) && sqltype.Of(builtinOf[t.OID].oid).IsText()
}
