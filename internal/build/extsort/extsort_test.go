package extsort

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/osfs"
)

// fakeFile is a Scratch in memory that can be made to fail.
type fakeFile struct {
	mu                sync.Mutex
	data              []byte
	readErr, writeErr error
}

func (f *fakeFile) open() (Scratch, error) { return f, nil }

func (f *fakeFile) WriteAt(p []byte, at int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.writeErr != nil {
		return 0, f.writeErr
	}
	f.data = append(f.data, make([]byte, max(0, int(at)+len(p)-len(f.data)))...)
	return copy(f.data[at:], p), nil
}

func (f *fakeFile) ReadAt(p []byte, at int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.readErr != nil {
		return 0, f.readErr
	}
	if n := copy(p, f.data[min(int(at), len(f.data)):]); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

var shapes = map[string]func(r *rand.Rand, i, n uint64) uint64{
	"dense":      func(r *rand.Rand, _, n uint64) uint64 { return 1e10 + r.Uint64N(n) },
	"top":        func(r *rand.Rand, _, n uint64) uint64 { return math.MaxUint64 - r.Uint64N(n) },
	"sparse":     func(r *rand.Rand, _, n uint64) uint64 { return r.Uint64N(140 * n) },
	"wide":       func(r *rand.Rand, _, _ uint64) uint64 { return r.Uint64() },
	"clustered":  func(r *rand.Rand, _, _ uint64) uint64 { return r.Uint64N(5)<<60 + r.Uint64N(9000) },
	"any scale":  func(r *rand.Rand, _, _ uint64) uint64 { return r.Uint64() >> r.UintN(64) },
	"one value":  func(*rand.Rand, uint64, uint64) uint64 { return 7 },
	"two values": func(r *rand.Rand, _, _ uint64) uint64 { return -r.Uint64N(2) },
	"ascending":  func(_ *rand.Rand, i, _ uint64) uint64 { return i },
	"descending": func(_ *rand.Rand, i, n uint64) uint64 { return (n - i) / 2 * 1000 },
}

func generate(shape string, n int) []uint64 {
	rng, values, draw := rand.New(rand.NewPCG(3, 4)), make([]uint64, n), shapes[shape]
	for i := range values {
		values[i] = draw(rng, uint64(i), uint64(n))
	}
	return values
}

func addAll(s *Sorter, values []uint64) error {
	for batch := range slices.Chunk(values, 3001) {
		if err := s.Add(batch); err != nil {
			return err
		}
	}
	return nil
}

// drain returns a whole pass, with each value as often as its count says.
func drain(s *Sorter) (all []uint64, err error) {
	next, err := s.Sorted()
	for err == nil {
		var r sorted.Run
		if r, err = next(); len(r.Values) == 0 {
			break
		}
		for i, v := range r.Values {
			if len(all) > 0 && v <= all[len(all)-1] {
				return nil, fmt.Errorf("%d follows %d", v, all[len(all)-1])
			}
			for range r.Count(i) {
				all = append(all, v)
			}
		}
	}
	return all, err
}

func TestSortsEveryShape(t *testing.T) {
	for shape := range shapes {
		for _, n := range []int{0, 1, 30, 16_000, 200_000} {
			values := generate(shape, n)
			want := map[bool][]uint64{true: slices.Sorted(slices.Values(values))}
			want[false] = slices.Compact(slices.Clone(want[true]))
			for _, words := range []int{MinMemory, 300_001, 410_000} {
				for multiset, want := range want {
					memory := slices.Repeat([]uint64{0xdeadbeefdeadbeef}, words)
					s := New(memory, new(fakeFile).open, multiset)
					if err := addAll(s, values); err != nil || s.Len() != uint64(n) {
						t.Fatal(s.Len(), err)
					}
					for pass := range 2 {
						if got, err := drain(s); err != nil || !slices.Equal(got, want) {
							t.Fatalf("%s, %d values, %d words, multiset %v, pass %d: got %d values, want %d; %v",
								shape, n, words, multiset, pass, len(got), len(want), err)
						}
					}
					s.Close()
				}
			}
		}
	}
}

func TestThousandRunsReuseScratch(t *testing.T) {
	const n = 8 << 20
	var file fakeFile
	s := New(make([]uint64, MinMemory), file.open, true)
	defer s.Close()
	if err := addAll(s, generate("dense", n)); err != nil {
		t.Fatal(err)
	}
	s.workers.Wait()
	runs, size := len(s.runs), len(file.data)
	all, err := drain(s)
	if err != nil || len(all) != n || runs < 1000 || len(file.data) > size*11/10 {
		t.Fatalf("%d values from %d runs, scratch grew from %d to %d: %v", len(all), runs, size, len(file.data), err)
	}
}

func TestSmallInputTouchesLittle(t *testing.T) {
	memory := make([]uint64, 1<<20)
	s := New(memory, func() (Scratch, error) { return nil, errors.New("opened") }, false)
	defer s.Close()
	if err := s.Add(generate("wide", 1000)); err != nil {
		t.Fatal(err)
	}
	if _, err := drain(s); err != nil {
		t.Fatal(err)
	}
	if touched := slices.DeleteFunc(slices.Clone(memory), func(w uint64) bool { return w == 0 }); len(touched) > 2000 {
		t.Fatalf("%d words written", len(touched))
	}
}

func TestScratchFaults(t *testing.T) {
	broken := errors.New("broken disk")
	for name, c := range map[string]struct {
		spoil func(f *fakeFile, blockSize int)
		want  error
	}{
		"write":   {func(f *fakeFile, _ int) { f.writeErr = broken }, broken},
		"read":    {func(f *fakeFile, _ int) { f.readErr = broken }, broken},
		"flipped": {func(f *fakeFile, size int) { f.data[3*size+100] ^= 1 }, ErrDamaged},
		"zeroed":  {func(f *fakeFile, size int) { clear(f.data[size : 2*size]) }, ErrDamaged},
		"moved":   {func(f *fakeFile, size int) { copy(f.data[:size], f.data[size:]) }, ErrDamaged},
		"cut":     {func(f *fakeFile, size int) { f.data = f.data[:size+50] }, ErrDamaged},
	} {
		for _, n := range []int{30_000, 200_000} { // one merge, and several
			var file fakeFile
			s := New(make([]uint64, MinMemory), file.open, false)
			if err := addAll(s, generate("wide", n)); err != nil {
				t.Fatal(err)
			}
			s.workers.Wait()
			c.spoil(&file, 8*s.file.blockWords)
			if _, err := drain(s); !errors.Is(err, c.want) {
				t.Errorf("%s, %d values: %v, want %v", name, n, err, c.want)
			}
			s.Close()
		}
	}
	for _, open := range []func() (Scratch, error){
		func() (Scratch, error) { return nil, broken },
		(&fakeFile{writeErr: broken}).open,
	} {
		s := New(make([]uint64, MinMemory), open, false)
		addErr := addAll(s, generate("wide", 50_000))
		if _, err := s.Sorted(); !errors.Is(addErr, broken) || !errors.Is(err, broken) {
			t.Errorf("Add: %v; Sorted: %v", addErr, err)
		}
		s.Close()
	}
}

func TestMisuseIsAnError(t *testing.T) {
	if err := New(make([]uint64, 10), nil, false).Add(nil); err == nil {
		t.Error("too little memory was accepted")
	}
	for _, n := range []int{10, 60_000} {
		s := New(make([]uint64, MinMemory), new(fakeFile).open, false)
		if err := addAll(s, generate("wide", n)); err != nil {
			t.Fatal(err)
		}
		first, err1 := s.Sorted()
		second, err2 := s.Sorted()
		if err := errors.Join(err1, err2); err != nil {
			t.Fatal(err)
		}
		if _, err := first(); err == nil {
			t.Error("an ended pass gave no error")
		}
		if s.Add([]uint64{1}) == nil {
			t.Error("Add after Sorted gave no error")
		}
		s.Close()
		s.Close()
		if _, err := second(); err == nil {
			t.Error("a pass outlived Close")
		}
	}
}

// BenchmarkLoad measures from Add to emitted pages, in 176 MiB.
func BenchmarkLoad(b *testing.B) {
	for _, shape := range []string{"dense", "sparse", "wide"} {
		for _, n := range []int{1e6, 50e6} {
			b.Run(fmt.Sprintf("%s/%dM", shape, n/1e6), func(b *testing.B) {
				values, multiset := generate(shape, n), shape == "wide"
				file, err := os.Create(filepath.Join(b.TempDir(), "scratch"))
				if err != nil {
					b.Fatal(err)
				}
				defer file.Close()
				for b.Loop() {
					memory, err := osfs.Memory(176 << 20)
					if err != nil {
						b.Fatal(err)
					}
					words := unsafe.Slice((*uint64)(unsafe.Pointer(&memory.Data[0])), len(memory.Data)/8)
					s := New(words, func() (Scratch, error) { return file, nil }, multiset)
					addErr := addAll(s, values)
					source, err := s.Sorted()
					if multiset {
						source = sorted.Map(sorted.NewStream(source), uint64(n)*111)
					}
					e := sorted.Editor{Multiset: multiset, Emit: func(*sorted.Page) error { return nil }}
					if err := errors.Join(addErr, err, e.Edit(nil, sorted.NewStream(source), nil, math.MaxUint64), e.Flush()); err != nil {
						b.Fatal(err)
					}
					s.Close()
					memory.Close()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(n), "ns/key")
			})
		}
	}
}
