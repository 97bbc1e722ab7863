package sorted

import (
	"errors"
	"math"
)

// Editor turns old pages and streams of changes into new pages. Set its
// exported fields before the first Edit. After an error it must not be used.
type Editor struct {
	// Multiset makes counts add and subtract. Otherwise they are ignored, and
	// adding and removing are idempotent.
	Multiset bool

	// Emit receives the new pages in order. A page is valid only during the call
	// and must not be changed: it may be one of the old ones.
	Emit func(*Page) error

	// Unmatched, if not nil, receives in order what the removals could not take
	// from the old pages, before the Edit that met them returns. The Run is valid
	// only during the call.
	Unmatched func(Run) error

	// PageLimit, if positive, is the most values in a newly packed page, for
	// readers that must decode many pages at once.
	PageLimit int

	packer  packer
	page    Page
	pending Run // values for the next pages
	waiting int // how many of them were left when pages were last packed

	// credit is the unused room, in bits, that later pages may still have. Keeping
	// an old page as it is can leave room in it and in the page before; when the
	// credit does not cover that, the page is decoded and packed again.
	credit int

	decoded, kept, missed Run
}

// creditPerPage bounds the room that edits leave unused to a sixteenth.
const creditPerPage = pageBits / 16

var errPartialPage = errors.New("sorted: old pages end in a partial page")

// Edit emits the pages of (old - removes) + adds, taking from both streams every
// value up to last. old is whole pages, or none, and a nil stream is empty. A
// count that reaches MaxCount stays there.
//
// The last values may be held back to share a page with those of the next Edit,
// which must all be greater. Flush emits them. Edit keeps no reference to old.
func (e *Editor) Edit(old []byte, adds, removes *Stream, last uint64) error {
	if len(old)%PageSize != 0 {
		return errPartialPage
	}
	if len(e.pending.Values) == 0 {
		e.pending.reset(e.Multiset)
	}
	e.packer.tight = e.Multiset
	e.missed.reset(e.Multiset)
	for ; len(old) > 0; old = old[PageSize:] {
		p := (*Page)(old)
		end := max(last, First(p))
		if len(old) > PageSize {
			next := First((*Page)(old[PageSize:]))
			if next <= First(p) {
				return ErrBadPage
			}
			end = next - 1
		}
		if err := e.editPage(p, adds, removes, end, min(end, last)); err != nil {
			return err
		}
	}
	if err := e.merge(Run{}, adds, removes, last); err != nil {
		return err
	}
	return e.reportMissed()
}

// Flush emits the values held back. The next Edit starts a new page, and may
// start at any value.
func (e *Editor) Flush() error {
	err := e.packPending(false)
	e.credit = 0
	return err
}

// editPage applies the changes up to last to p, whose values do not pass end.
func (e *Editor) editPage(p *Page, adds, removes *Stream, end, last uint64) error {
	first := First(p)
	if first > 0 {
		if err := e.merge(Run{}, adds, removes, min(first-1, last)); err != nil {
			return err
		}
	}
	add, adding, addErr := adds.Peek()
	remove, removing, removeErr := removes.Peek()
	if err := errors.Join(addErr, removeErr); err != nil {
		return err
	}
	touched := adding && add <= last || removing && remove <= last
	patchable := !e.Multiset && kind(p) == kindBitmap && (!removing || remove != first)
	if kind(p) != 0 && (!touched || patchable) {
		span := min(end-first, math.MaxUint64-1) + 1
		switch keep, err := e.makeWay(pageBits - usedBits(p, span)); {
		case err != nil:
			return err
		case keep && touched:
			return e.patchBitmap(p, adds, removes, first+min(last-first, bitmapBits-1), span)
		case keep:
			return e.emit(p, usedBits(p, span))
		}
	}
	values, err := Decode(p, &e.decoded)
	if err != nil {
		return err
	}
	if values.last() > end && end > last {
		return ErrBadPage
	}
	return e.merge(values, adds, removes, last)
}

// makeWay emits all pending values ahead of an old page that has so many bits of
// room, if the credit allows it, and reports whether it did.
func (e *Editor) makeWay(room int) (bool, error) {
	if err := e.packPending(true); err != nil {
		return false, err
	}
	if n := len(e.pending.Values); n > 0 {
		span := e.pending.last() - e.pending.Values[0]
		used := min(uint64(bestLayout(n, span, e.packer.tight).end()), max(span, 8*headerSize), pageBits)
		room += pageBits - int(used)
	}
	if room > max(e.credit, 0)+creditPerPage {
		return false, nil
	}
	e.credit = max(e.credit, 0)
	if len(e.pending.Values) == 0 {
		return true, nil
	}
	return true, e.packPending(false)
}

