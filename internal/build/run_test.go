package build

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// memoryFiles keeps segments in memory. It serves an Exact filter, which needs no Counter.
type memoryFiles struct {
	Files
	pages   sync.Map
	readErr error
}

func (m *memoryFiles) Read(s format.Segment, first int, pages []byte) error {
	stored, _ := m.pages.Load(s.File)
	copy(pages, stored.([]byte)[first*pageSize:])
	return m.readErr
}

func (m *memoryFiles) PageOf(s format.Segment, value uint64) (int, error) {
	stored, _ := m.pages.Load(s.File)
	return IndexOf(new(format.Layer), stored.([]byte)).Find(value), nil
}

func (m *memoryFiles) Write(_ format.Codec, s format.Segment, pages []byte, _ sorted.Index) (format.Segment, error) {
	s.File, s.Pages = format.NewID(), len(pages)/pageSize
	m.pages.Store(s.File, bytes.Clone(pages))
	return s, nil
}

func (m *memoryFiles) Path(format.Segment) string { return "memory" }
func (m *memoryFiles) Prune([]format.Layer) error { return nil }

// changeSet is a Frozen of the last change of each number.
type changeSet map[uint64]int32

func (c changeSet) Len() int     { return len(c) }
func (c changeSet) Path() string { return "changes" }
func (c changeSet) Epoch() int64 { return 0 }

func (c changeSet) Each(use func([]uint64, int32) error) error {
	sides := map[int32][]uint64{}
	for v, by := range c {
		sides[by] = append(sides[by], v)
	}
	return errors.Join(use(sides[format.Add], format.Add), use(sides[format.Remove], format.Remove))
}

// exactFilter is an Exact filter with layers and runs, and the numbers that it must hold.
type exactFilter struct {
	Contents
	job   *Job
	files *memoryFiles
	want  map[uint64]bool
}

func newExactFilter(t *testing.T, seed uint64) *exactFilter {
	settings, err := Config[string, string]{Kind: Exact.Name}.Settings()
	must(t, err)
	f := &exactFilter{files: new(memoryFiles), want: map[uint64]bool{}}
	folder := format.Folder{Dir: t.TempDir()}
	space := Space{Kind: Exact, Budget: budget.New(16 << 20), SegmentPages: 4, NewScratch: func() *osfs.Scratch { return folder.Scratch(1) }}
	f.job = &Job{Space: space, Ctx: t.Context(), Settings: settings, Files: f.files, Progress: new(Progress)}
	held := func(values []uint64, counts []uint32) error {
		clear(counts)
		for i, v := range values {
			if f.want[v] {
				counts[i] = 1
			}
		}
		return nil
	}
	r := rand.New(rand.NewPCG(seed, 1))
	for round, n := range []int{60_000, 3000, 3000, 1, 9000} {
		set := changeSet{}
		for range n {
			// The multiplier spreads the numbers over the whole range, and so over many pages.
			set[r.Uint64N(30_000)*0x9E3779B97F4A7C15] = []int32{format.Add, format.Remove}[r.IntN(2)]
		}
		if round == 0 {
			f.Layers, err = f.job.Apply(nil, set, 0)
		} else {
			var run format.Run
			run, err = f.job.NewRun(set, 0, held)
			f.Runs = append(f.Runs, run)
		}
		must(t, err)
		for v, by := range set {
			f.want[v] = by == format.Add
		}
		maps.DeleteFunc(f.want, func(_ uint64, in bool) bool { return !in })
		f.check(t)
	}
	return f
}

// check compares the numbers, and the count that the records give.
func (f *exactFilter) check(t *testing.T) {
	t.Helper()
	var got []uint64
	must(t, Drain(Stored(f.files, f.Layers, f.Runs, 0), func(r sorted.Run) error {
		got = append(got, r.Values...)
		return nil
	}))
	count := int64(format.SizeOf(f.Layers...).Keys)
	for _, r := range f.Runs {
		count += r.Net
	}
	if !slices.Equal(got, slices.Sorted(maps.Keys(f.want))) || count != int64(len(f.want)) {
		t.Fatalf("%d numbers are stored and %d counted, want %d", len(got), count, len(f.want))
	}
}

func TestJoinedRunsHoldTheSame(t *testing.T) {
	f := newExactFilter(t, 1)
	for _, from := range []int{1, 0} {
		joined, err := f.job.JoinRuns(f.Runs[from:])
		must(t, err)
		f.Runs = append(f.Runs[:from], joined)
		f.check(t)
	}
}

func TestEveryStepOfAFoldHoldsTheSame(t *testing.T) {
	f, steps := newExactFilter(t, 2), 0
	for ; len(f.Runs) > 0; steps++ {
		var err error
		f.Layers, f.Runs, err = f.job.FoldStep(f.Layers, f.Runs, 4*pageSize)
		must(t, err)
		f.check(t)
	}
	if steps < 3 {
		t.Errorf("the fold took only %d steps", steps)
	}
}

func TestSetOperationsReadTheSourcesRuns(t *testing.T) {
	source := newExactFilter(t, 3)
	for name, c := range map[string]struct {
		apply func(*Job, []format.Layer, Contents) ([]format.Layer, error)
		keeps func(mine, theirs bool) bool
	}{
		"union":     {(*Job).Join, func(mine, theirs bool) bool { return mine || theirs }},
		"intersect": {(*Job).Intersect, func(mine, theirs bool) bool { return mine && theirs }},
		"subtract":  {(*Job).Subtract, func(mine, theirs bool) bool { return mine && !theirs }},
	} {
		t.Run(name, func(t *testing.T) {
			f := newExactFilter(t, 4)
			for file, pages := range source.files.pages.Range {
				f.files.pages.Store(file, pages)
			}
			layers, err := f.job.ApplyRest(f.Layers, Contents{Runs: f.Runs})
			must(t, err)
			layers, err = c.apply(f.job, layers, source.Contents)
			must(t, err)
			mine := maps.Clone(f.want)
			maps.Copy(f.want, source.want)
			maps.DeleteFunc(f.want, func(v uint64, _ bool) bool { return !c.keeps(mine[v], source.want[v]) })
			f.Contents = Contents{Layers: layers}
			f.check(t)
		})
	}
}

func TestUnreadableRunFailsTheJob(t *testing.T) {
	f := newExactFilter(t, 5)
	f.files.readErr = errors.New("unreadable")
	_, joinErr := f.job.JoinRuns(f.Runs)
	_, _, foldErr := f.job.FoldStep(nil, f.Runs, 1<<30)
	if !errors.Is(joinErr, f.files.readErr) || !errors.Is(foldErr, f.files.readErr) {
		t.Errorf("the join gives %v, and the fold %v", joinErr, foldErr)
	}
}
