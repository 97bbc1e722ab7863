package redisfilter

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
)

func TestPushAndPullKeepAnswers(t *testing.T) {
	s := alone(t)
	keys := numbered("K", 30_000)
	probes := append(numbered("stranger", 30_000), keys...)
	for name, c := range map[string]struct {
		cfg             filterstore.Config
		merged, pending int
	}{
		"empty":            {filterstore.Config{}, 0, 0},
		"layers":           {filterstore.Config{Capacity: 100, FPRate: 0.05, Keys: "caseless"}, 30_000, 0},
		"segments":         {filterstore.Config{Capacity: 15e6}, 30_000, 0},
		"an empty segment": {filterstore.Config{Capacity: 15e6}, 1, 0},
		"journal":          {filterstore.Config{Capacity: 10, FPRate: 1e-6}, 10, 4000},
		"long journal":     {filterstore.Config{}, 0, 30_000},
	} {
		added := keys[:c.merged+c.pending]
		local := localFilter(t, c.cfg, added[:c.merged], added[c.merged:])
		store := must(New(s.client(), &Options{TempDir: t.TempDir()}))
		f := must(store.Replace(ctx, name, local))
		pulled := must(f.Pull(ctx, localStore(t), name))
		wantAll(t, f, added)
		answers := must(f.HasBatch(ctx, nil, probes))
		// Pending keys are exact on disk, and become bits in Redis.
		if !slices.Equal(answers, must(pulled.HasBatch(nil, probes))) || c.pending == 0 && !slices.Equal(answers, must(local.HasBatch(nil, probes))) {
			t.Errorf("%s: the answers differ", name)
		}
		if f.Config() != local.Config() || pulled.Config() != local.Config() || len(must(os.ReadDir(store.opts.TempDir))) > 0 {
			t.Errorf("%s: %+v became %+v, or files were left", name, local.Config(), pulled.Config())
		}
		ok(t, f.AddBatch(ctx, numbered("more", 3000)))
		wantRate(t, f, 100_000)
	}
}

// TestAddsSetTheLocalBits holds the script to the codec.
func TestAddsSetTheLocalBits(t *testing.T) {
	s := alone(t)
	for _, rate := range []float64{1e-2, 1e-5, 1e-8, 1e-13} {
		cfg, keys := filterstore.Config{Capacity: 2000, FPRate: rate}, numbered("k", 1500)
		added, pushed := s.create("added", cfg), must(s.store().Replace(ctx, "pushed", localFilter(t, cfg, keys, nil)))
		ok(t, added.AddBatch(ctx, keys))
		bits := func(f *Filter) string {
			const beforeTheRun = -2
			return must(f.place.client.GetRange(ctx, f.view.Load().newest().shards[0].key, 0, beforeTheRun).Result())
		}
		if bits(added) != bits(pushed) {
			t.Errorf("the shards differ at %g", rate)
		}
		s.flush()
	}
}

func mergeBesideAdds(t site) {
	cfg := filterstore.Config{Capacity: 100_000, FPRate: 1e-6}
	all := numbered("first", 1000)
	f := must(t.store().Union(ctx, "f", localFilter(t, cfg, all, nil)))
	var (
		adders sync.WaitGroup
		stop   atomic.Bool
		added  [2][][]byte
	)
	for i, prefix := range []string{"a", "b"} {
		mine := t.open()
		adders.Go(func() {
			for batch := range slices.Chunk(numbered(prefix, 30_000), 10) {
				if n := countTrue(must(mine.AddIfNewBatch(ctx, nil, batch))); n != len(batch) {
					t.Errorf("%d of %d keys were new", n, len(batch))
				}
				if added[i] = append(added[i], batch...); stop.Load() {
					return
				}
			}
		})
	}
	for _, prefix := range []string{"x", "y", "z"} {
		keys := numbered(prefix, 2000)
		must(t.store().Union(ctx, "f", localFilter(t, cfg, keys[:1500], keys[1500:])))
		all = append(all, keys...)
	}
	stop.Store(true)
	adders.Wait()
	wantAll(t, f, slices.Concat(all, added[0], added[1]))
	if stats := must(f.Stats(ctx)); stats.Layers != 1 {
		t.Fatalf("%+v", stats)
	}
	t.wantNoLitter()
}

