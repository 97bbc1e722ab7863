package keyhash

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
)

func reference(key []byte) uint64 { return remix(xxhash.Sum64(key)) }

// randomKeys returns keys that lie end to end, as the lines of a file do.
func randomKeys(count, shortest, longest int) [][]byte {
	source := rand.NewChaCha8([32]byte{byte(count), byte(shortest), byte(longest)})
	random := rand.New(source)
	text := make([]byte, count*longest)
	_, _ = source.Read(text) // never fails
	keys := make([][]byte, count)
	for i := range keys {
		n := shortest + random.IntN(longest-shortest+1)
		keys[i], text = text[:n], text[n:]
	}
	return keys
}

func checkKeys(t *testing.T, keys [][]byte) {
	t.Helper()
	got := make([]uint64, len(keys)+1)
	SumBatch(got, keys)
	for i, key := range keys {
		if want := reference(key); got[i] != want || Sum(key) != want {
			t.Fatalf("key %d of %d, %d bytes: batch %x, single %x, want %x", i, len(keys), len(key), got[i], Sum(key), want)
		}
	}
	if got[len(keys)] != 0 {
		t.Fatal("wrote past the last key")
	}
}

func TestValuesArePinned(t *testing.T) {
	got := fmt.Sprintf("%x %x %x %x", Sum(nil), Sum([]byte("13800138000")),
		Sum([]byte("123e4567-e89b-12d3-a456-426614174000")), SumUint64(13800138000))
	if got != "ca02c56398b69db 1490828c61e11936 1c484713b25a5698 d3cb8a08c2650fae" {
		t.Errorf("got %s", got)
	}
}

func TestKeysMatchXXH64(t *testing.T) {
	for n := range 300 {
		checkKeys(t, randomKeys(17, n, n))
		checkKeys(t, randomKeys(n, 0, n))
	}
	checkKeys(t, randomKeys(10_000, 0, 40))
	checkKeys(t, randomKeys(10_000, 0, 260))
	checkKeys(t, make([][]byte, 16))
}

func TestNumbersMatchXXH64(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, count := range []int{0, 1, 7, 8, 9, 31, 10_001} {
		numbers := make([]uint64, count+1)
		for i := range numbers {
			numbers[i] = random.Uint64() >> random.IntN(65)
		}
		got := slices.Clone(numbers)
		SumUint64Batch(got[:count])
		for i, n := range numbers[:count] {
			if want := reference(binary.LittleEndian.AppendUint64(nil, n)); got[i] != want || SumUint64(n) != want {
				t.Fatalf("%d: batch %x, single %x, want %x", n, got[i], SumUint64(n), want)
			}
		}
		if got[count] != numbers[count] {
			t.Fatal("wrote past the last number")
		}
	}
}

func BenchmarkSum(b *testing.B) {
	dst := make([]uint64, 4096)
	run := func(name string, hashAll func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				hashAll()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(dst)), "ns/key")
		})
	}
	for _, size := range [][2]int{{8, 8}, {11, 11}, {24, 24}, {5, 31}, {36, 36}, {10, 100}} {
		keys := randomKeys(len(dst), size[0], size[1])
		name := fmt.Sprintf("%d-%d/", size[0], size[1])
		run(name+"batch", func() { SumBatch(dst, keys) })
		run(name+"single", func() { sumEach(dst, keys) })
	}
	run("uint64/batch", func() { SumUint64Batch(dst) })
	run("uint64/single", func() { sumEachUint64(dst) })
}
