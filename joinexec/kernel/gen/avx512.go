package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// avx512 needs the F, BW, DQ, VL and VBMI extensions.
type avx512 struct{}

// lessOrEqual is a predicate of VPCMPU.
const lessOrEqual = U8(2)

func (avx512) name() string        { return "AVX512" }
func (avx512) lanes() int          { return 16 }
func (avx512) vec() reg.VecVirtual { return ZMM() }
func (avx512) and(a, b, dst Op)    { VPANDD(a, b, dst) }

func (x avx512) splitter(layout, _ reg.Register) func(reg.Register) reg.VecVirtual {
	order := load(x, Mem{Base: layout, Disp: layoutBytes512})
	return func(data reg.Register) reg.VecVirtual {
		v := ZMM()
		VPERMB(Mem{Base: data}, order, v)
		return v
	}
}

func (avx512) gather(base reg.Register, index reg.VecVirtual, scale uint8) reg.VecVirtual {
	v, all := ZMM(), K()
	KXNORW(reg.K0, reg.K0, all)
	VPXORD(index, index, v) // cuts the dependence on the register's last value
	VPGATHERDD(Mem{Base: base, Index: index, Scale: scale}, all, v)
	return v
}

func (avx512) within(v, span, flags reg.VecVirtual) reg.GPVirtual {
	k, bits := K(), GP64()
	VPCMPUD(lessOrEqual, span, v, k)
	if flags != nil {
		set := K()
		VPSLLD(U8(31), flags, flags)
		VPMOVD2M(flags, set)
		KANDW(set, k, k)
	}
	KMOVQ(k, bits)
	return bits
}

func (avx512) within64(span reg.VecVirtual) func(reg.VecVirtual) reg.GPVirtual {
	return func(v reg.VecVirtual) reg.GPVirtual {
		k, bits := K(), GP64()
		VPCMPUQ(lessOrEqual, span, v, k)
		KMOVQ(k, bits)
		return bits
	}
}

func (avx512) clamp64(limit reg.VecVirtual) func(reg.VecVirtual) {
	return func(v reg.VecVirtual) { VPMINUQ(limit, v, v) }
}

func (avx512) halver() func(reg.VecVirtual, Mem) {
	return func(v reg.VecVirtual, dst Mem) { VPMOVQD(v, dst) }
}

// The form of VPCOMPRESSD that writes to memory is very slow on some processors.
func (avx512) compressor() func(reg.VecVirtual, reg.GPVirtual) reg.VecVirtual {
	return func(v reg.VecVirtual, bits reg.GPVirtual) reg.VecVirtual {
		k, picked := K(), ZMM()
		KMOVQ(bits, k)
		VMOVUPS(v, picked) // cuts a false dependence on the register's last value
		VPCOMPRESSD(v, k, picked)
		return picked
	}
}
