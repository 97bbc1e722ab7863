package keys

import "errors"

// ExpandRanges passes use the numbers that keys cover, in order and at most
// len(buffer) at a time. If a key is bad it passes none. It requires HasRanges.
func (t *Type) ExpandRanges(keys [][]byte, buffer []uint64, use func(numbers []uint64) error) error {
	for i, key := range keys {
		_, _, err := t.Range(key)
		if bad, ok := errors.AsType[*Error](err); ok {
			bad.Index = i
			return bad
		}
	}
	numbers := buffer[:0]
	for _, key := range keys {
		first, last, _ := t.Range(key)
		for n := first; n <= last; n++ {
			if len(numbers) == len(buffer) {
				if err := use(numbers); err != nil {
					return err
				}
				numbers = buffer[:0]
			}
			numbers = append(numbers, n)
		}
	}
	return use(numbers)
}
