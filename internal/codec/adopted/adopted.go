// Package adopted is the codec of Bloom filters that other libraries have
// written: the way from a key to its bits in each of them. The pages are the
// library's bits in order, bit i being bit i%8 of byte i/8.
package adopted

import (
	"encoding/binary"
	"hash/fnv"
	"math"
	"strconv"

	"github.com/twmb/murmur3"

	"github.com/filterstore/filterstore/internal/codec"
)

// Scheme is a library's way from a key to bit positions.
type Scheme string

// The schemes.
const (
	Guava32       Scheme = "guava32" // MURMUR128_MITZ_32
	Guava64       Scheme = "guava64" // MURMUR128_MITZ_64
	BitsAndBlooms Scheme = "bits-and-blooms"
	DCSO          Scheme = "dcso"
	RedisBloom    Scheme = "redisbloom"
	// Unloaded stands for bits that have not all arrived. It has no pages, and no key can be looked up in it.
	Unloaded Scheme = "unloaded"
)

// MaxProbes bounds the work of one lookup. The lowest rate that a float64 can state needs about a quarter of it.
const MaxProbes = 4096

// PageBits is the number of bits in a page.
const PageBits = 8 * codec.PageSize

// Array describes one array of bits.
type Array struct {
	Scheme Scheme `json:"scheme"`
	Bits   uint64 `json:"bits,omitempty"`
	Probes int    `json:"probes,omitempty"`
	// Long says that keys are the decimal text of signed numbers, as with Guava's long funnel.
	Long bool `json:"long,omitempty"`
}

// Valid reports whether the other methods may be used.
func (a Array) Valid() bool {
	switch a.Scheme {
	case Unloaded:
		return a.Bits == 0
	case Guava32, Guava64, BitsAndBlooms, DCSO, RedisBloom:
		return a.Bits > 0 && a.Bits < 1<<50 && a.Probes > 0 && a.Probes <= MaxProbes
	}
	return false
}

// Pages is the number of pages that hold the bits.
func (a Array) Pages() uint64 { return (a.Bits + PageBits - 1) / PageBits }

// Measure estimates the keys and the false-positive rate of an array with so many set bits.
func (a Array) Measure(setBits uint64) (keys uint64, rate float64) {
	if a.Bits == 0 {
		return 0, 0
	}
	share := float64(min(setBits, a.Bits-1)) / float64(a.Bits)
	return uint64(math.Round(-float64(a.Bits) / float64(a.Probes) * math.Log1p(-share))), math.Pow(share, float64(a.Probes))
}

const (
	dcsoModulus    = 1<<64 - 59
	dcsoMultiplier = 1<<64 - 1469
)

// Hashes is the state from which a key's positions follow.
type Hashes [4]uint64

// Hash fills h from key. It reports false if the keys are Long and this one is no such number.
func (a *Array) Hash(h *Hashes, key []byte) bool {
	if a.Long {
		n, err := strconv.ParseInt(string(key), 10, 64)
		if err != nil {
			return false
		}
		key = binary.LittleEndian.AppendUint64(make([]byte, 0, 8), uint64(n))
	}
	switch a.Scheme {
	case Guava32, Guava64:
		h[0], h[1] = murmur3.Sum128(key)
	case BitsAndBlooms:
		h[0], h[1] = murmur3.Sum128(key)
		h[2], h[3] = murmur3.Sum128(append(append(make([]byte, 0, 256), key...), 1))
	case DCSO:
		sum := fnv.New64()
		sum.Write(key)
		h[0] = sum.Sum64() % dcsoModulus
	case RedisBloom:
		h[0] = murmur64A(key, murmurFactor)
		h[1] = murmur64A(key, h[0])
	}
	return true
}

// Position returns the bit of probe i. Calls must count up from zero, because DCSO's state advances with each.
func (a *Array) Position(h *Hashes, i uint64) uint64 {
	var position uint64
	switch a.Scheme {
	case Guava32:
		v := int32(h[0] + (i+1)*(h[0]>>32))
		position = uint64(v ^ v>>31)
	case Guava64:
		position = (h[0] + i*h[1]) & math.MaxInt64
	case BitsAndBlooms:
		position = h[i&1] + i*h[2+(i+1)>>1&1]
	case DCSO:
		h[0] = h[0] * dcsoMultiplier % dcsoModulus
		position = h[0]
	default:
		position = h[0] + i*h[1]
	}
	return position % a.Bits
}

// InPage returns the bit at a position, which lies in this page.
func InPage(page *[codec.PageSize]byte, position uint64) uint32 {
	return uint32(page[position%PageBits/8] >> (position % 8) & 1)
}

const murmurFactor = 0xC6A4A7935BD1E995

// murmur64A is Austin Appleby's MurmurHash64A.
func murmur64A(key []byte, seed uint64) uint64 {
	h := seed ^ uint64(len(key))*murmurFactor
	for ; len(key) >= 8; key = key[8:] {
		word := binary.LittleEndian.Uint64(key) * murmurFactor
		h = (h ^ (word^word>>47)*murmurFactor) * murmurFactor
	}
	if len(key) > 0 {
		var last [8]byte
		copy(last[:], key)
		h = (h ^ binary.LittleEndian.Uint64(last[:])) * murmurFactor
	}
	h = (h ^ h>>47) * murmurFactor
	return h ^ h>>47
}
