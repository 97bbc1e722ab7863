// Package keyhash turns keys into the 64-bit values that hashed filters store.
//
// A value is XXH64 (seed 0) of the key, remixed. Stored filters depend on every
// bit of it: a change needs a new Version.
package keyhash

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// Version identifies the function in stored data.
const Version = 1

// The constants of XXH64.
const (
	prime1 = 0x9E3779B185EBCA87
	prime2 = 0xC2B2AE3D27D4EB4F
	prime3 = 0x165667B19E3779F9
	prime4 = 0x85EBCA77C2B2AE63
	prime5 = 0x27D4EB2F165667C5
)

const remixFactor = 0x9E3779B97F4A7C15

// remix is a bijection that spreads any slice of XXH64's range over all values,
// so that callers who shard their keys by xxhash do not skew a filter.
func remix(h uint64) uint64 {
	h *= remixFactor
	return h ^ h>>32
}

// Stripe is the length from which XXH64 runs its main loop. A shorter key is
// too little work to pay for a call into xxhash, so its few steps are written out.
const Stripe = 32

// Sum returns the value of key.
func Sum(key []byte) uint64 {
	if len(key) < Stripe {
		return SumShort(key)
	}
	return remix(xxhash.Sum64(key))
}

// SumShort is Sum for a key of less than a Stripe. It has no bounds checks
// and calls nothing, which saves a quarter of its instructions.
func SumShort(key []byte) uint64 {
	le, at, n := binary.LittleEndian, unsafe.Pointer(unsafe.SliceData(key)), len(key)
	h := prime5 + uint64(n)
	if n&16 != 0 {
		words := (*[16]byte)(at)
		h = mixWord(mixWord(h, le.Uint64(words[:])), le.Uint64(words[8:]))
	}
	if n&8 != 0 {
		h = mixWord(h, le.Uint64((*[8]byte)(unsafe.Add(at, n&16))[:]))
	}
	if n&4 != 0 {
		h = mixHalf(h, le.Uint32((*[4]byte)(unsafe.Add(at, n&^7))[:]))
	}
	if n&2 != 0 {
		pair := (*[2]byte)(unsafe.Add(at, n&^3))
		h = mixByte(mixByte(h, pair[0]), pair[1])
	}
	if n&1 != 0 {
		h = mixByte(h, *(*byte)(unsafe.Add(at, n-1)))
	}
	return finish(h)
}

// SumUint64 returns the value of n's eight little-endian bytes. Distinct
// numbers have distinct values.
func SumUint64(n uint64) uint64 { return finish(mixWord(prime5+8, n)) }

func mixWord(h, word uint64) uint64 {
	return bits.RotateLeft64(h^bits.RotateLeft64(word*prime2, 31)*prime1, 27)*prime1 + prime4
}

func mixHalf(h uint64, half uint32) uint64 {
	return bits.RotateLeft64(h^uint64(half)*prime1, 23)*prime2 + prime3
}

func mixByte(h uint64, b byte) uint64 { return bits.RotateLeft64(h^uint64(b)*prime5, 11) * prime1 }

func finish(h uint64) uint64 {
	h = (h ^ h>>33) * prime2
	h = (h ^ h>>29) * prime3
	return remix(h ^ h>>32)
}

// SumBatch sets dst[i] to Sum(keys[i]). dst is at least as long as keys.
func SumBatch(dst []uint64, keys [][]byte) { sumBatch(dst[:len(keys)], keys) }

// SumUint64Batch replaces each number by its SumUint64.
func SumUint64Batch(numbers []uint64) { sumUint64Batch(numbers) }

func sumEach(dst []uint64, keys [][]byte) {
	dst = dst[:len(keys)]
	for i, key := range keys {
		if len(key) < Stripe {
			dst[i] = SumShort(key)
		} else {
			dst[i] = Sum(key)
		}
	}
}

func sumEachUint64(numbers []uint64) {
	for i, n := range numbers {
		numbers[i] = SumUint64(n)
	}
}