// TestMergeGivesTheBitsOfUnion also checks which merges need a temporary directory.
func TestMergeGivesTheBitsOfUnion(t *testing.T) {
	s, probes := alone(t), numbered("stranger", 20_000)
	for name, c := range map[string]struct {
		capacity     uint64
		ours, theirs [][]byte
		fits         bool
	}{
		"shards":       {15e6, numbered("a", 5000), numbered("b", 5000), true},
		"repeats":      {6000, numbered("a", 5000), numbered("a", 5500), true},
		"fewer layers": {100, numbered("a", 9000), numbered("a", 50), true},
		"more layers":  {100, numbered("a", 50), numbered("a", 9000), false},
		"too full":     {20_000, numbered("a", 12_000), numbered("b", 12_000), false},
	} {
		cfg := filterstore.Config{Capacity: c.capacity, FPRate: 0.05}
		ours, theirs := localFilter(t, cfg, c.ours, nil), localFilter(t, cfg, c.theirs, nil)
		f := must(s.store().Replace(ctx, "f", ours))
		diskless := must(New(s.client(), &Options{TempDir: filepath.Join(t.TempDir(), "missing")}))
		if _, err := diskless.Union(ctx, "f", theirs); (err == nil) != c.fits {
			t.Fatalf("%s: without a temporary directory: %v", name, err)
		} else if err != nil {
			must(s.store().Union(ctx, "f", theirs))
		}
		wantAll(t, f, slices.Concat(c.ours, c.theirs))
		if ok(t, ours.Union(ctx, theirs)); !slices.Equal(must(f.HasBatch(ctx, nil, probes)), must(ours.HasBatch(nil, probes))) {
			t.Errorf("%s: the answers differ from a union's", name)
		}
		s.wantNoLitter()
	}
}

func TestRefusedMergeChangesNothing(t *testing.T) {
	s := alone(t)
	cfg, keys := filterstore.Config{Capacity: 20_000}, numbered("k", 20_000)
	f := must(s.store().Replace(ctx, "f", localFilter(t, cfg, keys, nil)))
	before := must(f.Stats(ctx))
	wantError(t, errOf(s.store().Union(ctx, "f", localFilter(t, cfg, numbered("m", 20_000), nil))), filterstore.ErrFull)
	wantError(t, errOf(s.store().Union(ctx, "f", localFilter(t, filterstore.Config{}, nil, nil))), filterstore.ErrConfigMismatch)
	if after := must(f.Stats(ctx)); after != before {
		t.Fatalf("%+v became %+v", before, after)
	}
	ok(t, f.Add(ctx, []byte("later")))
	wantAll(t, f, append(keys, []byte("later")))
	if s.wantNoLitter(); must(f.Stats(ctx)).Layers != 1 {
		t.Fatal("the fence made the filter grow")
	}
}

