package stack

import (
	"errors"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/adopted"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/keys"
)

// This file looks keys up in the bits that a filter has adopted from another
// library's. That takes the key itself and not its value, so it is a second step
// that only such filters take.

// ErrUnloaded is the error of a filter that only stands for one whose contents are still to come.
var ErrUnloaded = errors.New("its contents have not been loaded in full; finish the load, or delete it")

// CheckLoaded gives ErrUnloaded for the record of such a filter.
func CheckLoaded(r *format.Filter) error {
	if len(r.Adopted) > 0 && r.Adopted[0].Adopted.Scheme == adopted.Unloaded {
		return format.ErrorOf(r.Name, ErrUnloaded)
	}
	return nil
}

// peekBits is PeekBatch for the positions of bits in an adopted layer. It may fault.
func (l *Layer) peekBits(positions []uint64, counts []uint32) (ready bool) {
	var all uint32
	for i, position := range positions {
		span, page := l.spans[l.SegmentOf(position)], uint64(l.PageOf(nil, position))
		counts[i] = codec.Unready
		if span.IsReady(page) {
			counts[i] = adopted.InPage(span.Page(page), position)
		}
		all |= counts[i]
	}
	return all&codec.Unready == 0
}

// FindAdopted sets found for the keys that an adopted layer has. It takes one
// bit of every undecided key in turn, so that their cache misses and reads overlap.
func (l *Layer) FindAdopted(w *Workspace, texts [][]byte, found []bool) error {
	array := &l.Adopted
	if array.Scheme == adopted.Unloaded {
		return ErrUnloaded
	}
	hashes, live := sized(&w.hashes, len(texts)), &w.open
	live.at = live.at[:0]
	for i, key := range texts {
		if !array.Hash(&hashes[i], key) {
			return &keys.Error{Index: i, Key: string(key[:min(len(key), 64)]), Reason: "the adopted filter holds signed 64-bit numbers, and this is none"}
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
		if err := l.Count(live.values, bits); err != nil {
			return err
		}
		live.setWhere(live, bits, 1)
	}
	for _, i := range live.at {
		found[i] = true
	}
	return nil
}
