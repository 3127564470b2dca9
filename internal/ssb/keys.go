package ssb

import (
	"encoding/binary"
	"encoding/hex"

	"starcast/internal/dataset"
)

// KeyStyle is the form of the order, customer, supplier and part keys. It
// changes no other column, so the queries have the same answers in every style.
type KeyStyle string

// The key styles.
const (
	Dense  KeyStyle = "dense"  // integers from 1, as in the paper
	Random KeyStyle = "random" // bigints from the whole range
	UUID   KeyStyle = "uuid"   // version 4
	Text   KeyStyle = "text"   // 16 hexadecimal digits
)

// KeyStyles lists the key styles.
var KeyStyles = []KeyStyle{Dense, Random, UUID, Text}

func (s KeyStyle) column(name string) dataset.Column {
	switch s {
	case Random:
		return dataset.Bigint(name)
	case UUID:
		return dataset.UUID(name)
	case Text:
		return dataset.Varchar(name, 16)
	}
	return dataset.Integer(name)
}

// write writes the n-th key of the table that has the given stream.
func (s KeyStyle) write(w *dataset.Writer, stream uint64, n int64) {
	scattered := dataset.Mix(stream<<56 | uint64(n))
	var raw, digits [16]byte
	switch s {
	case Random:
		w.Int(int64(scattered))
	case UUID:
		binary.BigEndian.PutUint64(raw[:], scattered)
		binary.BigEndian.PutUint64(raw[8:], dataset.Mix(scattered))
		// The version displaces bits that keep keys distinct, so they move.
		raw[15], raw[6], raw[8] = raw[6], raw[6]&0x0f|0x40, raw[8]&0x3f|0x80
		w.AddBytes(raw[:]...).End()
	case Text:
		hex.Encode(digits[:], binary.BigEndian.AppendUint64(raw[:0], scattered))
		w.AddBytes(digits[:]...).End()
	default:
		w.Int(n)
	}
}
