package order

import (
	"context"
	"math/bits"
	"slices"

	"golang.org/x/sync/errgroup"

	"starcast/internal/memory"
	"starcast/internal/vector"
)

const (
	// insertionRows is the most rows that are not worth a counting pass.
	insertionRows = 24
	// parallelRows is the least work that is worth another goroutine.
	parallelRows = 1 << 14
	maxDigitBits = 8
)

// entry is a row and the word by which it is being sorted.
type entry struct {
	word uint64
	row  uint32
}

// position says how far some rows are known to be equal.
type position struct {
	stage, depth int
}

// radixSort is a stable sort, most significant digit first. It reads a row's
// later stages only to break ties.
type radixSort struct {
	ctx     context.Context
	stages  []stage
	helpers errgroup.Group
}

// sortRows returns the numbers of some flat rows in the order of keys. Equal
// rows keep their order.
func sortRows(ctx context.Context, rows *vector.Batch, keys []key, workers int) ([]uint32, error) {
	order := make([]uint32, rows.Rows)
	if rows.Rows < 2 {
		return order, nil
	}
	stages, err := normalize(ctx, rows, keys)
	if err != nil {
		return nil, err
	}
	both := memory.Large[entry](2 * rows.Rows)
	entries, spare := both[:rows.Rows], both[rows.Rows:]
	for i := range entries {
		entries[i].row = uint32(i)
	}
	s := &radixSort{ctx: ctx, stages: stages}
	s.helpers.SetLimit(max(workers-1, 0))
	s.sortFrom(entries, spare, position{})
	_ = s.helpers.Wait() // they return no errors
	for i := range entries {
		order[i] = entries[i].row
	}
	return order, ctx.Err()
}

// sortFrom sorts entries that are equal before at. spare is as long as they.
func (s *radixSort) sortFrom(entries, spare []entry, at position) {
	for at.stage < len(s.stages) {
		if stage := &s.stages[at.stage]; stage.text == nil {
			for i := range entries {
				entries[i].word = stage.words[entries[i].row]
			}
		} else {
			for i := range entries {
				entries[i].word = stage.chunk(entries[i].row, at.depth)
			}
		}
		if differing(entries) != 0 {
			s.sortWords(entries, spare, at)
			return
		}
		at = s.after(at, entries[0].word)
	}
}

// after returns where to look next for rows that share a word.
func (s *radixSort) after(at position, word uint64) position {
	if s.stages[at.stage].continues(word) {
		return position{at.stage, at.depth + chunkBytes}
	}
	return position{stage: at.stage + 1}
}

// differing returns the bits in which the entries' words are not all alike.
func differing(entries []entry) (mask uint64) {
	first := entries[0].word
	for i := range entries {
		mask |= entries[i].word ^ first
	}
	return mask
}

// sortWords sorts entries whose words are loaded for at.
func (s *radixSort) sortWords(entries, spare []entry, at position) {
	if len(entries) <= insertionRows {
		insertionSort(entries)
		s.breakTies(entries, spare, at)
		return
	}
	if len(entries) >= parallelRows && s.ctx.Err() != nil {
		return
	}
	mask := differing(entries)
	if mask == 0 {
		s.sortFrom(entries, spare, s.after(at, entries[0].word))
		return
	}
	digitBits := min(maxDigitBits, bits.Len(uint(len(entries)))-1)
	var buffer [1 << maxDigitBits]uint32
	distribute(entries, spare, &buffer, max(bits.Len64(mask)-digitBits, 0), digitBits)
	ends := buffer[:1<<digitBits]

	// Buckets go to other goroutines in groups that are large enough.
	first, start := 0, uint32(0)
	for digit, end := range ends {
		if end-start >= parallelRows && int(end) < len(entries) {
			s.share(entries, spare, start, slices.Clone(ends[first:digit+1]), at)
			first, start = digit+1, end
		}
	}
	s.sortBuckets(entries, spare, start, ends[first:], at)
}

// share is sortBuckets, on another goroutine if one is free.
func (s *radixSort) share(entries, spare []entry, start uint32, ends []uint32, at position) {
	work := func() error {
		s.sortBuckets(entries, spare, start, ends, at)
		return nil
	}
	if !s.helpers.TryGo(work) {
		s.sortBuckets(entries, spare, start, ends, at)
	}
}

func (s *radixSort) sortBuckets(entries, spare []entry, start uint32, ends []uint32, at position) {
	for _, end := range ends {
		if end-start > 1 {
			s.sortWords(entries[start:end], spare[start:end], at)
		}
		start = end
	}
}

// distribute sorts entries by one digit, and sets where each digit's rows end.
func distribute(entries, spare []entry, ends *[1 << maxDigitBits]uint32, shift, digitBits int) {
	shift &= 63
	mask := uint8(1<<digitBits - 1)
	for i := range entries {
		ends[uint8(entries[i].word>>shift)&mask]++
	}
	var total uint32
	for digit, count := range ends[:1<<digitBits] {
		ends[digit], total = total, total+count
	}
	for _, e := range entries {
		digit := uint8(e.word>>shift) & mask
		spare[ends[digit]] = e
		ends[digit]++
	}
	copy(entries, spare)
}

func insertionSort(entries []entry) {
	for i := 1; i < len(entries); i++ {
		e, j := entries[i], i
		for ; j > 0 && entries[j-1].word > e.word; j-- {
			entries[j] = entries[j-1]
		}
		entries[j] = e
	}
}

// breakTies sorts each run of equal words by what follows at.
func (s *radixSort) breakTies(entries, spare []entry, at position) {
	if at.stage == len(s.stages)-1 && s.stages[at.stage].text == nil {
		return
	}
	for start := 0; start < len(entries); {
		word, end := entries[start].word, start+1
		for end < len(entries) && entries[end].word == word {
			end++
		}
		if end-start > 1 {
			s.sortFrom(entries[start:end], spare[start:end], s.after(at, word))
		}
		start = end
	}
}