// patchBitmap emits a copy of a set's bitmap page with the changes up to last,
// which lie inside it and leave its first value.
func (e *Editor) patchBitmap(old *Page, adds, removes *Stream, last, span uint64) error {
	e.page = *old
	p, entries := &e.page, field(old, atEntries)
	err := removes.each(last, func(r Run) error {
		for _, v := range r.Values {
			if at, shift := bitOf(v); p[at]>>shift&1 != 0 {
				p[at] &^= 1 << shift
				entries--
			} else if err := e.miss(v, 1); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = adds.each(last, func(r Run) error {
		for _, v := range r.Values {
			at, shift := bitOf(v)
			entries += uint(^p[at] >> shift & 1)
			p[at] |= 1 << shift
		}
		return nil
	})
	if err != nil {
		return err
	}
	le.PutUint16(p[atEntries:], uint16(entries))
	if used := usedBits(p, span); pageBits-used <= e.credit+creditPerPage {
		return e.emit(p, used)
	}
	// The changes have made another kind of page better.
	values, err := Decode(p, &e.decoded)
	if err != nil {
		return err
	}
	return e.write(values)
}

// merge writes (old - removes) + adds, with the changes up to last.
func (e *Editor) merge(old Run, adds, removes *Stream, last uint64) error {
	if v, ok, err := removes.Peek(); err != nil {
		return err
	} else if ok && v <= last {
		e.kept.reset(e.Multiset)
		if err := removes.subtract(&e.kept, old, last, e.miss); err != nil {
			return err
		}
		old = e.kept
	}
	err := adds.each(last, func(r Run) error {
		if len(old.Values) > 0 {
			var among Run
			among, r = r.Cut(UpTo(r.Values, old.last()))
			for len(among.Values) > 0 {
				var piece Run
				piece, among = among.Cut(min(len(among.Values), pieceLen))
				old = e.pending.interleave(old, piece)
				if err := e.packIfDue(); err != nil {
					return err
				}
			}
			if len(r.Values) == 0 {
				return nil
			}
			e.pending.Extend(old)
			old = Run{}
		}
		return e.write(r)
	})
	if err != nil {
		return err
	}
	return e.write(old)
}

// interleave appends the sum of a and b up to the end of b, which must not pass
// the end of a, and returns the rest of a.
func (r *Run) interleave(a, b Run) Run {
	a, rest := a.Cut(UpTo(a.Values, b.last()))
	r.extendBySum(a, b)
	return rest
}

func (e *Editor) miss(v uint64, count uint32) error {
	if e.Unmatched == nil {
		return nil
	}
	e.missed.push(v, count)
	if len(e.missed.Values) < pieceLen {
		return nil
	}
	return e.reportMissed()
}

func (e *Editor) reportMissed() error {
	missed := e.missed
	if len(missed.Values) == 0 {
		return nil
	}
	e.missed.reset(e.Multiset)
	return e.Unmatched(missed)
}

// write adds r to the pending values, and emits the pages that fill.
func (e *Editor) write(r Run) error {
	for len(r.Values) > 0 {
		var piece Run
		piece, r = r.Cut(min(len(r.Values), pieceLen))
		e.pending.Extend(piece)
		if err := e.packIfDue(); err != nil {
			return err
		}
	}
	return nil
}

// packIfDue packs once enough has gathered to pay for moving what is left over.
func (e *Editor) packIfDue() error {
	if len(e.pending.Values) < 2*(e.waiting+pieceLen) {
		return nil
	}
	return e.packPending(true)
}

// packPending emits the pending values, except for a last page that could take
// more if more may follow.
func (e *Editor) packPending(more bool) error {
	rest := e.pending
	for len(rest.Values) > 0 {
		offered := rest
		if e.PageLimit > 0 {
			offered, _ = rest.Cut(min(len(rest.Values), e.PageLimit))
		}
		n := e.packer.pack(&e.page, offered, more && len(offered.Values) == len(rest.Values))
		if n == 0 {
			break
		}
		used := pageBits
		if n == len(rest.Values) {
			used = usedBits(&e.page, rest.last()-rest.Values[0]+1)
		}
		if err := e.emit(&e.page, used); err != nil {
			return err
		}
		_, rest = rest.Cut(n)
	}
	if e.waiting = len(rest.Values); e.waiting < len(e.pending.Values) {
		e.pending.reset(e.Multiset)
		e.pending.Extend(rest)
	}
	return nil
}

func (e *Editor) emit(p *Page, used int) error {
	e.credit = min(e.credit+creditPerPage-(pageBits-used), math.MaxInt32/2)
	return e.Emit(p)
}
