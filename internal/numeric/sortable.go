package numeric

import "encoding/binary"

// AppendSortable appends bytes that sort, and are equal, as the numerics do.
func AppendSortable(dst, b []byte) []byte {
	p := packed(b)
	if class := p.class(); class != Finite {
		return append(dst, byte(2+2*int(class)))
	}
	sign := p.signum()
	dst = append(dst, byte(2+sign))
	if sign == 0 {
		return dst
	}
	dst = binary.BigEndian.AppendUint16(dst, uint16(1<<15+sign*p.weight()-max(-sign, 0)))
	if sign > 0 {
		return append(dst, b[headerSize:]...)
	}
	for i := range p.count() {
		dst = binary.BigEndian.AppendUint16(dst, base-1-p.digit(i))
	}
	// A negative number is above those that continue its digits.
	return append(dst, 0xFF)
}
