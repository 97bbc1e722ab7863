package foreign

import "github.com/filterstore/filterstore/internal/codec/adopted"

// bit returns the bit at pos, as 0 or 1.
func (h *header) bit(words []byte, pos uint64) int {
	if pos >= h.stored {
		return 0
	}
	return int(words[pos/8^h.swap] >> (pos % 8) & 1)
}

// probe reports whether all of a key's bits are set.
func (h *header) probe(words []byte, key *adopted.Hashes) bool {
	for i := range uint64(h.Probes) {
		if h.bit(words, h.array.Position(key, i)) == 0 {
			return false
		}
	}
	return true
}

const groupSize = 128

// probeGroup answers for the first len(dst) keys of group. It takes one bit of
// every undecided key in turn and never branches on a bit, so that the cache
// misses overlap.
func (h *header) probeGroup(dst []bool, words []byte, group *[groupSize]adopted.Hashes) {
	var indexes [groupSize]uint8
	var positions [groupSize]uint64
	live := indexes[:len(dst)]
	for j := range live {
		live[j] = uint8(j)
	}
	for i := uint64(0); i < uint64(h.Probes) && len(live) > 0; i++ {
		for j, key := range live {
			positions[j] = h.array.Position(&group[key], i)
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
