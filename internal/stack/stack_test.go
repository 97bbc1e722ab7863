package stack

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/format"
)

// layerOf returns a layer of one segment of sorted pages, all of them ready.
func layerOf(t *testing.T, epoch int64, values []uint64) *Layer {
	t.Helper()
	var (
		pages  []byte
		firsts []uint64
	)
	editor := sorted.Editor{Emit: func(p *sorted.Page) error {
		pages, firsts = append(pages, p[:]...), append(firsts, sorted.First(p))
		return nil
	}}
	span, segment := new(codec.Span), new(sorted.Segment)
	err := errors.Join(editor.Edit(nil, sorted.NewStream(sorted.Run{Values: values}.Source()), nil, math.MaxUint64), editor.Flush())
	span.Init(len(firsts))
	span.Attach(append(pages, 1))
	if err := errors.Join(err, segment.Open(span, sorted.AppendIndex(nil, firsts))); err != nil {
		t.Fatal(err)
	}
	for page := range span.Pages {
		span.MarkReady(page)
	}
	l := NewLayer(format.Layer{Epoch: epoch, Segments: []format.Segment{{First: firsts[0]}}}, []*codec.Span{span}, []*sorted.Segment{segment})
	l.Count = func(values []uint64, counts []uint32) error {
		if !l.PeekBatch(values, counts) {
			return errUnready
		}
		return nil
	}
	return l
}

var errUnready = errors.New("a page is not ready")

func TestNewerChangesOverruleOlder(t *testing.T) {
	const values = 5000
	random := rand.New(rand.NewPCG(1, 2))
	some := func(keep func(v uint64) bool) (chosen []uint64) {
		for v := range uint64(values) {
			if random.IntN(3) == 0 && keep(v) {
				chosen = append(chosen, v)
			}
		}
		return chosen
	}
	want := make([]uint32, values)
	loaded, expired := some(func(uint64) bool { return true }), some(func(uint64) bool { return true })
	s := Stack{Most: 1, Layers: []*Layer{layerOf(t, 0, expired), layerOf(t, 1, loaded)}}
	for _, v := range loaded {
		want[v] = 1
	}
	for _, from := range []uint64{values / 2, 0, 0} { // the first run is half folded
		adds, removes := some(func(v uint64) bool { return want[v] == 0 }), some(func(v uint64) bool { return want[v] == 1 })
		s.Runs = append(s.Runs, Run{Epoch: 1, From: from, Adds: layerOf(t, 0, adds), Removes: layerOf(t, 0, removes)})
		for _, v := range slices.Concat(adds, removes) {
			if v >= from {
				want[v] ^= 1
			}
		}
	}
	var all []uint64
	for v := range uint64(values) {
		all = append(all, v)
		if got := s.Peek(v, 1); got != want[v] {
			t.Fatalf("Peek counts %d %d times, want %d", v, got, want[v])
		}
	}
	got := make([]uint32, values)
	if err := s.Counter(1)(all, got); err != nil || !slices.Equal(got, want) {
		t.Errorf("a batch has other answers, and the error %v", err)
	}
}

func TestPageThatIsNotReadyGivesNoAnswer(t *testing.T) {
	held := []uint64{3, 1 << 40}
	s := Stack{Most: 1, Runs: []Run{{Adds: layerOf(t, 0, held)}}}
	s.Runs[0].Adds.spans[0].Forget()
	if got := s.Peek(3, 0); got < codec.Unready {
		t.Errorf("Peek counts %d", got)
	}
	if err := s.Counter(0)(held, make([]uint32, len(held))); !errors.Is(err, errUnready) {
		t.Errorf("a batch gives %v", err)
	}
}
