package filterstore

import (
	"errors"
	"slices"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/adopted"
	"github.com/filterstore/filterstore/internal/format"
)

// This file looks keys up in the bits that a filter has adopted from another
// library's. That takes the key itself and not its value, so it is a second step
// that only such filters take.

var errUnloaded = errors.New("its contents have not been loaded in full; finish the load, or delete it")

// checkLoaded refuses keys for a filter that only stands for one whose contents are still to come, since they would go with it.
func checkLoaded(r *format.Filter) error {
	if len(r.Adopted) > 0 && r.Adopted[0].Adopted.Scheme == adopted.Unloaded {
		return format.ErrorOf(r.Name, errUnloaded)
	}
	return nil
}

// peekBits is peekBatch for the positions of bits in an adopted layer. It may fault.
func (l *layer) peekBits(positions []uint64, counts []uint32) (ready bool) {
	var all uint32
	for i, position := range positions {
		s := l.segmentOf(position)
		counts[i] = codec.Unready
		if page := uint64(l.pageOf(s, position)); s.span.IsReady(page) {
			counts[i] = adopted.InPage(s.span.Page(page), position)
		}
		all |= counts[i]
	}
	return all&codec.Unready == 0
}

// findAdopted sets found for the keys that an adopted layer has. It takes one
// bit of every undecided key in turn, so that their cache misses and reads overlap.
func (l *layer) findAdopted(w *workspace, keys [][]byte, found []bool) error {
	array := &l.Adopted
	if array.Scheme == adopted.Unloaded {
		return errUnloaded
	}
	hashes, live := sized(&w.hashes, len(keys)), &w.open
	live.at = live.at[:0]
	for i, key := range keys {
		if !array.Hash(&hashes[i], key) {
			return &KeyError{Index: i, Key: string(key[:min(len(key), 64)]), Reason: "the adopted filter holds signed 64-bit numbers, and this is none"}
		}
		if !found[i] {
			live.at = append(live.at, int32(i))
		}
	}
	for probe := uint64(0); probe < uint64(array.Probes) && len(live.at) > 0; probe++ {
		live.values = sized(&live.values, len(live.at))
		for n, i := range live.at {
			live.values[n] = array.Position(&hashes[i], probe)
		}
		bits := sized(&w.found, len(live.at))
		if err := l.count(live.values, bits, &w.cold); err != nil {
			return err
		}
		live.setWhere(live, bits, 1)
	}
	for _, i := range live.at {
		found[i] = true
	}
	return nil
}

// hasWithAdopted sets dst for the keys from an index on. It reads the adopted
// layers and, with ownToo, the filter's own contents, all of one moment.
func (f *Filter) hasWithAdopted(dst []bool, keys batch, at int, ownToo bool) error {
	if keys.values != nil {
		return errAdoptedValues
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	texts, values := keys.texts(at, len(dst)), sized(&w.values, len(dst))
	if err := f.values(values, keys, at); err != nil {
		return err
	}
	err := f.reading(func(v *view) error {
		clear(dst)
		if ownToo {
			counts, err := v.count(w, values, f.window.Oldest())
			if err != nil {
				return err
			}
			for i, n := range counts {
				dst[i] = n > 0
			}
		}
		for _, l := range v.contents.adopted {
			if err := l.findAdopted(w, texts, dst); err != nil {
				return err
			}
		}
		return nil
	})
	if bad, ok := errors.AsType[*KeyError](err); ok {
		bad.Index += at
	} else if errors.Is(err, errUnloaded) {
		err = format.ErrorOf(f.name(), err)
	}
	return err
}

// hasOneWithAdopted is hasWithAdopted for one key.
func (f *Filter) hasOneWithAdopted(key []byte, ownToo bool) (bool, error) {
	var found [1]bool
	err := f.hasWithAdopted(found[:], batch{keys: [][]byte{slices.Clone(key)}}, 0, ownToo)
	return found[0] && err == nil, err
}

// AdoptedRate returns the false-positive rate of the bits that the filter has adopted
// from another library, or 0 if it has none. The FPRate of its Config comes on top.
func (f *Filter) AdoptedRate() float64 {
	_, rate := measureAdopted(f.record.Load().Adopted)
	return rate
}

// measureAdopted estimates the keys and the false-positive rate of the adopted layers among some.
func measureAdopted(layers []format.Layer) (keys uint64, rate float64) {
	for _, l := range layers {
		n, own := l.Adopted.Measure(format.SizeOf(l).Distinct)
		keys, rate = keys+n, rate+own-rate*own
	}
	return keys, rate
}
