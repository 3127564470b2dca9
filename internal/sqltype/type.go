// Package sqltype names PostgreSQL's types in a way that means the same on
// every server. The OIDs of built-in types are fixed, so they are used as they
// are; users' types have other OIDs on each server, and go by name.
package sqltype

// OIDs of the built-in types that Starcast computes on or names.
const (
	BoolOID        = 16
	ByteaOID       = 17
	CharOID        = 18
	NameOID        = 19
	Int8OID        = 20
	Int2OID        = 21
	Int4OID        = 23
	TextOID        = 25
	OIDOID         = 26
	JSONOID        = 114
	Float4OID      = 700
	Float8OID      = 701
	UnknownOID     = 705
	TextArrayOID   = 1009
	BPCharOID      = 1042
	VarcharOID     = 1043
	DateOID        = 1082
	TimeOID        = 1083
	TimestampOID   = 1114
	TimestamptzOID = 1184
	IntervalOID    = 1186
	NumericOID     = 1700
	RecordOID      = 2249
	UUIDOID        = 2950
	JSONBOID       = 3802
)

// Type is the type of a column or an expression.
type Type struct {
	// OID is the built-in type that carries the values: the base type of a
	// domain, text for an enum, and text[] for an array of enums.
	OID uint32
	// Mod is PostgreSQL's typmod, or -1.
	Mod int32
	// Collation is the quoted SQL name of a collation other than the default.
	Collation string `json:",omitempty"`
	// Loose marks a nondeterministic collation, under which values with
	// different bytes can be equal.
	Loose bool `json:",omitempty"`
	// User is set for a type that is not built in.
	User *UserType `json:",omitempty"`
}

// UserType is an enum, an array of enums or a domain, or a type that exists
// only in one client's session, such as the row type of a temp table.
type UserType struct {
	// Name is the type's quoted and qualified SQL spelling on the companion.
	Name string
	// Labels are an enum's labels in their order. An array of enums and a
	// domain over an enum have them too.
	Labels []string `json:",omitempty"`
	// Local marks a type whose values cannot leave the client's session.
	Local bool `json:",omitempty"`
}

// The plain forms of common types.
var (
	Bool        = Of(BoolOID)
	Bytea       = Of(ByteaOID)
	Int2        = Of(Int2OID)
	Int4        = Of(Int4OID)
	Int8        = Of(Int8OID)
	Float4      = Of(Float4OID)
	Float8      = Of(Float8OID)
	Numeric     = Of(NumericOID)
	Text        = Of(TextOID)
	Date        = Of(DateOID)
	Time        = Of(TimeOID)
	Timestamp   = Of(TimestampOID)
	Timestamptz = Of(TimestamptzOID)
	Interval    = Of(IntervalOID)
	UUID        = Of(UUIDOID)
	JSONB       = Of(JSONBOID)
)

// Of returns a built-in type with no typmod.
func Of(oid uint32) Type { return Type{OID: oid, Mod: -1} }

// Decimal returns numeric(precision, scale).
func Decimal(precision, scale int) Type {
	return Type{OID: NumericOID, Mod: int32(precision<<16|scale&0x7ff) + 4}
}

// PrecisionScale decodes the typmod of a numeric; ok is false if it has none.
func (t Type) PrecisionScale() (precision, scale int, ok bool) {
	if t.OID != NumericOID || t.Mod < 4 {
		return 0, 0, false
	}
	mod := int(t.Mod - 4)
	return mod >> 16 & 0xffff, (mod&0x7ff ^ 1024) - 1024, true
}

// Equal reports whether t and u are the same type, typmod and collation.
func (t Type) Equal(u Type) bool {
	if t.OID != u.OID || t.Mod != u.Mod || t.Collation != u.Collation || (t.User == nil) != (u.User == nil) {
		return false
	}
	return t.User == nil || t.User.Name == u.User.Name
}

// IsInteger reports whether t is smallint, integer or bigint.
func (t Type) IsInteger() bool { return t.OID == Int2OID || t.OID == Int4OID || t.OID == Int8OID }

// IsFloat reports whether t is real or double precision.
func (t Type) IsFloat() bool { return t.OID == Float4OID || t.OID == Float8OID }

// IsEnum reports whether t is an enum, or a domain over one.
func (t Type) IsEnum() bool { return t.OID == TextOID && t.User != nil && t.User.Labels != nil }

// IsText reports whether t is text, varchar, char(n) or name.
func (t Type) IsText() bool {
	return !t.IsEnum() && (t.OID == TextOID || t.OID == VarcharOID || t.OID == BPCharOID || t.OID == NameOID)
}
