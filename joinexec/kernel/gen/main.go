// Command gen writes the assembly of package kernel. Each loop is described
// once, over the few operations in which the instruction sets differ. It is a
// module of its own so that the product does not depend on avo.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Offsets of the fields of kernel's layout.
const (
	layoutBytes512  = 0
	layoutShifts    = 64
	layoutBytes256  = 128
	layoutBits      = 160
	layoutValueMask = 168
)

// hashFactors is kernel's hashHigh and hashLow in one word.
const hashFactors = 0x85EBCA77_9E3779B1

// prefetchDistance is how many bytes ahead a scan asks for its data. The
// processor's own prefetcher stops at the end of each page.
const prefetchDistance = 2048

// isa is an instruction set.
type isa interface {
	name() string
	// lanes is the number of 32-bit values in a register.
	lanes() int
	vec() reg.VecVirtual
	and(a, b, dst Op)
	// splitter returns code that spreads the packed bytes at data over the lanes.
	splitter(layout, bits reg.Register) func(data reg.Register) reg.VecVirtual
	// gather loads 32 bits from base + scale*index for each lane.
	gather(base reg.Register, index reg.VecVirtual, scale uint8) reg.VecVirtual
	// within returns a bit for each 32-bit lane of v that is at most span, and
	// for which the low bit of flags, unless that is nil, is set.
	within(v, span, flags reg.VecVirtual) reg.GPVirtual
	// within64 returns code that gives a bit for each 64-bit lane at most span.
	within64(span reg.VecVirtual) func(v reg.VecVirtual) reg.GPVirtual
	// clamp64 returns code that lowers each unsigned 64-bit lane to limit.
	clamp64(limit reg.VecVirtual) func(v reg.VecVirtual)
	// halver returns code that stores the low half of each 64-bit lane.
	halver() func(v reg.VecVirtual, dst Mem)
	// compressor returns code that moves the lanes picked by bits to the front.
	compressor() func(v reg.VecVirtual, bits reg.GPVirtual) reg.VecVirtual
}

func main() {
	Package("starcast/joinexec/kernel/gen/signature")
	counting := GLOBL("counting", RODATA|NOPTR)
	for i := range 16 {
		DATA(4*i, U32(i))
	}
	for _, x := range []isa{avx512{}, newAVX2()} {
		keepRange(x)
		keepMembers(x)
		keepRange64(x)
		unpack(x)
		gather(x)
		widen(x)
		narrow(x)
		hash(x)
		positions(x, counting)
		compress(x)
	}
	Generate()
}

func begin(x isa, name, signature string) {
	TEXT(name+x.name(), NOSPLIT, "func"+signature)
	Pragma("noescape")
}

func end() {
	VZEROUPPER()
	RET()
}

func scalar(name string) reg.Register { return Load(Param(name), GP64()) }
func base(name string) reg.Register   { return Load(Param(name).Base(), GP64()) }
func length(name string) reg.Register { return Load(Param(name).Len(), GP64()) }

// splat fills a register with copies of a 32-bit or 64-bit register.
func splat(x isa, r reg.Register) reg.VecVirtual {
	low, v := XMM(), x.vec()
	if r.Size() == 4 {
		VMOVD(r, low)
		VPBROADCASTD(low, v)
	} else {
		VMOVQ(r, low)
		VPBROADCASTQ(low, v)
	}
	return v
}

func splat32(x isa, name string) reg.VecVirtual { return splat(x, Load(Param(name), GP32())) }

func constant32(x isa, n uint32) reg.VecVirtual {
	r := GP32()
	MOVL(U32(n), r)
	return splat(x, r)
}

func constant64(x isa, n uint64) reg.VecVirtual {
	r := GP64()
	MOVQ(U64(n), r)
	return splat(x, r)
}

func load(x isa, from Mem) reg.VecVirtual {
	v := x.vec()
	VMOVUPS(from, v)
	return v
}

// next returns the address in pointer, and after use runs, moves it on by size.
func next(pointer reg.Register, size int, use func(Mem)) {
	use(Mem{Base: pointer})
	ADDQ(U32(size), pointer)
}

// repeat runs body until count, which falls by step each time, is used up.
func repeat(count reg.Register, step int, body func()) {
	TESTQ(count, count)
	JLE(LabelRef("done"))
	Label("loop")
	body()
	SUBQ(U32(step), count)
	JG(LabelRef("loop"))
	Label("done")
}
