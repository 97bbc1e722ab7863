package cli

import (
	"errors"
	"slices"

	"github.com/filterstore/filterstore/tools/filterstore/internal/spool"
)

// feedChangeFile gives a load the last change of each key in a change file, and counts the adds among them.
//
// The rows go to a temporary file and are read back from its end, so that a key's last row is
// the first to be met. The keys that have been met are on disk too, so any size fits the budget.
func (in *keyInput) feedChangeFile(f filter, l load) (added uint64, err error) {
	changes, err := spool.New()
	if err != nil {
		return 0, err
	}
	defer changes.Close()
	normalize := func(j *job) (err error) {
		j.values, err = gather(in, &j.Batch, j.values, f.Normalize)
		return err
	}
	err = in.each(in.readers[0], "reading", normalize, func(j *job) error { return changes.Push(j.Keys, j.Removes) })
	if err != nil {
		return 0, err
	}

	met, err := in.app.newValueSet()
	if err != nil {
		return 0, err
	}
	defer met.Close()
	var values []uint64
	for changes.Len() > 0 && in.app.ctx.Err() == nil {
		keys, removes, err := changes.Pop()
		if err != nil {
			return 0, err
		}
		slices.Reverse(keys)
		slices.Reverse(removes)
		if values, err = f.Normalize(values, keys); err != nil {
			return 0, err
		}
		outdated := make([]bool, len(keys))
		if _, err := met.sift(values, outdated); err != nil {
			return 0, err
		}
		var toAdd, toRemove [][]byte
		for i, key := range keys {
			switch {
			case outdated[i]:
			case removes[i]:
				toRemove = append(toRemove, key)
			default:
				toAdd = append(toAdd, key)
			}
		}
		if err := errors.Join(l.RemoveBatch(toRemove), l.AddBatch(toAdd)); err != nil {
			return 0, err
		}
		added += uint64(len(toAdd))
	}
	return added, in.app.ctx.Err()
}
