package sorted

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// scattered returns n values drawn at random, about gap apart, with their repeats counted.
func scattered(n int, gap float64) Run {
	rng := rand.New(rand.NewPCG(5, 6))
	r := Run{make([]uint64, n), appendCounts(nil, n, 1)}
	whole, part := uint64(1e10), 0.0
	for i := range r.Values {
		part += rng.ExpFloat64() * gap
		whole += uint64(part)
		part -= math.Floor(part)
		r.Values[i] = whole
	}
	return JoinEqual(r.Values, r.Counts)
}

// fiveOfSeven returns about n values, each integer with a chance of 5 in 7.
func fiveOfSeven(n int) (r Run) {
	rng := rand.New(rand.NewPCG(7, 8))
	r.Values = make([]uint64, 0, n)
	for v := uint64(1e10); len(r.Values) < n; v++ {
		if rng.IntN(7) < 5 {
			r.Values = append(r.Values, v)
		}
	}
	return r
}

func consecutive(from uint64, n int) (r Run) {
	for i := range uint64(n) {
		r.Values = append(r.Values, from+i)
	}
	return r
}

// bitsPerKey charges each full page with its share of the index and a checksum.
func bitsPerKey(data []byte) float64 {
	pages, keys := len(data)/PageSize-1, uint64(0)
	for i := range pages {
		_, total := Size(pageAt(data, i))
		keys += total
	}
	return float64(8*pages*(PageSize+indexBytesPerPage+4)) / float64(keys)
}

func TestSetSizes(t *testing.T) {
	for _, c := range []struct {
		values    Run
		gap, most float64
	}{
		{fiveOfSeven(2e6), 1.4, 1.42},
		{scattered(1e6, 140), 140, 9.4},
		{scattered(2e5, 1<<64/5e7), 1 << 64 / 5e7, 41},
	} {
		got, predicted := bitsPerKey(edit(t, nil, c.values, Run{}, false)), BitsPerValue(1e6, 1e6*c.gap)
		t.Logf("gap %g: %.3f bits, predicted %.3f", c.gap, got, predicted)
		if got > c.most || math.Abs(got/predicted-1) > 0.01 {
			t.Errorf("gap %g: %.3f bits a key, predicted %.3f, limit %g", c.gap, got, predicted, c.most)
		}
	}
}

func TestCountingSizes(t *testing.T) {
	for bits := 0.2; bits < 30; bits += 0.37 {
		data := edit(t, nil, scattered(200_000, math.Exp2(bits)/0.9), Run{}, true)
		r, err := Decode(pageAt(data, 0), new(Run))
		if err != nil {
			t.Fatal(err)
		}
		checkPage(t, pageAt(data, 0), r)
		if got := bitsPerKey(data) - bits; got > 2.45 {
			t.Errorf("rate 2^-%.2f: %.3f extra bits a key", bits, got)
		}
	}
}

func TestRepeatsAreCheap(t *testing.T) {
	once := scattered(300_000, 111)
	pages := len(edit(t, nil, once, Run{}, true)) / PageSize
	twice, hot := Run{once.Values, slices.Clone(once.Counts)}, Run{once.Values, slices.Clone(once.Counts)}
	for i := range twice.Counts {
		twice.Counts[i] *= 2
		if i%3000 == 0 {
			hot.Counts[i] = 100_000
		}
	}
	for _, r := range []Run{twice, hot} {
		data := edit(t, nil, r, Run{}, true)
		checkPages(t, data, r)
		if len(data)/PageSize > pages+1 {
			t.Errorf("%d pages with repeats, %d without", len(data)/PageSize, pages)
		}
	}
}

func TestConsecutiveValues(t *testing.T) {
	all := consecutive(math.MaxUint64-2*maxPageValues+1, 2*maxPageValues)
	data := edit(t, nil, all, Run{}, false)
	checkPages(t, data, all)
	hole := Run{Values: []uint64{all.Values[100_000]}}
	holed := edit(t, data, Run{}, hole, false)
	checkPages(t, holed, Run{Values: slices.Delete(slices.Clone(all.Values), 100_000, 100_001)})
	if healed := edit(t, holed, hole, Run{}, false); len(data) != 2*PageSize || !bytes.Equal(healed, data) {
		t.Errorf("%d pages, and %d after removing and adding a value", len(data)/PageSize, len(healed)/PageSize)
	}
}

