package storetest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/cpu"
)

func TestCallersMemoryIsLeftAlone(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		f := Create(t, NewStore(t), "f", filterstore.Config{Kind: kind})
		l, err := f.NewLoader()
		Must(t, err)
		for i, add := range []func([][]byte) error{f.AddBatch, l.AddBatch, func(k [][]byte) error { return f.Add(k[0]) }} {
			keys := KeyRange(100*i, 100*i+100-99*(i/2))
			before := bytes.Join(keys, nil)
			if Must(t, add(keys)); !bytes.Equal(before, bytes.Join(keys, nil)) {
				t.Error("keys were changed")
			}
			for _, key := range keys {
				clear(key)
			}
		}
		Must(t, l.Commit())
		WantAll(t, f, KeyRange(0, 201))
	})
}

func TestLookupsAllocateNothing(t *testing.T) {
	if cpu.Race {
		t.Skip("sync.Pool drops its contents under the race detector")
	}
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		f, keys := Create(t, OpenStore(t, t.TempDir(), Options{Manual: true}), "f", filterstore.Config{Kind: kind}), KeyRange(0, 70_000)
		Load(t, f, keys[:50_000])
		Must(t, f.AddBatch(keys[50_000:60_000]))
		dst, numbers, texts := make([]bool, len(keys)), make([]uint64, 100), slices.Repeat([]string{"1"}, 100)
		allocs := testing.AllocsPerRun(20, func() {
			onStack := [3]byte{'1', '2', '3'}
			_, err1 := f.Has(onStack[:])
			_, err2 := f.HasString("123")
			_, err3 := f.HasUint64(123)
			_, err4 := f.HasBatch(dst, keys[:100])
			_, err5 := f.HasBatch(dst, keys)
			_, err6 := f.HasUint64Batch(dst, numbers)
			_, err7 := f.HasStringBatch(dst, texts)
			change := f.RemoveIfPresent
			if !Removes(kind) {
				change = f.AddIfNew
			}
			_, err8 := change(keys[0])
			Must(t, errors.Join(err1, err2, err3, err4, err5, err6, err7, err8, f.Add(onStack[:])))
		})
		if allocs > 0 {
			t.Errorf("%v allocations", allocs)
		}
	})
}

func TestKeyTypesApplyToEveryCall(t *testing.T) {
	s := NewStore(t)
	for keys, spellings := range map[filterstore.KeyType][2]string{
		"caseless": {"Straße@Example.ORG", "strasse@example.org"},
		"hex:4":    {"AB12", "ab12"},
		"int":      {"007", "7"},
		"phone:CN": {"138 0013 8000", "+86 13800138000"},
	} {
		Must(t, Create(t, s, string(keys), filterstore.Config{Keys: keys}).AddString(spellings[0]))
		var f *filterstore.Filter
		s, f = Reopen(t, s, string(keys))
		WantAll(t, f, [][]byte{[]byte(spellings[1])})
	}
	f, err := s.Filter("phone:CN")
	Must(t, err)
	british, err := f.InRegion("GB")
	Must(t, err)
	Must(t, british.AddString("020 7946 0123"))
	WantAll(t, f, [][]byte{[]byte("+442079460123")})
	WantAll(t, british, [][]byte{[]byte("0086 13800138000")})
}

func TestNumberIsItsDecimalText(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		f := Create(t, NewStore(t), "f", filterstore.Config{Kind: kind, FPRate: 1e-9})
		Must(t, errors.Join(f.AddUint64(0), f.AddUint64Batch([]uint64{1<<64 - 1}), f.AddString("42")))
		for range 2 {
			WantAll(t, f, [][]byte{[]byte("0"), []byte("18446744073709551615")})
			if got, err := f.HasUint64Batch(nil, []uint64{42, 43}); err != nil || !slices.Equal(got, []bool{true, false}) {
				t.Errorf("got %v, %v", got, err)
			}
			Merge(t, f)
		}
	})
}

func TestBadKeyChangesNothing(t *testing.T) {
	f, keys := Create(t, NewStore(t), "f", filterstore.Config{Kind: filterstore.Exact}), KeyRange(0, wholeBatch+5000)
	keys[wholeBatch+7], keys[wholeBatch+4000] = []byte("seven"), nil
	l, err := f.NewLoader()
	Must(t, err)
	found, hasErr := f.HasBatch(nil, keys)
	added, addErr := f.AddIfNewBatch(nil, keys)
	for _, err := range []error{hasErr, addErr, f.AddBatch(keys), l.AddBatch(keys)} {
		if bad, ok := errors.AsType[*filterstore.KeyError](err); !ok || bad.Index != wholeBatch+7 || !errors.Is(err, filterstore.ErrBadKey) {
			t.Errorf("got %#v", err)
		}
	}
	if Must(t, l.Commit()); StatsOf(t, f).Count != 0 || len(found)+len(added) != 0 {
		t.Errorf("%d keys, %d answers", StatsOf(t, f).Count, len(found)+len(added))
	}
}

