//go:build !amd64 || purego

package keyhash

func sumBatch(dst []uint64, keys [][]byte) { sumEach(dst, keys) }

func sumUint64Batch(numbers []uint64) { sumEachUint64(numbers) }
