package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// reader returns code that unpacks the next register of the parameter data.
func reader(x isa) func() reg.VecVirtual {
	data, layout, bits, stride := base("data"), scalar("l"), GP64(), GP64()
	MOVQ(Mem{Base: layout, Disp: layoutBits}, bits)
	IMUL3Q(U32(x.lanes()/8), bits, stride)
	split := x.splitter(layout, bits)
	shifts, valueMask := load(x, Mem{Base: layout, Disp: layoutShifts}), x.vec()
	VPBROADCASTD(Mem{Base: layout, Disp: layoutValueMask}, valueMask)
	return func() reg.VecVirtual {
		PREFETCHT0(Mem{Base: data, Disp: prefetchDistance})
		v := split(data)
		ADDQ(stride, data)
		VPSRLVD(shifts, v, v)
		x.and(valueMask, v, v)
		return v
	}
}

// keep clears the bits of the parameter mask that test, which covers so many
// rows each time, does not return.
func keep(count reg.Register, rows int, test func() reg.GPVirtual) {
	mask := base("mask")
	repeat(count, 64, func() {
		word := test()
		for at := rows; at < 64; at += rows {
			bits := test()
			SHLQ(U8(at), bits)
			ORQ(bits, word)
		}
		next(mask, 8, func(m Mem) { ANDQ(word, m) })
	})
	end()
}

func keepRange(x isa) {
	begin(x, "keepRange", "(data []byte, l *layout, n int, low, span uint32, mask []uint64)")
	read, low, span := reader(x), splat32(x, "low"), splat32(x, "span")
	keep(scalar("n"), x.lanes(), func() reg.GPVirtual {
		v := read()
		VPSUBD(low, v, v)
		return x.within(v, span, nil)
	})
}

func keepMembers(x isa) {
	begin(x, "keepMembers", "(data []byte, l *layout, n int, low, span, skip uint32, bitmap, mask []uint64)")
	read, low, span, skip := reader(x), splat32(x, "low"), splat32(x, "span"), splat32(x, "skip")
	bitmap, lowBits := base("bitmap"), constant32(x, 31)
	keep(scalar("n"), x.lanes(), func() reg.GPVirtual {
		v, at, index := read(), x.vec(), x.vec()
		VPSUBD(low, v, v)
		VPMINUD(span, v, at)
		VPADDD(skip, at, at)
		VPSRLD(U8(5), at, index)
		words := x.gather(bitmap, index, 4)
		x.and(lowBits, at, at)
		VPSRLVD(at, words, words)
		return x.within(v, span, words)
	})
}

func keepRange64(x isa) {
	begin(x, "keepRange64", "(values []int64, low int64, span uint64, mask []uint64)")
	values, low, within := base("values"), splat(x, scalar("low")), x.within64(splat(x, scalar("span")))
	keep(length("values"), x.lanes()/2, func() reg.GPVirtual {
		v := take(x, values)
		VPSUBQ(low, v, v)
		return within(v)
	})
}

// take loads a register from pointer and moves that on.
func take(x isa, pointer reg.Register) (v reg.VecVirtual) {
	next(pointer, 4*x.lanes(), func(m Mem) { v = load(x, m) })
	return v
}

// fill stores what produce returns, so many rows each time, all over dst.
func fill(x isa, rows int, produce func() reg.VecVirtual) {
	dst := base("dst")
	repeat(length("dst"), rows, func() {
		v := produce()
		next(dst, 4*x.lanes(), func(m Mem) { VMOVUPS(v, m) })
	})
	end()
}

func unpack(x isa) {
	begin(x, "unpack", "(dst []uint32, data []byte, l *layout)")
	fill(x, x.lanes(), reader(x))
}

