package redisfilter

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
)

// TestLayoutIsPinned uses a filter that is spelt out as the first release stores
// it. Clients of many releases share a filter, so a change needs a new layoutVersion.
func TestLayoutIsPinned(t *testing.T) {
	const (
		head = "filterstore:{a+b%3A%7B%C3%BC%7D~"
		text = `{"format":1,"codec":1,"hash":1,"id":77,"name":"a b:{ü}~","kind":"bloom","keys":"bytes","keyRule":"AQ==","capacity":1000,"fpRate":0.000001,` +
			`"layers":[{"bloom":{"segments":2,"pages":1025,"lines":2,"limit":1000000,"rate":9e-7},` +
			`"segments":[{"file":35,"pages":1025},{"file":1295,"pages":1025}]}]}`
	)
	s := alone(t)
	admin := s.servers[0].Admin
	settings := map[string]string{
		"layout": "1", "stamp": "abc", "version": "3", "contents": "def", "expires": "0",
		"record": string(binary.LittleEndian.AppendUint32(nil, damage.Sum([]byte(text)))) + text,
	}
	inventory := map[string]string{"live": "77", "z": "1025", "zz": "1025"}
	shards := map[string]int{":z:0}": 1023, ":z:1}": 2, ":zz:0}": 1023, ":zz:1}": 2}
	ok(t, admin.HSet(ctx, head+"}:settings", settings).Err())
	ok(t, admin.HSet(ctx, head+"}:inventory", inventory).Err())
	for name, pages := range shards {
		ok(t, admin.Set(ctx, head+name, make([]byte, pages*4096+9), 0).Err())
	}

	f, keys := must(s.store().Filter(ctx, "a b:{ü}~")), numbered("k", 5000)
	must(f.AddIfNewBatch(ctx, nil, keys))
	ok(t, f.view.Load().fence(ctx, *f.view.Load().newest()))
	ok(t, f.ExpireAt(ctx, time.UnixMilli(1e13)))
	wantAll(t, f, keys)
	var got []string
	for _, name := range slices.Sorted(maps.Keys(shards)) {
		data := must(admin.Get(ctx, head+name).Bytes())
		data[len(data)-1] = 0 // the run is random, and the first release ignores it
		got = append(got, fmt.Sprintf("%s %.8x %x", name, sha256.Sum256(data), data[len(data)-9:]))
	}
	if want := []string{
		":z:0} b2466f6386b34180 d79b00000400000000", ":z:1} eb16d1a8cf4198d4 500000000400000000",
		":zz:0} a0900008c9a10d93 ba9b00000400000000", ":zz:1} 1f55062eace7cf7e 700000000400000000",
	}; !slices.Equal(got, want) {
		t.Errorf("the shards are %q", got)
	}
	written := must(admin.HGetAll(ctx, head+"}:settings").Result())
	settings["stamp"], settings["version"], settings["expires"] = written["stamp"], "4", "10000000000000"
	settings["history"] = written["history"] // which it also ignores
	if !maps.Equal(written, settings) || !maps.Equal(must(admin.HGetAll(ctx, head+"}:inventory").Result()), inventory) || len(s.keys()) != 6 {
		t.Errorf("the settings are %q, among %q", written, s.keys())
	}
	if lease := f.place.lease; lease != head+"}:lease" {
		t.Errorf("the lease is %s", lease)
	}
}

func TestNewerLayoutIsLeftAlone(t *testing.T) {
	s := alone(t)
	f, local := s.create("f", filterstore.Config{}), localFilter(t, filterstore.Config{}, nil, nil)
	admin, store := s.servers[0].Admin, s.store()
	ok(t, admin.HSet(ctx, f.place.settings, "layout", layoutVersion+1, "stamp", "newer").Err())
	for range 2 { // with a record that would pass for one of this layout, and with none
		before := s.keys()
		for _, err := range []error{
			errOf(f.Has(ctx, nil)), f.Add(ctx, nil), f.ExpireAt(ctx, time.Now()), store.DeleteFilter(ctx, "f"),
			errOf(store.CreateFilter(ctx, "f", filterstore.Config{})), errOf(store.Replace(ctx, "f", local)), errOf(store.Union(ctx, "f", local)),
		} {
			if wantError(t, err, filterstore.ErrVersion); !strings.Contains(err.Error(), "layout version 2") || !slices.Equal(s.keys(), before) {
				t.Fatalf("%v, and Redis went from %q to %q", err, before, s.keys())
			}
		}
		ok(t, admin.HDel(ctx, f.place.settings, "record").Err())
	}
}

// TestLimitsKeepTheRate fills every shard of a fixed filter to its limit, as endless adds would.
func TestLimitsKeepTheRate(t *testing.T) {
	for _, target := range []float64{0.5, 0.1, 1e-2, 1e-4, 1e-6, 1e-9, 1e-11} {
		for capacity := uint64(1); capacity < 1e10; capacity = 3*capacity + 1 {
			settings := format.Settings{Kind: build.Bloom.Name, Capacity: capacity, FPRate: target, Fixed: true}
			if settings.Goal().Check() != nil {
				break
			}
			plan := bloom.Next(settings.Goal(), nil, codec.Growth{}, format.MaxPages)
			v := &view{record: &format.Filter{Settings: settings}}
			v.layers = []layer{new(Store).place("f").newLayer(&settings, format.Layer{Bloom: plan, Segments: make([]format.Segment, plan.Segments)})}
			var used []uint64
			for s := range shardsOf(v.layers...) {
				used = append(used, uint64(s.limit))
			}
			if stats := v.stats([][]uint64{used}); stats.FPRate > target || stats.Count < capacity {
				t.Errorf("for %d keys at %g: %d keys at %g", capacity, target, stats.Count, stats.FPRate)
			}
		}
	}
}
