package memory

import "syscall"

// adviseHuge is only advice: a kernel that refuses it uses small pages.
func adviseHuge(b []byte) { _ = syscall.Madvise(b, syscall.MADV_HUGEPAGE) }
