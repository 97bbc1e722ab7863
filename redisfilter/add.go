package redisfilter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/filterstore/filterstore"
)

// Add puts key in the filter. Once it has returned nil, every lookup on any
// machine finds the key. It waits while another client grows the filter or
// merges into it. It takes one round trip. Once the filter has grown, a new key
// takes two on a fresh handle, and among many keys from before the growth.
func (f *Filter) Add(ctx context.Context, key []byte) error { return f.AddBatch(ctx, [][]byte{key}) }

// AddBatch is [Filter.Add] for each key, with the round trips of one for every
// 16,384. If a key is bad it adds none. After any other error it may have added
// some, and is safe to repeat; a [Loader] adds all or none.
//
// In a filter of ipv4 keys, a key may be a range, which stands for each of its addresses.
func (f *Filter) AddBatch(ctx context.Context, keys [][]byte) error {
	return spellOutRanges(f.view.Load().keyType, keys, func(keys [][]byte) error {
		_, err := f.add(ctx, keys, nil)
		return err
	})
}

// AddIfNew adds key and reports true, unless [Filter.Has] would find it. Of
// calls that race on one key, on any machines, at most one reports true. The
// answer stays right when the client resends the command within two minutes.
// If the call fails, the key may have been added all the same.
func (f *Filter) AddIfNew(ctx context.Context, key []byte) (added bool, err error) {
	return only(f.AddIfNewBatch(ctx, nil, [][]byte{key}))
}

// AddIfNewBatch appends to dst[:0] the result of [Filter.AddIfNew] for each key
// in turn. If a key is bad it adds none. With any other error, true still marks
// keys that this call added, and false says nothing.
func (f *Filter) AddIfNewBatch(ctx context.Context, dst []bool, keys [][]byte) ([]bool, error) {
	from := f.place.callers.Get().(*caller)
	outcomes, err := f.add(ctx, keys, from)
	if err == nil { // or else a command may still be on its way, to overwrite a later one's receipt
		f.place.callers.Put(from)
	}
	dst = slices.Grow(dst[:0], len(keys))
	for _, outcome := range outcomes {
		dst = append(dst, outcome == added)
	}
	return dst, err
}

var errUnsure = fmt.Errorf("%w: a union overtook the call, so it is not known which keys were new", filterstore.ErrLocked)

// add returns an outcome for each key. With a caller, resent commands do not change them.
func (f *Filter) add(ctx context.Context, keys [][]byte, from *caller) ([]byte, error) {
	all := make([]byte, len(keys))
	var last *view // of the try before
	return all, f.eachLot(ctx, keys, func(v *view, at int, values []uint64) error {
		outcomes := all[at : at+len(values)]
		switch {
		case last == nil:
		case v.contents != last.contents:
			clear(outcomes) // what went into the old contents went with them
		case v.history[0] != last.history[0]:
			// The witness has started afresh, and must see what the last try added.
			if _, err := v.used(ctx); err != nil {
				return err
			}
		}
		last = v
		if from != nil && slices.Contains(outcomes, unsure) {
			return errUnsure
		}
		if err := v.insert(ctx, values, outcomes, from); err != nil {
			return err
		}
		homeless := bytes.Count(outcomes, []byte{full})
		switch {
		case homeless > 0 && v.record.Fixed:
			return v.errFixed()
		case homeless == 0 && !slices.Contains(outcomes, fenced):
			return nil
		}
		_, err := v.change(ctx, v.stamp, func(ctx context.Context, c *change) error {
			if homeless == 0 {
				return nil // whoever set the fence gave up or died
			}
			return c.grow(ctx, homeless)
		})
		return cmp.Or(err, errStale)
	})
}

// insert tries to add the values that are not settled yet, and sets their outcomes.
func (v *view) insert(ctx context.Context, values []uint64, outcomes []byte, from *caller) error {
	confirm, err := v.replicasOf(ctx, v.keysOf(values))
	if err != nil {
		return err
	}
	if len(v.layers) == 1 {
		err = v.run(ctx, v.client.Pipeline(), v.scriptCalls(values, outcomes, from), outcomes)
	} else {
		err = v.insertGrown(ctx, values, outcomes, from)
	}
	if err == nil || errors.Is(err, errStale) {
		return cmp.Or(confirm(), err)
	}
	return err
}

// insertGrown also asks the older layers, which may be on other nodes. They are
// fenced for good, so their answer is the same before and after the script's.
func (v *view) insertGrown(ctx context.Context, values []uint64, outcomes []byte, from *caller) (err error) {
	var (
		open    []uint64
		indexes []int
	)
	for i, value := range values {
		if !settled(outcomes[i]) {
			open, indexes = append(open, value), append(indexes, i)
		}
	}
	pipe, found := v.client.Pipeline(), make([]bool, len(open))
	answer := v.ask(ctx, pipe, v.layers[:len(v.layers)-1], open)
	together := !v.record.Fixed && v.credit.covers(len(open))
	if together {
		err = v.run(ctx, pipe, v.scriptCalls(values, outcomes, from), outcomes)
	} else {
		err = v.exec(ctx, pipe)
	}
	olderErr, old := answer(found), 0
	for n, i := range indexes {
		switch {
		case olderErr == nil && found[n]:
			outcomes[i], old = present, old+1
		case olderErr != nil && outcomes[i] == added:
			outcomes[i] = unsure
		}
	}
	if err = cmp.Or(err, olderErr); err != nil {
		return err
	}
	if v.credit.count(len(open)-old, old, together); together {
		return nil
	}
	return v.run(ctx, pipe, v.scriptCalls(values, outcomes, from), outcomes)
}

// credit is how many keys a handle may write without waiting to hear from the
// older layers. That saves a round trip, but a key that they have then takes
// room twice. New keys earn it, and old ones use it up. A lost update does no harm.
type credit struct{ keys atomic.Int64 }

// newPerOld keeps the room that is wasted to this part of the new keys', and one lot.
const newPerOld = 16

func (c *credit) covers(keys int) bool { return keys > 0 && int64(keys) <= c.keys.Load() }

func (c *credit) count(fresh, old int, written bool) {
	keys := c.keys.Load() + int64(fresh)
	cost := newPerOld * int64(old)
	if !written {
		cost = min(cost, max(keys, 0)) // nothing was wasted, so nothing is owed
	}
	c.keys.Store(min(keys-cost, 2*lotSize))
}
