package kernel

import "golang.org/x/sys/cpu"

// supported lists the implementations that this processor runs, fastest first.
func supported() (all []*loops) {
	if x := &cpu.X86; x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL && x.HasAVX512VBMI {
		all = append(all, &loops{
			"AVX-512", keepRangeAVX512, keepMembersAVX512, keepRange64AVX512, unpackAVX512, gatherAVX512,
			widenAVX512, narrowAVX512, hashAVX512, positionsAVX512, compressAVX512,
		})
	}
	if cpu.X86.HasAVX2 {
		all = append(all, &loops{
			"AVX2", keepRangeAVX2, keepMembersAVX2, keepRange64AVX2, unpackAVX2, gatherAVX2,
			widenAVX2, narrowAVX2, hashAVX2, positionsAVX2, compressAVX2,
		})
	}
	return append(all, plain)
}
