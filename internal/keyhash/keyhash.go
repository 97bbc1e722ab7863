// Package keyhash turns keys into the 64-bit values that hashed filters store.
//
// A value is XXH64 (seed 0) of the key, remixed. Stored filters depend on every
// bit of it: a change needs a new Version.
package keyhash

import (
	"math/bits"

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

// Sum returns the value of key.
func Sum(key []byte) uint64 { return remix(xxhash.Sum64(key)) }

// SumUint64 returns the value of n's eight little-endian bytes. Distinct
// numbers have distinct values.
func SumUint64(n uint64) uint64 {
	// XXH64 of one word, which is too little work to pay for a call into xxhash.
	h := (prime5 + 8) ^ bits.RotateLeft64(n*prime2, 31)*prime1
	h = bits.RotateLeft64(h, 27)*prime1 + prime4
	h = (h ^ h>>33) * prime2
	h = (h ^ h>>29) * prime3
	return remix(h ^ h>>32)
}

// SumBatch sets dst[i] to Sum(keys[i]). dst is at least as long as keys.
func SumBatch(dst []uint64, keys [][]byte) { sumBatch(dst[:len(keys)], keys) }

// SumUint64Batch replaces each number by its SumUint64.
func SumUint64Batch(numbers []uint64) { sumUint64Batch(numbers) }

func sumEach(dst []uint64, keys [][]byte) {
	for i, key := range keys {
		dst[i] = Sum(key)
	}
}

func sumEachUint64(numbers []uint64) {
	for i, n := range numbers {
		numbers[i] = SumUint64(n)
	}
}
