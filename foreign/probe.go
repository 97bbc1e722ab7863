package foreign

import (
	"encoding/binary"
	"hash/fnv"
	"math"
	"strconv"

	"github.com/twmb/murmur3"
)

// scheme is a library's way from a key to bit positions.
type scheme uint8

const (
	guava32 scheme = iota // MURMUR128_MITZ_32
	guava64               // MURMUR128_MITZ_64
	bitsAndBlooms
	dcso
)

const (
	dcsoModulus    = 1<<64 - 59
	dcsoMultiplier = 1<<64 - 1469
)

// hashes is the state from which a key's positions follow.
type hashes [4]uint64

// hash fills h from key. It reports false if the funnel cannot read the key.
func (s scheme) hash(h *hashes, key []byte, funnel Funnel) bool {
	switch s {
	case guava32, guava64:
		if funnel == FunnelLong {
			n, err := strconv.ParseInt(string(key), 10, 64)
			if err != nil {
				return false
			}
			key = binary.LittleEndian.AppendUint64(make([]byte, 0, 8), uint64(n))
		}
		h[0], h[1] = murmur3.Sum128(key)
	case bitsAndBlooms:
		h[0], h[1] = murmur3.Sum128(key)
		h[2], h[3] = murmur3.Sum128(append(append(make([]byte, 0, 256), key...), 1))
	case dcso:
		sum := fnv.New64()
		sum.Write(key)
		h[0] = sum.Sum64() % dcsoModulus
	}
	return true
}

// next returns probe i before its reduction to the filter's size. Calls must
// count up from zero, because DCSO's state advances with each.
func (s scheme) next(h *hashes, i uint64) uint64 {
	switch s {
	case guava32:
		v := int32(h[0] + (i+1)*(h[0]>>32))
		return uint64(v ^ v>>31)
	case guava64:
		return (h[0] + i*h[1]) & math.MaxInt64
	case bitsAndBlooms:
		return h[i&1] + i*h[2+(i+1)>>1&1]
	}
	h[0] = h[0] * dcsoMultiplier % dcsoModulus
	return h[0]
}

// bit returns the bit at pos, as 0 or 1.
func (h *header) bit(words []byte, pos uint64) int {
	if pos >= h.stored {
		return 0
	}
	return int(words[pos/8^h.swap] >> (pos % 8) & 1)
}

// probe reports whether all of a key's bits are set.
func (h *header) probe(words []byte, key *hashes) bool {
	for i := range uint64(h.Probes) {
		if h.bit(words, h.scheme.next(key, i)%h.Bits) == 0 {
			return false
		}
	}
	return true
}

const groupSize = 128

// probeGroup answers for the first len(dst) keys of group. It takes one bit of
// every undecided key in turn and never branches on a bit, so that the cache
// misses overlap.
func (h *header) probeGroup(dst []bool, words []byte, group *[groupSize]hashes) {
	var indexes [groupSize]uint8
	var positions [groupSize]uint64
	live := indexes[:len(dst)]
	for j := range live {
		live[j] = uint8(j)
	}
	for i := uint64(0); i < uint64(h.Probes) && len(live) > 0; i++ {
		for j, key := range live {
			positions[j] = h.scheme.next(&group[key], i) % h.Bits
		}
		kept := 0
		for j, key := range live {
			live[kept] = key
			kept += h.bit(words, positions[j])
		}
		live = live[:kept]
	}
	clear(dst)
	for _, key := range live {
		dst[key] = true
	}
}