func TestEveryKindInOneSet(t *testing.T) {
	all := consecutive(9, 40_000)
	all.Extend(fiveOfSeven(40_000))
	for _, v := range scattered(40_000, 99).Values {
		all.Values = append(all.Values, v+1e6)
	}
	data, kinds := edit(t, nil, all, Run{}, false), map[byte]bool{}
	checkPages(t, data, all)
	for i := range len(data) / PageSize {
		kinds[kind(pageAt(data, i))] = true
	}
	if len(kinds) != 3 {
		t.Errorf("kinds %v", kinds)
	}
}

func TestSmallEditsKeepPagesFull(t *testing.T) {
	for name, values := range map[string][]uint64{
		"sparse": scattered(200_000, 1<<30).Values,
		"dense":  fiveOfSeven(1_000_000).Values,
	} {
		rng := rand.New(rand.NewPCG(9, 10))
		data := edit(t, nil, Run{Values: values}, Run{}, false)
		for round := range 150 {
			var adds, removes Run
			at := rng.IntN(len(values))
			if round%2 == 0 {
				adds.Values = []uint64{values[at] + 1}
			} else { // thin a stretch out
				for i := at; i < min(at+len(values)/40, len(values)); i++ {
					if i%16 != 0 {
						removes.Values = append(removes.Values, values[i])
					}
				}
			}
			data = edit(t, data, adds, removes, false)
			if round%30 != 29 {
				continue
			}
			var all, buf Run
			for i := range len(data) / PageSize {
				r, _ := Decode(pageAt(data, i), &buf)
				all.Extend(r)
			}
			if fresh := edit(t, nil, all, Run{}, false); len(data) > len(fresh)*11/10+PageSize {
				t.Fatalf("%s, round %d: %d pages, %d when fresh", name, round, len(data)/PageSize, len(fresh)/PageSize)
			}
		}
	}
}

func TestUntouchedPagesAreNotDecoded(t *testing.T) {
	r := scattered(1e6, 1000)
	data := edit(t, nil, r, Run{}, false)
	old := map[*Page]bool{}
	for i := range len(data) / PageSize {
		old[pageAt(data, i)] = true
	}
	packed := 0
	e := Editor{Emit: func(p *Page) error {
		if !old[p] {
			packed++
		}
		return nil
	}}
	adds := Run{Values: []uint64{r.Values[5] + 1, r.Values[500_000] + 1}}
	if err := e.Edit(data, NewStream(adds.Source()), nil, math.MaxUint64); err != nil || packed > 25 {
		t.Fatalf("%d of %d pages packed again: %v", packed, len(old), err)
	}
}

// samplePages returns a page of each form.
func samplePages(t testing.TB) (data []byte) {
	spread := Run{Values: []uint64{5, 70_000, 70_001, 1 << 40}}
	for _, r := range []Run{
		fiveOfSeven(1000),
		consecutive(77, 40_000),
		spread,
		{spread.Values, []uint32{2, 4, 2, 2}},
		{spread.Values, []uint32{1, 2, 100_000, MaxCount}},
		{Values: slices.Concat(consecutive(0, 300).Values, []uint64{1 << 20})},
	} {
		data = append(data, edit(t, nil, r, Run{}, true)...)
	}
	return data
}

// A change here makes stored filters unreadable.
func TestFormatIsPinned(t *testing.T) {
	const want = "3400cb5c589e28cdd4b76b442c8365c379cc39efa310483b384f75195fb39bd9"
	stored := AppendIndex(samplePages(t), []uint64{3, 900, 901, 902, 903, 1 << 33})
	if got := fmt.Sprintf("%x", sha256.Sum256(stored)); got != want {
		t.Errorf("digest %s, want %s", got, want)
	}
}

func TestDocumentedExample(t *testing.T) {
	p := Page{0: 100, 8: 0x0b, 1, 3, 0, 5, 0, 7, 0, 0x90, 0, 0x79, 0x39}
	want := Run{Values: []uint64{100, 103, 117}}
	checkPages(t, p[:], want)
}
