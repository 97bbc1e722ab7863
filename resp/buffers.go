package resp

import (
	"math/bits"
	"sync"
)

// maxSpareBuffer is the size of the largest buffer that is used again.
const maxSpareBuffer = 1 << 20

// spareBuffers holds large buffers that no connection is using, by the logarithm of their size.
// Without it, a stream of large requests or replies keeps the garbage collector running all the time.
var spareBuffers [bits.UintSize]sync.Pool

// sparesOf returns the pool of buffers with a capacity, or nil if those are not kept.
func sparesOf(size int) *sync.Pool {
	if size < ownInput || size > maxSpareBuffer || bits.OnesCount(uint(size)) != 1 {
		return nil
	}
	return &spareBuffers[bits.TrailingZeros(uint(size))]
}

// newBuffer returns an empty buffer of exactly a capacity.
func newBuffer(size int) []byte {
	if spares := sparesOf(size); spares != nil {
		if buffer, ok := spares.Get().(*[]byte); ok {
			return (*buffer)[:0]
		}
	}
	return make([]byte, 0, size)
}

// recycle offers a buffer to newBuffer. The caller must not use any part of it again.
func recycle(buffer []byte) {
	if spares := sparesOf(cap(buffer)); spares != nil {
		spares.Put(&buffer)
	}
}

// moved returns a new buffer of a capacity that holds some bytes, and recycles the old buffer.
func moved(old, kept []byte, size int) []byte {
	defer recycle(old)
	return append(newBuffer(size), kept...)
}
