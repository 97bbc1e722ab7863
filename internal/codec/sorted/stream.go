package sorted

import (
	"errors"
	"math"
	"math/bits"
)

// Source yields values that ascend across its calls. An empty Run ends it. A
// Run is valid until the next call, and the caller must not change it.
type Source func() (Run, error)

// Source returns the Source that yields r.
func (r Run) Source() Source {
	return func() (Run, error) {
		all := r
		r = Run{}
		return all, nil
	}
}

// Stream reads a Source up to chosen values. A nil *Stream is empty. After an
// error every call returns that error.
type Stream struct {
	source Source // nil once it has ended
	rest   Run
	err    error
}

// NewStream returns a Stream of source, which may be nil for no values.
func NewStream(source Source) *Stream { return &Stream{source: source} }

// Peek returns the next value without taking it; ok is false at the end.
func (s *Stream) Peek() (v uint64, ok bool, err error) {
	if s == nil {
		return 0, false, nil
	}
	if len(s.rest.Values) == 0 && s.source != nil {
		if s.rest, s.err = s.source(); s.err != nil || len(s.rest.Values) == 0 {
			s.source, s.rest = nil, Run{}
		}
	}
	if len(s.rest.Values) == 0 {
		return 0, false, s.err
	}
	return s.rest.Values[0], true, nil
}

// Take returns some of the next values that are at most last, and an empty Run
// only when there are no more of them. The Run is valid until the next Peek or
// Take.
func (s *Stream) Take(last uint64) (Run, error) {
	if v, ok, err := s.Peek(); !ok || v > last {
		return Run{}, err
	}
	var taken Run
	taken, s.rest = s.rest.Cut(UpTo(s.rest.Values, last))
	return taken, nil
}

// each takes every value up to last and passes the runs to use.
func (s *Stream) each(last uint64, use func(Run) error) error {
	for {
		r, err := s.Take(last)
		if len(r.Values) == 0 {
			return err
		}
		if err := use(r); err != nil {
			return err
		}
	}
}

// pieceLen bounds the buffers here, however long the runs of a Source are.
const pieceLen = 8192

// Piece takes at most pieceLen of the next values.
func (s *Stream) Piece() (Run, error) {
	if _, ok, err := s.Peek(); !ok {
		return Run{}, err
	}
	return s.Take(s.pieceEnd())
}

// pieceEnd is the last value of the next piece, after Peek has found one.
func (s *Stream) pieceEnd() uint64 { return s.rest.Values[min(len(s.rest.Values), pieceLen)-1] }

// subtract appends to dst what is left of from after taking away the stream's
// values up to last. What could not be taken goes to unmatched, if not nil.
// If dst holds no counts then counts are ignored.
func (s *Stream) subtract(dst *Run, from Run, last uint64, unmatched func(v uint64, count uint32) error) error {
	err := s.each(last, func(r Run) error {
		for i, v := range r.Values {
			from = dst.extendBelow(from, v)
			have, want := uint32(0), uint32(1)
			if len(from.Values) > 0 && from.Values[0] == v {
				have = from.Count(0)
				_, from = from.Cut(1)
			}
			if dst.Counts != nil {
				want = r.Count(i)
			} else {
				have = min(have, 1)
			}
			switch {
			case have == MaxCount:
				dst.push(v, have)
			case have > want:
				dst.push(v, have-want)
			case have < want && unmatched != nil:
				if err := unmatched(v, want-have); err != nil {
					return err
				}
			}
		}
		return nil
	})
	dst.Extend(from)
	return err
}

// extendBelow appends the values of from that are less than v, and returns the rest.
func (r *Run) extendBelow(from Run, v uint64) Run {
	if len(from.Values) == 0 || from.Values[0] >= v {
		return from
	}
	head, tail := from.Cut(UpTo(from.Values, v-1))
	r.Extend(head)
	return tail
}

// Subtract returns the multiset a - b. A count of MaxCount in a stays. It reads
// b no further than the end of a.
func Subtract(a, b *Stream) Source {
	var buf Run
	return func() (Run, error) {
		for {
			piece, err := a.Piece()
			if len(piece.Values) == 0 {
				return Run{}, err
			}
			if next, ok, err := b.Peek(); err != nil {
				return Run{}, err
			} else if !ok || next > piece.last() {
				return piece, nil
			}
			buf.reset(piece.Counts != nil)
			if err := b.subtract(&buf, piece, piece.last(), nil); err != nil {
				return Run{}, err
			}
			if len(buf.Values) > 0 {
				return buf, nil
			}
		}
	}
}

// Merge returns the values of both streams. Those that both have are joined, and
// in a multiset their counts are summed.
func Merge(a, b *Stream, multiset bool) Source {
	var buf Run
	return func() (Run, error) {
		_, anyA, errA := a.Peek()
		_, anyB, errB := b.Peek()
		switch {
		case errA != nil || errB != nil:
			return Run{}, errors.Join(errA, errB)
		case !anyA:
			return b.Take(math.MaxUint64)
		case !anyB:
			return a.Take(math.MaxUint64)
		}
		last := min(a.pieceEnd(), b.pieceEnd())
		x, _ := a.Take(last) // both have their next values at hand, so this cannot fail
		y, _ := b.Take(last)
		buf.reset(multiset)
		buf.extendBySum(x, y)
		return buf, nil
	}
}

// Map returns the high 64 bits of v*universe for each value v of s. Equal
// results are joined and their counts summed.
func Map(s *Stream, universe uint64) Source {
	var buf Run
	// The last result is held back, since the next piece may add to it.
	var held uint64
	var heldCount uint32
	return func() (Run, error) {
		for {
			piece, err := s.Piece()
			if err != nil {
				return Run{}, err
			}
			buf.reset(true)
			if heldCount > 0 {
				buf.push(held, heldCount)
			}
			if len(piece.Values) == 0 {
				heldCount = 0
				return buf, nil
			}
			buf.Extend(piece)
			mapped := buf.Values[len(buf.Values)-len(piece.Values):]
			for i, v := range mapped {
				mapped[i], _ = bits.Mul64(v, universe)
			}
			joined := JoinEqual(buf.Values, buf.Counts)
			ready, rest := joined.Cut(len(joined.Values) - 1)
			held, heldCount = rest.Values[0], rest.Counts[0]
			if len(ready.Values) > 0 {
				return ready, nil
			}
		}
	}
}

// Shift is like Map, but gives v>>bits.
func Shift(s *Stream, bits uint) Source {
	if bits == 0 {
		return func() (Run, error) { return s.Take(math.MaxUint64) }
	}
	return Map(s, 1<<63>>(bits-1))
}
