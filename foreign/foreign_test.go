package foreign_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/filterstore/filterstore/foreign"
)

var funnels = map[string]foreign.Funnel{
	"guava":           foreign.FunnelString,
	"guava-mitz32":    foreign.FunnelString,
	"guava-long":      foreign.FunnelLong,
	"guava-bytes":     foreign.FunnelBytes,
	"bits-and-blooms": "",
	"dcso":            "",
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func golden(name string) []byte { return must(os.ReadFile("testdata/" + name + ".bin")) }

func gzipped(data []byte) []byte {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	must(w.Write(data))
	w.Close()
	return buf.Bytes()
}

func patched(data []byte, at int, with ...byte) []byte {
	data = bytes.Clone(data)
	copy(data[at:], with)
	return data
}

func bitsAndBloomsFile(m, k, length uint64, words []byte) []byte {
	return append(must(binary.Append(nil, binary.BigEndian, []uint64{m, k, length})), words...)
}

func save(tb testing.TB, data []byte) string {
	path := filepath.Join(tb.TempDir(), "filter")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

func open(tb testing.TB, path string, funnel foreign.Funnel) *foreign.Filter {
	tb.Helper()
	f, err := foreign.Open(path, &foreign.Options{Funnel: funnel})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { f.Close() })
	return f
}

// recorded returns the library's own answers for a golden file.
func recorded(name string) (keys [][]byte, answers []bool) {
	for line := range bytes.Lines(must(os.ReadFile("testdata/" + name + ".tsv"))) {
		key := line[2 : len(line)-1]
		if name == "guava-bytes" {
			key = must(hex.AppendDecode(nil, key))
		}
		keys, answers = append(keys, key), append(answers, line[0] == '1')
	}
	return keys, answers
}

// checkAnswers compares data's answers with those recorded for the golden file.
func checkAnswers(t *testing.T, name string, data []byte) {
	t.Helper()
	f := open(t, save(t, data), funnels[name])
	keys, want := recorded(name)
	for i, key := range keys {
		if got, err := f.Has(key); err != nil || got != want[i] {
			t.Errorf("Has(%q) = %v, %v", key, got, err)
		}
	}
	keys, want = slices.Repeat(keys, 5), slices.Repeat(want, 5) // several groups
	got, err := f.HasBatch(slices.Repeat([]bool{true}, len(keys)), keys)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("HasBatch = %v, %v; want %v", got, err, want)
	}
	if n := testing.AllocsPerRun(5, func() { must(f.HasBatch(got, keys)); must(f.Has(keys[0])) }); n != 0 {
		t.Errorf("lookups allocate %v times", n)
	}
}

func TestSameAnswersAsTheLibrary(t *testing.T) {
	for name := range funnels {
		t.Run(name, func(t *testing.T) { checkAnswers(t, name, golden(name)) })
		t.Run(name+".gz", func(t *testing.T) { checkAnswers(t, name, gzipped(golden(name))) })
	}
	t.Run("dcso with attached data", func(t *testing.T) {
		data := append(golden("dcso"), "attached"...)
		checkAnswers(t, "dcso", data)
		checkAnswers(t, "dcso", gzipped(data))
	})
	t.Run("little-endian bitset", func(t *testing.T) {
		data := golden("bits-and-blooms")
		for word := range slices.Chunk(data[16:], 8) {
			slices.Reverse(word)
		}
		checkAnswers(t, "bits-and-blooms", data)
	})
}

func TestBitsPastTheStoredLengthAreZero(t *testing.T) {
	// With m = 73 and k = 6, the highest position of "hello" is 65.
	for length, want := range map[uint64]bool{0: false, 64: false, 65: false, 66: true, 200: true} {
		ones := bytes.Repeat([]byte{0xff}, int(length+63)/64*8)
		f := open(t, save(t, bitsAndBloomsFile(73, 6, length, ones)), "")
		if got := must(f.Has([]byte("hello"))); got != want {
			t.Errorf("length %d: got %v", length, got)
		}
		if got := f.Info(); got != (foreign.Info{Format: foreign.BitsAndBlooms, Bits: 73, Probes: 6}) {
			t.Errorf("Info = %+v", got)
		}
	}
}

func TestBadFiles(t *testing.T) {
	packed := gzipped(golden("dcso"))
	cases := map[string][]byte{
		"text":             []byte("alice\nbob\n"),
		"json":             []byte(`{"m":73,"k":6,"b":""}`),
		"zeros":            make([]byte, 4096),
		"no words":         {1, 5, 0, 0, 0, 0},
		"negative length":  patched(golden("guava"), 2, 0x80),
		"two filters":      slices.Repeat(golden("guava"), 2),
		"no probes":        bitsAndBloomsFile(64, 0, 64, make([]byte, 8)),
		"endless probes":   bitsAndBloomsFile(64, 1<<40, 64, make([]byte, 8)),
		"overflowing size": bitsAndBloomsFile(64, 1, 1<<64-1, nil),
		"gzip cut":         packed[:len(packed)-1],
		"gzip header cut":  packed[:5],
		"gzip checksum":    patched(packed, len(packed)-8, ^packed[len(packed)-8]),
		"gzip huge claim":  gzipped(patched(golden("dcso"), 38, 1)),
		"gzip short":       gzipped(golden("dcso")[:100]),
	}
	for name := range funnels {
		data := golden(name)
		for _, size := range []int{0, 3, 40, len(data) - 1} {
			cases[name+" cut to "+strconv.Itoa(size)] = data[:size]
		}
	}
	for name, data := range cases {
		path := save(t, data)
		if _, err := foreign.Open(path, nil); !errors.Is(err, foreign.ErrCorrupt) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want ErrCorrupt naming the file", name, err)
		}
	}
	if _, err := foreign.Open("testdata/missing", nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: %v", err)
	}
	if _, err := foreign.Open("testdata", nil); err == nil {
		t.Error("opened a directory")
	}
}

