// Package keyhash turns keys into the 64-bit values that hashed filters store.
//
// A value is XXH64 (seed 0) of the key, remixed. Stored filters depend on every
// bit of it: a change needs a new Version.
package keyhash

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
)

// Version identifies the function in stored data.
const Version = 1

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
	var b [8]byte
	binary.LittleEndian.PutUint64(b[:], n)
	return Sum(b[:])
}

// SumBatch sets dst[i] to Sum(keys[i]). dst is at least as long as keys.
func SumBatch(dst []uint64, keys [][]byte) {
	for i, key := range keys {
		dst[i] = Sum(key)
	}
}

// SumUint64Batch replaces each number by its SumUint64.
func SumUint64Batch(numbers []uint64) {
	for i, n := range numbers {
		numbers[i] = SumUint64(n)
	}
}
