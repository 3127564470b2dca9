package spill

import (
	"math/bits"

	"starcast/internal/sqltype"
	"starcast/internal/vector"
	"starcast/joinexec/hashkey"
)

// levelBits is how much of the hash each level has to itself.
const levelBits = 8

// Levels is the number of independent ways in which rows can be split.
const Levels = 64 / levelBits

// Splitter deals rows to partitions by the hash of their keys, alike on every
// peer. Each goroutine needs its own.
type Splitter struct {
	hasher *hashkey.Hasher
	level  int
	hashes []uint64
	rows   [][]uint32
}

// NewSplitter returns a splitter into so many partitions. The rows of one
// partition can be split again at any other level below Levels. Level 0 is for
// splitting among peers.
func NewSplitter(keys []sqltype.Type, partitions, level int) *Splitter {
	return &Splitter{hasher: hashkey.NewHasher(keys), level: level, rows: make([][]uint32, partitions)}
}

// Split returns the rows of each partition, valid until the next call.
func (s *Splitter) Split(keys []*vector.Vector) [][]uint32 {
	rows := s.rows
	for p := range rows {
		rows[p] = rows[p][:0]
	}
	s.hashes = s.hasher.Hash(keys, s.hashes)
	for row, hash := range s.hashes {
		p, _ := bits.Mul64(bits.RotateLeft64(hash, s.level*levelBits), uint64(len(rows)))
		rows[p] = append(rows[p], uint32(row))
	}
	return rows
}
