package broadcaster

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Announcement is all that a peer needs to get a table. It travels as JSON.
type Announcement struct {
	Name string
	// Version is a checksum of the blocks, or for a table that stays on one
	// peer, that peer's name and a serial number.
	Version     string
	Rows, Bytes int64
	Route       Route
	Blocks      []BlockInfo `json:",omitempty"`
	// Inline is the only block of a table so small that to ask for it would
	// cost more than to carry it.
	Inline []byte `json:",omitempty"`
	// Pushed says that gossip is bringing the only block to the peers on the route.
	Pushed bool `json:",omitempty"`
}

// maxInline is the size of the largest block that an announcement carries.
const maxInline = 16 << 10

// Hash is the SHA-256 of a block, in hexadecimal. Users choose the contents of
// tables, so a hash that they could make collide would let one change another's
// answers.
type Hash string

func hashOf(data []byte) Hash {
	sum := sha256.Sum256(data)
	return Hash(hex.EncodeToString(sum[:]))
}

// BlockInfo names a block.
type BlockInfo struct {
	Hash Hash
	Size int64 // as it is sent
	Raw  int64 // of its Arrow message; equal to Size if it is not compressed
}

func versionOf(blocks []BlockInfo) string {
	var hashes []byte
	for _, info := range blocks {
		hashes = append(hashes, info.Hash...)
	}
	return string(hashOf(hashes)[:32])
}

// Route lists the peers that a table goes to, after the one that published it.
// They form a tree, in which each gets blocks from its parent, so that none
// sends more than two copies however many there are.
type Route []string

func newRoute(origin string, peers []string) Route {
	others := slices.Compact(slices.Sorted(slices.Values(peers)))
	return append(Route{origin}, slices.DeleteFunc(others, func(peer string) bool { return peer == origin })...)
}

// parent returns the peer from which the given one gets blocks. Two peers both
// get them from the origin, which saves a hop. Of more, only the first does,
// because the origin is also busy reading and encoding the rows.
func (r Route) parent(peer string) string {
	if i := slices.Index(r, peer); i > 0 && len(r) > 3 {
		return r[i/2]
	}
	return r[0]
}

func (r Route) children(peer string) []string {
	return slices.DeleteFunc(slices.Clone(r[1:]), func(child string) bool { return r.parent(child) != peer })
}

func (r Route) key() string { return strings.Join(r, "\x00") }
