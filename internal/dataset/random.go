package dataset

// Random is the SplitMix64 generator. It costs nothing to seed, so each unit
// of a table has its own, and its sequence never changes with Go's version.
type Random uint64

// NewRandom returns the generator of one unit in one stream, such as a table.
func NewRandom(stream uint64, unit int64) Random { return Random(Mix(Mix(stream) + uint64(unit))) }

// Mix scatters the bits of x. No two inputs give the same output.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Between returns a number from low to high, both included. They must be less
// than 2^32 apart.
func (r *Random) Between(low, high int64) int64 {
	*r += 0x9e3779b97f4a7c15
	return low + int64((Mix(uint64(*r))>>32)*uint64(high-low+1)>>32)
}

// Pick returns one of the words.
func (r *Random) Pick(words []string) string { return words[r.Between(0, int64(len(words))-1)] }
