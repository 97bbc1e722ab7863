package foreign

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"

	"github.com/filterstore/filterstore/internal/codec/adopted"
)

const (
	guavaHeaderSize         = 6
	bitsAndBloomsHeaderSize = 24
	dcsoHeaderSize          = 48
	maxHeaderSize           = dcsoHeaderSize
)

var errUnknownFormat = corrupt("not the binary form of a Guava, bits-and-blooms or DCSO filter")

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// header is all that a lookup needs to know. In every format it is followed by
// the bits, as 64-bit words.
type header struct {
	Info
	array  adopted.Array
	size   int    // of the header, in bytes
	stored uint64 // bits in the file; a position past them reads as zero
	swap   uint64 // xored into a byte's index: 7 where words are big-endian
}

// parseHeader reads the first maxHeaderSize bytes of a file, or all of a
// shorter one. No format has a magic number, but their first two bytes differ.
func parseHeader(b []byte) (header, error) {
	var h header
	var probes uint64
	be, le := binary.BigEndian, binary.LittleEndian
	switch {
	case len(b) < 2 || b[0] > 1:
		return h, errUnknownFormat
	case b[1] != 0:
		h.Format, h.size = Guava, guavaHeaderSize
	case b[0] == 0:
		h.Format, h.size = BitsAndBlooms, bitsAndBloomsHeaderSize
	default:
		h.Format, h.size = DCSO, dcsoHeaderSize
	}
	if len(b) < h.size {
		return h, corrupt("a %s header has %d bytes, found %d", h.Format, h.size, len(b))
	}

	switch h.Format {
	case Guava:
		words := be.Uint32(b[2:])
		if words > math.MaxInt32 {
			return h, corrupt("guava header with a negative length")
		}
		h.array.Scheme, h.swap, probes = adopted.Guava64, 7, uint64(b[1])
		if b[0] == 0 {
			h.array.Scheme = adopted.Guava32
		}
		h.Bits = 64 * uint64(words)
		h.stored = h.Bits
	case BitsAndBlooms:
		h.array.Scheme, h.swap = adopted.BitsAndBlooms, 7
		h.Bits, probes, h.stored = be.Uint64(b), be.Uint64(b[8:]), be.Uint64(b[16:])
		// bitset.LittleEndian() reverses the length and the words, and nothing else.
		if h.stored != h.Bits && bits.ReverseBytes64(h.stored) == h.Bits {
			h.stored, h.swap = h.Bits, 0
		}
	case DCSO:
		h.array.Scheme, probes, h.Bits = adopted.DCSO, le.Uint64(b[24:]), le.Uint64(b[32:])
		h.stored = h.Bits
	}
	if h.Bits == 0 {
		return h, corrupt("%s header with no bits", h.Format)
	}
	if probes == 0 || probes > adopted.MaxProbes {
		return h, corrupt("%s header with %d probes a key, want 1 to %d", h.Format, probes, adopted.MaxProbes)
	}
	h.Probes = int(probes)
	h.array.Bits, h.array.Probes = h.Bits, h.Probes
	return h, nil
}

// end is the offset just past the last word.
func (h *header) end() int64 {
	words := h.stored/64 + min(h.stored%64, 1)
	return int64(h.size) + 8*int64(words)
}

// checkSize compares the header with the file's length. Only DCSO has a use
// for further bytes. Elsewhere they mean a second filter or a damaged length,
// and either would turn into false negatives.
func (h *header) checkSize(size int64) error {
	if size < h.end() || size > h.end() && h.Format != DCSO {
		return corrupt("its %s header describes %d bytes, found %d", h.Format, h.end(), size)
	}
	return nil
}