func TestKindsRefuseWhatTheyLack(t *testing.T) {
	s := NewStore(t)
	bloom, counting := Create(t, s, "b", filterstore.Config{}), Create(t, s, "c", filterstore.Config{Kind: filterstore.Counting})
	err := bloom.Remove(nil)
	if WantError(t, err, errors.ErrUnsupported); !strings.Contains(err.Error(), "Counting and Exact") {
		t.Errorf("%q does not name the kinds that remove", err)
	}
	_, err = counting.AddIfNew(nil)
	WantError(t, err, errors.ErrUnsupported)
	WantError(t, counting.Intersect(t.Context(), counting), errors.ErrUnsupported)
	for _, err = range bloom.Numbers() {
		break
	}
	WantError(t, err, errors.ErrUnsupported)
}

func TestTyped(t *testing.T) {
	type point struct{ x, y uint32 }
	f := filterstore.NewTyped(Create(t, NewStore(t), "f", filterstore.Config{Kind: filterstore.Counting}), func(dst []byte, p point) []byte {
		return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, p.x), p.y)
	})
	Must(t, errors.Join(f.Add(point{1, 2}), f.AddBatch([]point{{3, 4}, {5, 6}}), f.Remove(point{3, 4})))
	got, err := f.HasBatch(nil, []point{{1, 2}, {2, 1}, {3, 4}, {5, 6}})
	if one, _ := f.Has(point{5, 6}); err != nil || !one || !slices.Equal(got, []bool{true, false, false, true}) {
		t.Errorf("got %v, %v, %v", got, one, err)
	}
}

func TestFormsOfOneKeyAgree(t *testing.T) {
	f := Create(t, NewStore(t), "f", filterstore.Config{Kind: filterstore.Exact})
	texts := strings.Fields(string(bytes.Join(KeyRange(0, 700), []byte(" "))))
	Must(t, f.AddStringBatch(texts[:600]))
	l, err := f.NewLoader()
	Must(t, errors.Join(err, l.RemoveUint64Batch([]uint64{13e9}), l.Commit()))
	Must(t, errors.Join(f.RemoveUint64(13e9+3), f.RemoveString(texts[2]), f.RemoveUint64Batch([]uint64{13e9 + 9})))
	old, err1 := f.AddIfNewString(texts[4])
	fresh, err2 := f.AddIfNewUint64(13e9 + 3*600)
	found, err3 := f.HasStringBatch(nil, texts)
	Must(t, errors.Join(err1, err2, err3))
	if old || !fresh || slices.Index(found, true) != 4 || slices.Index(found[4:], false) != 597 {
		t.Errorf("AddIfNew gave %v and %v; found %v", old, fresh, found)
	}
	texts[555] = "x"
	if bad, ok := errors.AsType[*filterstore.KeyError](f.AddStringBatch(texts)); !ok || bad.Index != 555 {
		t.Errorf("got %#v", bad)
	}
}

func TestRangesOfAddresses(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		f := Create(t, NewStore(t), "f", filterstore.Config{Kind: kind, Keys: "ipv4", FPRate: 1e-9})
		found := func(addresses string) int { return Hits(t, f, bytes.Fields([]byte(addresses))) }
		Load(t, f, bytes.Fields([]byte("10.1.0.0/16 192.0.2.7")))
		Must(t, f.AddString("198.51.100.0/30"))
		WantError(t, f.AddStringBatch([]string{"203.0.113.0/24", "nonsense"}), filterstore.ErrBadKey)
		if in, out := found("10.1.0.0 10.1.255.255 192.0.2.7 198.51.100.3"), found("10.2.0.0 198.51.100.4 203.0.113.1"); in != 4 || out != 0 {
			t.Errorf("%d of 4 addresses inside the ranges are found, and %d outside", in, out)
		}
		_, err := f.HasString("10.1.0.0/16")
		if WantError(t, err, filterstore.ErrBadKey); Removes(kind) {
			Must(t, f.RemoveString("10.1.2.0/24"))
			if n := found("10.1.1.255 10.1.2.0 10.1.2.255 10.1.3.0"); n != 2 {
				t.Errorf("%d addresses are found at the ends of a removed range", n)
			}
		}
	})
}

// wholeBatch is the most keys that the engine parses at once.
const wholeBatch = 128 << 10