func gather(x isa) {
	begin(x, "gather", "(dst []uint32, data []byte, l *layout, rows []uint32)")
	data, layout, rows := base("data"), scalar("l"), base("rows")
	bits, valueMask, lowBits := x.vec(), x.vec(), constant32(x, 7)
	VPBROADCASTD(Mem{Base: layout, Disp: layoutBits}, bits)
	VPBROADCASTD(Mem{Base: layout, Disp: layoutValueMask}, valueMask)
	fill(x, x.lanes(), func() reg.VecVirtual {
		offset, index := take(x, rows), x.vec()
		VPMULLD(bits, offset, offset)
		VPSRLD(U8(3), offset, index)
		v := x.gather(data, index, 1)
		x.and(lowBits, offset, offset)
		VPSRLVD(offset, v, v)
		x.and(valueMask, v, v)
		return v
	})
}

func widen(x isa) {
	begin(x, "widen", "(dst []int64, src []uint32, base int64)")
	src, add := base("src"), splat(x, scalar("base"))
	fill(x, x.lanes()/2, func() reg.VecVirtual {
		v := x.vec()
		next(src, 2*x.lanes(), func(m Mem) { VPMOVZXDQ(m, v) })
		VPADDQ(add, v, v)
		return v
	})
}

// halve stores in dst the low half of what change makes of each value of src.
func halve(x isa, change func(v reg.VecVirtual)) {
	dst, src, store := base("dst"), base("src"), x.halver()
	repeat(length("dst"), x.lanes()/2, func() {
		PREFETCHT0(Mem{Base: src, Disp: prefetchDistance})
		v := take(x, src)
		change(v)
		next(dst, 2*x.lanes(), func(m Mem) { store(v, m) })
	})
	end()
}

func narrow(x isa) {
	begin(x, "narrow", "(dst []uint32, src []int64, low int64, limit uint64)")
	low, clamp := splat(x, scalar("low")), x.clamp64(splat(x, scalar("limit")))
	halve(x, func(v reg.VecVirtual) {
		VPSUBQ(low, v, v)
		clamp(v)
	})
}

func hash(x isa) {
	begin(x, "hash", "(dst []uint32, src []int64, shift uint64)")
	factors, shift := constant64(x, hashFactors), splat(x, scalar("shift"))
	halve(x, func(v reg.VecVirtual) {
		high := x.vec()
		VPMULLD(factors, v, v)
		VPSRLQ(U8(32), v, high)
		VPADDD(high, v, v)
		VPSRLVD(shift, v, v)
	})
}

// pick appends to dst the lanes of produce's registers whose bits in mask are
// set, and returns their number. It stores whole registers, so dst has room for
// every row.
func pick(x isa, produce func() reg.VecVirtual) {
	dst, mask, n, compress := base("dst"), base("mask"), GP64(), x.compressor()
	XORQ(n, n)
	repeat(length("mask"), 1, func() {
		for at := 0; at < 8; at += x.lanes() / 8 {
			bits := GP64()
			if x.lanes() == 8 {
				MOVBQZX(Mem{Base: mask, Disp: at}, bits)
			} else {
				MOVWQZX(Mem{Base: mask, Disp: at}, bits)
			}
			VMOVUPS(compress(produce(), bits), Mem{Base: dst, Index: n, Scale: 4})
			POPCNTQ(bits, bits)
			ADDQ(bits, n)
		}
		ADDQ(U8(8), mask)
	})
	Store(n, ReturnIndex(0))
	end()
}

func positions(x isa, counting Mem) {
	begin(x, "positions", "(dst []uint32, first uint32, mask []uint64) int")
	rows, step := splat32(x, "first"), constant32(x, uint32(x.lanes()))
	VPADDD(counting, rows, rows)
	VPSUBD(step, rows, rows)
	pick(x, func() reg.VecVirtual {
		VPADDD(step, rows, rows)
		return rows
	})
}

func compress(x isa) {
	begin(x, "compress", "(dst, src []uint32, mask []uint64) int")
	src := base("src")
	pick(x, func() reg.VecVirtual { return take(x, src) })
}
