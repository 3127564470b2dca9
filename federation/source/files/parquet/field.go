package parquet

import (
	"github.com/jackc/pgx/v5/pgtype"

	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"starcast/internal/sqltype"
)

type shape uint8

const (
	scalar shape = iota
	record
	list
	mapping // its one child is a record of the key and the value
)

// field is a column of a file, or a part of a nested one.
type field struct {
	name  string
	shape shape
	// defined is the definition level from which the field is not NULL. A list or
	// mapping has an element at the next level, and another at repetition level
	// repeated.
	defined, repeated int16
	children          []*field
	// leaves are the stored columns below the field.
	leaves []*leaf
}

// arrayTypes has the array type of each type that a leaf can have.
var arrayTypes = map[uint32]uint32{
	pgtype.BoolOID: pgtype.BoolArrayOID, pgtype.ByteaOID: pgtype.ByteaArrayOID, pgtype.TextOID: pgtype.TextArrayOID,
	pgtype.Int2OID: pgtype.Int2ArrayOID, pgtype.Int4OID: pgtype.Int4ArrayOID, pgtype.Int8OID: pgtype.Int8ArrayOID,
	pgtype.Float4OID: pgtype.Float4ArrayOID, pgtype.Float8OID: pgtype.Float8ArrayOID, pgtype.NumericOID: pgtype.NumericArrayOID,
	pgtype.DateOID: pgtype.DateArrayOID, pgtype.TimeOID: pgtype.TimeArrayOID, pgtype.IntervalOID: pgtype.IntervalArrayOID,
	pgtype.TimestampOID: pgtype.TimestampArrayOID, pgtype.TimestamptzOID: pgtype.TimestamptzArrayOID,
	pgtype.UUIDOID: pgtype.UUIDArrayOID, pgtype.JSONOID: pgtype.JSONArrayOID,
}

func (f *field) isArray() bool { return f.shape == list && f.children[0].shape == scalar }

// untyped reports whether the field is a column of NULLs whose writer knew no type.
func (f *field) untyped() bool {
	return f.shape == scalar && f.leaves[0].column.LogicalType().Equals(schema.NullLogicalType{})
}

func (f *field) sqlType() sqltype.Type {
	switch {
	case f.untyped():
		return sqltype.Text
	case f.shape == scalar:
		return f.leaves[0].typ
	case f.isArray():
		return sqltype.Type{OID: arrayTypes[f.leaves[0].typ.OID], Mod: f.leaves[0].typ.Mod}
	}
	return sqltype.JSONB
}

// fieldsOf returns a file's columns. A group with nothing in it is left out.
func fieldsOf(s *schema.Schema, options Options) []*field {
	var b fieldBuilder
	for i, column := range s.Columns() {
		l := &leaf{index: i, column: column}
		l.typ, l.convert = sqlType(column, options)
		b.leaves = append(b.leaves, l)
	}
	return b.children(s.Root(), 0, 0)
}

// fieldBuilder hands out the leaves, which are in the order of a walk of the schema.
type fieldBuilder struct{ leaves []*leaf }

func (b *fieldBuilder) children(group *schema.GroupNode, def, rep int16) (fields []*field) {
	for i := range group.NumFields() {
		if f := b.field(group.Field(i), def, rep); len(f.leaves) > 0 {
			fields = append(fields, f)
		}
	}
	return fields
}

// field describes a node whose parent has the given levels.
func (b *fieldBuilder) field(node schema.Node, def, rep int16) *field {
	switch node.RepetitionType() {
	case pq.Repetitions.Optional:
		def++
	case pq.Repetitions.Repeated:
		return collection(node, list, def, rep, b.value(node, def+1, rep+1))
	}
	return b.value(node, def, rep)
}

func collection(node schema.Node, s shape, def, rep int16, element *field) *field {
	return &field{name: node.Name(), shape: s, defined: def, repeated: rep + 1, children: []*field{element}, leaves: element.leaves}
}

// value describes a node that has the given levels itself.
func (b *fieldBuilder) value(node schema.Node, def, rep int16) *field {
	f := &field{name: node.Name(), defined: def}
	group, ok := node.(*schema.GroupNode)
	if !ok {
		f.leaves, b.leaves = b.leaves[:1:1], b.leaves[1:]
		return f
	}
	if group.NumFields() == 1 && group.Field(0).RepetitionType() == pq.Repetitions.Repeated {
		entry := group.Field(0)
		inner, _ := entry.(*schema.GroupNode)
		switch group.LogicalType().(type) {
		case schema.ListLogicalType:
			// Older writers leave out the group around the element, and the format
			// tells their files by these names.
			if inner != nil && inner.NumFields() == 1 && inner.Name() != "array" && inner.Name() != group.Name()+"_tuple" {
				return collection(node, list, def, rep, b.field(inner.Field(0), def+1, rep+1))
			}
			return collection(node, list, def, rep, b.value(entry, def+1, rep+1))
		case schema.MapLogicalType:
			pair := b.value(entry, def+1, rep+1)
			if len(pair.children) == 2 && pair.children[0].shape == scalar {
				return collection(node, mapping, def, rep, pair)
			}
			return collection(node, list, def, rep, pair)
		}
	}
	f.shape, f.children = record, b.children(group, def, rep)
	for _, child := range f.children {
		f.leaves = append(f.leaves, child.leaves...)
	}
	return f
}
