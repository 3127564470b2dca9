package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// avx2 has no unsigned comparison and no instruction that compresses.
type avx2 struct {
	// setBits lists, in eight bytes for each byte, the positions of its set bits.
	setBits Mem
}

func newAVX2() avx2 {
	x := avx2{setBits: GLOBL("setBits", RODATA|NOPTR)}
	for b := range 256 {
		var list uint64
		for i := 7; i >= 0; i-- {
			if b>>i&1 != 0 {
				list = list<<8 | uint64(i)
			}
		}
		DATA(8*b, U64(list))
	}
	return x
}

func (avx2) name() string        { return "AVX2" }
func (avx2) lanes() int          { return 8 }
func (avx2) vec() reg.VecVirtual { return YMM() }
func (avx2) and(a, b, dst Op)    { VPAND(a, b, dst) }

// VPSHUFB stays within each half of a register, so the halves load separately.
func (x avx2) splitter(layout, bits reg.Register) func(reg.Register) reg.VecVirtual {
	order, half := load(x, Mem{Base: layout, Disp: layoutBytes256}), GP64()
	MOVQ(bits, half)
	SHRQ(U8(1), half)
	return func(data reg.Register) reg.VecVirtual {
		v := YMM()
		VBROADCASTI128(Mem{Base: data}, v)
		VINSERTI128(U8(1), Mem{Base: data, Index: half, Scale: 1}, v, v)
		VPSHUFB(order, v, v)
		return v
	}
}

func (avx2) gather(base reg.Register, index reg.VecVirtual, scale uint8) reg.VecVirtual {
	v, all := YMM(), YMM()
	VPCMPEQD(index, index, all)
	VPXOR(index, index, v) // cuts the dependence on the register's last value
	VPGATHERDD(all, Mem{Base: base, Index: index, Scale: scale}, v)
	return v
}

func (avx2) within(v, span, flags reg.VecVirtual) reg.GPVirtual {
	in, bits := YMM(), GP64()
	VPMINUD(span, v, in)
	VPCMPEQD(v, in, in)
	if flags != nil {
		VPSLLD(U8(31), flags, flags)
		VPAND(flags, in, in)
	}
	VMOVMSKPS(in, bits.As32())
	return bits
}

// above returns code that marks the 64-bit lanes above limit, as unsigned.
func (x avx2) above(limit reg.VecVirtual) func(reg.VecVirtual) reg.VecVirtual {
	sign, flipped := constant64(x, 1<<63), YMM()
	VPXOR(sign, limit, flipped)
	return func(v reg.VecVirtual) reg.VecVirtual {
		out := YMM()
		VPXOR(sign, v, out)
		VPCMPGTQ(flipped, out, out)
		return out
	}
}

func (x avx2) within64(span reg.VecVirtual) func(reg.VecVirtual) reg.GPVirtual {
	above := x.above(span)
	return func(v reg.VecVirtual) reg.GPVirtual {
		bits := GP64()
		VMOVMSKPD(above(v), bits.As32())
		XORQ(U8(15), bits)
		return bits
	}
}

func (x avx2) clamp64(limit reg.VecVirtual) func(reg.VecVirtual) {
	above := x.above(limit)
	return func(v reg.VecVirtual) { VBLENDVPD(above(v), limit, v, v) }
}

func (avx2) halver() func(reg.VecVirtual, Mem) {
	return func(v reg.VecVirtual, dst Mem) {
		VPSHUFD(U8(0b10_00), v, v)
		VPERMQ(U8(0b10_00), v, v)
		VMOVUPS(v.AsX(), dst)
	}
}

func (x avx2) compressor() func(reg.VecVirtual, reg.GPVirtual) reg.VecVirtual {
	table := GP64()
	LEAQ(x.setBits, table)
	return func(v reg.VecVirtual, bits reg.GPVirtual) reg.VecVirtual {
		picked := YMM()
		VPMOVZXBD(Mem{Base: table, Index: bits, Scale: 8}, picked)
		VPERMD(v, picked, picked)
		return picked
	}
}
