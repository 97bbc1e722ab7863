package cli

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/filterstore/filterstore/internal/keys"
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
	last := &lastChanges{ctx: in.app.ctx, filter: f, load: l}
	apply := last.apply
	validate := func(j *job) (err error) {
		j.values, err = gather(in, &j.Batch, j.values, f.Normalize)
		return err
	}
	if f.Config().Keys == "ipv4" {
		ipv4, err := keys.New("ipv4")
		if err != nil {
			return 0, err
		}
		apply = func(ranges [][]byte, removes []bool) error { return last.applyRanges(ipv4, ranges, removes) }
		validate = func(j *job) error {
			return in.sift(&j.Batch, func(ranges [][]byte) error { return checkRanges(ipv4, ranges) })
		}
	}
	anyRemoval := false
	err = in.each(in.readers[0], "reading", validate, func(j *job) error {
		anyRemoval = anyRemoval || slices.Contains(j.Removes, true)
		return changes.Push(j.Keys, j.Removes)
	})
	if err != nil {
		return 0, err
	}
	if !anyRemoval && changes.Len() > 0 {
		in.app.say("filterstore: warning: no row has " + strings.Join(in.flags.removeIf, " or ") +
			", so --remove-if removes nothing and every key is added")
	}

	last.met, err = in.app.newValueSet()
	if err != nil {
		return 0, err
	}
	defer last.met.Close()
	for changes.Len() > 0 {
		rowKeys, removes, err := changes.Pop()
		if err != nil {
			return 0, err
		}
		slices.Reverse(rowKeys)
		slices.Reverse(removes)
		if err := apply(rowKeys, removes); err != nil {
			return 0, err
		}
	}
	return last.added, in.app.ctx.Err()
}

// lastChanges takes changes from the last to the first, and gives a load only the last of each key.
type lastChanges struct {
	ctx    context.Context
	filter filter
	load   load
	met    *valueSet
	values []uint64
	added  uint64
}

func (c *lastChanges) apply(rowKeys [][]byte, removes []bool) (err error) {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if c.values, err = c.filter.Normalize(c.values, rowKeys); err != nil {
		return err
	}
	outdated := make([]bool, len(rowKeys))
	if _, err := c.met.sift(c.values, outdated); err != nil {
		return err
	}
	var toAdd, toRemove [][]byte
	for i, key := range rowKeys {
		switch {
		case outdated[i]:
		case removes[i]:
			toRemove = append(toRemove, key)
		default:
			toAdd = append(toAdd, key)
		}
	}
	c.added += uint64(len(toAdd))
	return errors.Join(c.load.RemoveBatch(toRemove), c.load.AddBatch(toAdd))
}

// applyRanges is apply for IPv4 ranges. They may overlap, so each address has its own last change.
func (c *lastChanges) applyRanges(ipv4 *keys.Type, ranges [][]byte, removes []bool) error {
	var addresses [][]byte
	var removed []bool
	for i, text := range ranges {
		first, last, err := ipv4.Range(text)
		if err != nil {
			return err
		}
		for n := first; n <= last; n++ {
			if len(addresses) == changeBatch {
				if err := c.apply(addresses, removed); err != nil {
					return err
				}
				addresses, removed = addresses[:0], removed[:0]
			}
			address := netip.AddrFrom4([4]byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)})
			addresses, removed = append(addresses, address.AppendTo(make([]byte, 0, 16))), append(removed, removes[i])
		}
	}
	return c.apply(addresses, removed)
}

// checkRanges returns a *filterstore.KeyError for the first key that is neither an address nor a range.
func checkRanges(ipv4 *keys.Type, ranges [][]byte) error {
	for i, text := range ranges {
		_, _, err := ipv4.Range(text)
		if bad, ok := errors.AsType[*keys.Error](err); ok {
			bad.Index = i
			return bad
		}
	}
	return nil
}