// TestEveryStep kills or stalls a client before each round trip of each change, while another goes on.
func TestEveryStep(t *testing.T) {
	errDead := errors.New("the client is dead")
	cfg := filterstore.Config{Capacity: 100, FPRate: 1e-9}
	unsized := filterstore.Config{FPRate: 1e-9}
	old, pushed, flood, others := numbered("old", 50), numbered("pushed", 50), numbered("flood", 800), numbered("other", 800)
	larger := localFilter(t, unsized, append(numbered("more", 700), pushed...), nil) // planned otherwise than an empty one
	for name, change := range map[string]func(*Store, *filterstore.Filter) error{
		"replace":       func(s *Store, local *filterstore.Filter) error { return errOf(s.Replace(ctx, "f", local)) },
		"merge":         func(s *Store, local *filterstore.Filter) error { return errOf(s.Union(ctx, "f", local)) },
		"merge on disk": func(s *Store, _ *filterstore.Filter) error { return errOf(s.Union(ctx, "f", larger)) },
		"load": func(s *Store, _ *filterstore.Filter) error {
			f, err := s.Filter(ctx, "f")
			if err != nil {
				return err
			}
			return load(f, append(numbered("more", 700), pushed...))
		},
		"grow": func(s *Store, _ *filterstore.Filter) error {
			f, err := s.Filter(ctx, "f")
			if err != nil {
				return err
			}
			return f.AddBatch(ctx, flood)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, cfg := alone(t), cfg
			if name == "merge on disk" {
				cfg = unsized
			}
			local := localFilter(t, cfg, pushed[:30], pushed[30:])
			for _, fate := range []error{errDead, nil} {
				for step, reached := 0, true; reached; step++ {
					s.flush()
					f := s.create("f", cfg)
					ok(t, f.AddBatch(ctx, old))
					reached = false
					err := change(s.interrupted(step, func() error {
						reached = true
						s.endLease("f")
						if n := hits(t, f, old); n != len(old) && (name != "replace" || n != 0 || hits(t, f, pushed) != len(pushed)) {
							t.Errorf("step %d: %d old keys are there", step, n)
						}
						return errors.Join(f.AddBatch(ctx, others), fate)
					}), local)
					if err != nil && !errors.Is(err, errDead) && !errors.Is(err, filterstore.ErrLocked) {
						t.Fatalf("step %d: %v", step, err)
					}
					switch n := hits(t, f, pushed); {
					case name == "grow" && err == nil:
						wantAll(t, f, flood)
					case name != "grow" && (err == nil || n > 0):
						wantAll(t, f, pushed)
					}
					if name != "replace" || err != nil {
						wantAll(t, f, old)
						if reached {
							wantAll(t, f, others)
						}
					}
					must(s.store().Replace(ctx, "f", local))
					s.wantNoLitter()
				}
			}
		})
	}
}

// TestDeadMergeExpiresToo matters because nothing lists a draft's shards once the filter has expired.
func TestDeadMergeExpiresToo(t *testing.T) {
	s, cfg := alone(t), filterstore.Config{Capacity: 100}
	local, errDead := localFilter(t, cfg, numbered("k", 50), nil), errors.New("the client is dead")
	for step, err := 0, errDead; err != nil; step++ {
		s.flush()
		ok(t, s.create("f", cfg).ExpireAt(ctx, time.Now().Add(time.Hour)))
		if _, err = s.interrupted(step, func() error { return errDead }).Union(ctx, "f", local); err != nil {
			wantError(t, err, errDead)
		}
		for _, key := range s.keys() {
			if s.servers[0].Admin.PTTL(ctx, key).Val() < 0 {
				t.Fatalf("step %d: %s stays for ever", step, key)
			}
		}
	}
}

// TestFixedInTwoLayers pushes what a local filter becomes if it is merged beside a load.
func TestFixedInTwoLayers(t *testing.T) {
	s, keys := alone(t), numbered("k", 2500)
	var grown, fixed bytes.Buffer
	ok(t, localFilter(t, filterstore.Config{Capacity: 100, FPRate: 1e-6}, keys[:1500], nil).Export(ctx, &grown))
	in := must(format.NewExportReader(&grown))
	in.Filter.Fixed, in.Filter.Capacity, in.Filter.Accepted = true, 2000, 1500
	out := must(format.NewExportWriter(&fixed, in.Filter))
	for _, l := range in.Filter.Layers {
		pages := make([]byte, l.Bloom.Bytes())
		ok(t, errors.Join(in.Block(pages), out.Block(pages)))
	}
	f := must(s.store().Replace(ctx, "f", must(localStore(t).Import(ctx, "fixed", &fixed))))
	added, err := f.AddIfNewBatch(ctx, nil, keys)
	if wantError(t, err, filterstore.ErrFull); countTrue(added) != 500 || must(f.Stats(ctx)).Layers != 2 {
		t.Fatalf("accepted %d more keys, in %+v", countTrue(added), must(f.Stats(ctx)))
	}
	if n := countTrue(must(must(f.Pull(ctx, localStore(t), "copy")).HasBatch(nil, keys))); n != 2000 {
		t.Fatalf("a copy has %d keys", n)
	}
}