func TestFunnelMustFitTheFile(t *testing.T) {
	for name, funnel := range map[string]foreign.Funnel{"guava": "", "guava-long": "int", "dcso": "string", "bits-and-blooms": "long"} {
		if _, err := foreign.Open("testdata/"+name+".bin", &foreign.Options{Funnel: funnel}); !errors.Is(err, foreign.ErrFunnel) {
			t.Errorf("%s with funnel %q: %v", name, funnel, err)
		}
	}
}

func TestBadLongKey(t *testing.T) {
	f := open(t, "testdata/guava-long.bin", foreign.FunnelLong)
	for _, bad := range []string{"", "x", "1.0", " 1", "9223372036854775808"} {
		keys := append(slices.Repeat([][]byte{[]byte("-1")}, 300), []byte(bad))
		got, err := f.HasBatch(nil, keys)
		if e, ok := errors.AsType[*foreign.KeyError](err); !ok || e.Index != 300 || e.Key != bad || len(got) != 0 {
			t.Errorf("%q: %d answers, %v", bad, len(got), err)
		}
		if _, err := f.Has([]byte(bad)); err == nil {
			t.Errorf("Has(%q) gave an answer", bad)
		}
	}
}

func TestFileChangedWhileOpen(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be cut")
	}
	size := 3 * os.Getpagesize()
	full := bitsAndBloomsFile(uint64(8*size), 3, uint64(8*size), bytes.Repeat([]byte{0xff}, size))
	zeroTail := patched(full, size, make([]byte, 24)...)
	for name, c := range map[string]struct{ before, after []byte }{
		"emptied":          {full, nil},
		"cut in mid-page":  {full, full[:size/2]},
		"last byte lost":   {full, full[:len(full)-1]},
		"last page blank":  {zeroTail, zeroTail[:size-1]},
		"another geometry": {full, patched(full, 15, 4)},
	} {
		path := save(t, c.before)
		f := open(t, path, "")
		if err := os.WriteFile(path, c.after, 0o600); err != nil {
			t.Fatal(err)
		}
		_, errOne := f.Has([]byte("a"))
		_, errBatch := f.HasBatch(nil, [][]byte{[]byte("a")})
		if !errors.Is(errOne, foreign.ErrCorrupt) || !errors.Is(errBatch, foreign.ErrCorrupt) {
			t.Errorf("%s: %v; %v", name, errOne, errBatch)
		}
	}
}

func TestCloseBesideLookups(t *testing.T) {
	temp := t.TempDir()
	path := save(t, gzipped(bitsAndBloomsFile(64, 3, 64, bytes.Repeat([]byte{0xff}, 8))))
	t.Setenv("TMPDIR", temp)
	f := open(t, path, "")
	var started, done sync.WaitGroup
	for range 4 {
		started.Add(1)
		done.Go(func() {
			found, err := f.Has(nil)
			started.Done()
			for found {
				found, err = f.Has(nil)
			}
			if !errors.Is(err, fs.ErrClosed) {
				t.Errorf("lookups ended with %v", err)
			}
		})
	}
	started.Wait()
	if err := f.Close(); err != nil {
		t.Error(err)
	}
	done.Wait()
	if left := must(os.ReadDir(temp)); len(left) != 0 {
		t.Errorf("left behind: %v", left)
	}
}

func FuzzOpen(f *testing.F) {
	for _, data := range [][]byte{
		patched(golden("guava")[:14], 2, 0, 0, 0, 1),
		patched(golden("dcso")[:64], 32, 72, 0),
		bitsAndBloomsFile(73, 6, 64, golden("dcso")[48:56]),
	} {
		f.Add(data, []byte("12"))
		f.Add(gzipped(data), []byte("hello"))
	}
	f.Fuzz(func(t *testing.T, data, key []byte) {
		path := save(t, data)
		filter, err := foreign.Open(path, nil)
		if errors.Is(err, foreign.ErrFunnel) {
			filter, err = foreign.Open(path, &foreign.Options{Funnel: foreign.FunnelBytes})
		}
		if errors.Is(err, foreign.ErrCorrupt) {
			return
		}
		defer must(filter, err).Close()
		if must(filter.Has(key)) != must(filter.HasBatch(nil, [][]byte{key}))[0] {
			t.Error("Has and HasBatch disagree")
		}
	})
}

// BenchmarkLookup asks a half-full filter of 128 MiB for absent keys.
func BenchmarkLookup(b *testing.B) {
	words := make([]byte, 128<<20)
	must(rand.NewChaCha8([32]byte{}).Read(words))
	f := open(b, save(b, bitsAndBloomsFile(1<<30, 7, 1<<30, words)), "")
	keys := make([][]byte, 1<<20)
	for i := range keys {
		keys[i] = strconv.AppendInt(nil, 13e9+int64(i), 10)
	}
	dst := must(f.HasBatch(nil, keys))
	b.Run("Has", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			must(f.Has(keys[i%len(keys)]))
		}
	})
	b.Run("HasBatch", func(b *testing.B) {
		for b.Loop() {
			must(f.HasBatch(dst, keys))
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(keys)), "ns/key")
	})
}
