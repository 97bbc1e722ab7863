//go:build !purego

package keyhash

import "golang.org/x/sys/cpu"

var hasAVX512 = cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL

const (
	lanes     = 8
	groupAVX2 = 16
	// maxRun bounds a call into assembly, which the scheduler cannot interrupt.
	maxRun = 512 * lanes
)

func sumBatch(dst []uint64, keys [][]byte) {
	for hasAVX512 && len(keys) >= lanes {
		run := min(len(keys)&^(lanes-1), maxRun)
		done := sumAVX512(&dst[0], &keys[0], run)
		if done < run {
			sumEach(dst[done:], keys[done:done+lanes])
			done += lanes
		}
		dst, keys = dst[done:], keys[done:]
	}
	for cpu.X86.HasAVX2 && len(keys) >= groupAVX2 {
		run := min(len(keys)&^(groupAVX2-1), maxRun)
		done := sumAVX2(&dst[0], &keys[0], run)
		if done < run {
			// Where lengths differ they tend to go on differing, so the next try comes some groups later.
			end := min(done+4*groupAVX2, len(keys))
			sumEach(dst[done:], keys[done:end])
			done = end
		}
		dst, keys = dst[done:], keys[done:]
	}
	sumEach(dst, keys)
}

func sumUint64Batch(numbers []uint64) {
	for hasAVX512 && len(numbers) >= lanes {
		run := min(len(numbers)&^(lanes-1), maxRun)
		sumUint64AVX512(&numbers[0], run)
		numbers = numbers[run:]
	}
	sumEachUint64(numbers)
}

// sumAVX512 hashes count keys, a positive multiple of eight. It stops before a
// group of eight with a key of over 95 bytes, where xxhash is as fast,
// and returns how many it has done.
//
//go:noescape
func sumAVX512(dst *uint64, keys *[]byte, count int) (done int)

// sumUint64AVX512 hashes count numbers, a positive multiple of eight.
//
//go:noescape
func sumUint64AVX512(numbers *uint64, count int)

// sumAVX2 hashes count keys, a positive multiple of groupAVX2. It stops before a group whose keys
// differ in length, or are not from 8 to 31 bytes long, and returns how many it has done.
//
//go:noescape
func sumAVX2(dst *uint64, keys *[]byte, count int) (done int)
