package redisfilter

import "github.com/filterstore/filterstore/internal/keys"

// spellOutRanges passes a batch to use. If the key type has ranges, it passes
// their addresses in its place, a lot at a time, or none if a key is bad.
func spellOutRanges(keyType *keys.Type, batch [][]byte, use func(batch [][]byte) error) error {
	if !keyType.HasRanges() {
		return use(batch)
	}
	if keyType.HashBatch(make([]uint64, len(batch)), batch) == nil { // they are all single addresses
		return use(batch)
	}
	addresses := make([][]byte, lotSize)
	return keyType.ExpandRanges(batch, make([]uint64, lotSize), func(numbers []uint64) error {
		for i, n := range numbers {
			addresses[i] = keyType.AppendNumber(addresses[i][:0], n)
		}
		return use(addresses[:len(numbers)])
	})
}
