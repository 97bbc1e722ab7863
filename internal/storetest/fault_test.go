package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/crashsim"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// needsSpace reports whether a call fails on a full disk, and its caller with it. The store does without its reserve.
func needsSpace(e osfs.Event) bool {
	return filepath.Base(e.Path) != "reserve" && slices.Contains([]osfs.Op{osfs.OpMkdir, osfs.OpCreate, osfs.OpWrite, osfs.OpAllocate, osfs.OpCommit}, e.Op)
}

// stopsWriting reports whether the failure of a call may stop a store until it
// is opened again. The head is how readers learn of a commit.
func stopsWriting(e osfs.Event) bool { return isSync(e) || filepath.Base(e.Path) == catalog.HeadName }

// fault fails one call with an I/O error, or from one call on all that need space.
type fault struct {
	err    syscall.Errno
	partly bool         // a write or allocation that fails has done some of its work
	calls  atomic.Int64 // before the first that fails
	over   atomic.Bool
}

func newFault(err syscall.Errno, after int) *fault {
	f := &fault{err: err}
	f.calls.Store(int64(after))
	return f
}

func (f *fault) hook(e osfs.Event) error {
	if f.over.Load() || f.err == syscall.ENOSPC && !needsSpace(e) {
		return nil
	}
	if left := f.calls.Add(-1); left == -1 || left < 0 && f.err == syscall.ENOSPC {
		if f.partly {
			return osfs.Partly{Err: f.err}
		}
		return f.err
	}
	return nil
}

// end mends the disk, and reports whether any call has failed.
func (f *fault) end() bool {
	f.over.Store(true)
	return f.calls.Load() < 0
}

// atEachCall runs a scenario with each kind of fault at each of its calls, or
// at every so many, until the scenario ends before its fault.
func atEachCall(t *testing.T, stride int, r *rand.Rand, scenario func(*fault) error) (faults int) {
	t.Helper()
	for _, kind := range []struct {
		errno  syscall.Errno
		partly bool
	}{{syscall.EIO, false}, {syscall.ENOSPC, false}, {syscall.ENOSPC, true}} {
		for call := r.IntN(stride); ; call += stride {
			f := newFault(kind.errno, call)
			f.partly = kind.partly
			if err := scenario(f); err != nil {
				t.Errorf("%v (partly: %v) at call %d: %v", kind.errno, kind.partly, call, err)
				break
			}
			if !f.end() {
				break
			}
			faults++
		}
	}
	return faults
}

// faultStride is how far apart the calls that fail are. At 100 percent none is left out.
func faultStride(t *testing.T) int { return max(1, 100/effort(t, "FILTERSTORE_FAULT_PERCENT", 5)) }

// survive checks a store after a step has failed with a fault, and brings the model in line.
func (h *history) survive(s *stepping, err error, change func(crashsim.World)) {
	h.log = append(h.log, fmt.Sprintf("FAILED %s %s", s.failed[0].Op, filepath.Base(s.failed[0].Path)))
	if !errors.Is(err, cmp.Or(errors.Unwrap(s.fate.err), s.fate.err)) || errors.Is(err, filterstore.ErrCorrupt) || errors.Is(err, filterstore.ErrNotFound) {
		h.fail("the error hides its cause", err)
	}
	if h.store == nil {
		h.settle(h.read(h.storeDir()), change)
		return
	}
	seen := crashsim.World{}
	for name := range h.world {
		if f, err := seeFilter(h.store, name); !errors.Is(err, filterstore.ErrNotFound) {
			h.fail("looking up after a fault", err)
			seen[name] = f
		}
	}
	live := h.world.With(crashsim.World.Sync)
	if h.err == nil {
		_, err = firstAdmitting(seen, live, live.With(change))
		h.fail("looking up after a fault", err)
	}
	if stopped := h.store.Err(); stopped != nil {
		if !slices.ContainsFunc(s.failed, stopsWriting) {
			h.fail("the store has stopped needlessly", stopped)
		}
		if h.store.Sync() == nil || h.store.Close() == nil {
			h.fail("a stopped store claims to have synced", stopped)
		}
		h.store = nil
		h.settle(h.read(h.storeDir()), change)
		return
	}
	// Only a batch of changes may be half made, and only a change that power loss may undo.
	before := h.world
	h.settle(h.read(h.storeDir()), change)
	if h.err == nil {
		h.fail("a reader and the writer disagree", h.world.With(crashsim.World.Sync).Admits(seen))
		h.fail("a call that failed has made a durable change", h.world.Admits(before))
	}
}

// fork returns a history that starts as the process after this one would, if this were killed.
func (h *history) fork(t *testing.T, dir string, seed uint64) *history {
	next := newHistory(t, dir, seed)
	next.mount(h.disk.Kill())
	next.world, next.exists, next.halves = h.world.With(), h.exists, h.halves
	next.options.SegmentPages = h.options.SegmentPages
	return next
}

// suffer runs an action under a fault. Then writing must work again, and power loss take nothing that was synced.
func (h *history) suffer(f *fault, action func()) error {
	h.fateOf = func(e osfs.Event) fate { return fate{err: f.hook(e)} }
	h.lucks = func(e osfs.Event) []crashsim.Luck {
		if e.Op != "" || !f.over.Load() || h.log[len(h.log)-1] != "sync" {
			return nil
		}
		return crashsim.Lucks[:1]
	}
	action()
	if f.end() && h.open() {
		for _, name := range h.world.Names() {
			_ = h.add(name) && (h.random.IntN(2) == 0 || h.merge(name))
		}
		h.syncAll()
	}
	return h.end()
}

func TestFaultAtEveryCall(t *testing.T) {
	t.Parallel()
	dir, stride, faults := memoryDir(t), faultStride(t), 0
	seed := firstSeed(t)
	r := rand.New(rand.NewPCG(seed, 0))
	faults += atEachCall(t, (stride+4)/5, r, func(f *fault) error {
		h := newHistory(t, dir, seed)
		return h.suffer(f, func() { _ = h.open() && h.create("a", filterstore.Config{Kind: filterstore.Exact}) })
	})
	for i, cfg := range modelConfigs[:6] {
		seed += uint64(i)
		base := newHistory(t, memoryDir(t), seed)
		base.options.SegmentPages = 16
		_ = base.open() && base.create("a", cfg) && base.load("a") && base.add("a") && base.age()
		Must(t, base.err)
		try := func(name string, action func(h *history)) {
			t.Run(fmt.Sprint(cfg.Kind, i, "/", name), func(t *testing.T) {
				faults += atEachCall(t, stride, r, func(f *fault) error {
					h := base.fork(t, dir, seed)
					if name != "recover" {
						_ = h.open() && h.add("a")
					}
					return h.suffer(f, func() { action(h) })
				})
			})
		}
		for _, a := range filterActions {
			if a.name != "load many" { // TestFaultsInLargeLoads has its calls
				try(a.name, func(h *history) { a.do(h, "a") })
			}
		}
		try("new journal", func(h *history) { _ = h.merge("a") && h.change("a", h.drawUpTo("a", 700), 1) })
		try("recover", func(h *history) { _ = h.open() && h.add("a") })
		try("close", func(h *history) { h.close() })
		try("backup", func(h *history) { h.backUp(false) })
		Must(t, base.end())
	}
	t.Logf("%d faults", faults)
}

// missing returns an error unless a filter has all the keys.
func missing(f *filterstore.Filter, keys [][]byte) error {
	found, err := f.HasBatch(nil, keys)
	if i := slices.Index(found, false); i >= 0 {
		return fmt.Errorf("key %d of %d is missing from %q", i, len(keys), f.Name())
	}
	return err
}

// TestFaultsInLargeLoads reaches the scratch files: spilled runs, sorted runs and staged segments.
func TestFaultsInLargeLoads(t *testing.T) {
	t.Parallel()
	old, loaded := KeyRange(0, 2000), KeyRange(2000, 120_000)
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		var current atomic.Pointer[fault]
		var scratchCalls atomic.Int64
		current.Store(newFault(syscall.EIO, 1<<30))
		s := OpenStore(t, memoryDir(t), Options{Memory: 384 << 10, SegmentPages: 8, Manual: true, FS: osfs.FS{Hook: func(e osfs.Event) error {
			if filepath.Ext(e.Path) != format.ScratchExt || e.Op == osfs.OpRemove {
				return nil
			}
			scratchCalls.Add(1)
			return current.Load().hook(e)
		}}})
		faults := atEachCall(t, faultStride(t), rand.New(rand.NewPCG(firstSeed(t), 0)), func(fault *fault) error {
			f := Create(t, s, "a", filterstore.Config{Kind: kind, Capacity: 125_000})
			Load(t, f, old)
			before := StatsOf(t, f)
			current.Store(fault)
			l, err := f.NewLoader()
			Must(t, err)
			if err = Commit(l, loaded); fault.end() {
				WantError(t, err, fault.err)
				if after := StatsOf(t, f); after.Count != before.Count {
					return fmt.Errorf("a failed load changed %+v to %+v", before, after)
				}
				err = noStrayFiles(s)
			} else if err == nil {
				err = missing(f, loaded)
			}
			return errors.Join(err, missing(f, old), s.DeleteFilter("a"))
		})
		if scratchCalls.Load() == 0 {
			t.Fatal("the load used no scratch file")
		}
		t.Logf("%d faults", faults)
	})
}

// promptly panics if a job has not ended after a time that only a hang takes.
func promptly(what string, job func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		job()
	}()
	select {
	case <-done:
	case <-time.After(time.Minute):
		panic(what + " is stuck") // t.Fatal would run clean-ups that hang too
	}
}

// TestFaultsInTheBackground fails a call under writers that outrun their merges and wait for them.
func TestFaultsInTheBackground(t *testing.T) {
	keys, r := KeyRange(0, 60_000), rand.New(rand.NewPCG(firstSeed(t), 0))
	rounds, struck := effort(t, "FILTERSTORE_FAULT_ROUNDS", 30), 0
	for round := range rounds {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			fault := newFault([]syscall.Errno{syscall.EIO, syscall.ENOSPC}[round%2], r.IntN(300)>>(round%2))
			fault.partly = round%4 >= 2
			var armed, mayStop atomic.Bool
			dir := memoryDir(t)
			s, err := Open(dir, &Options{Memory: 2 << 20, SegmentPages: 8, Logger: quiet, FS: osfs.FS{Hook: func(e osfs.Event) (err error) {
				if armed.Load() {
					if err = fault.hook(e); err != nil && stopsWriting(e) {
						mayStop.Store(true)
					}
				}
				return err
			}}})
			Must(t, err)
			defer s.Close()
			var filters []*filterstore.Filter
			for _, kind := range AllKinds {
				filters = append(filters, Create(t, s, string(kind), filterstore.Config{Kind: kind}))
			}
			armed.Store(true)
			acknowledged := make([]atomic.Int64, len(filters))
			// write adds up to a key, and stops at the first error.
			write := func(i, end int) error {
				for n := int(acknowledged[i].Load()); n < end; n += 1000 {
					if err := filters[i].AddBatch(keys[n : n+1000]); err != nil {
						return err
					}
					acknowledged[i].Add(1000)
				}
				return filters[i].Sync()
			}
			readers := crowd{t: t}
			readers.loop(func(n int) error {
				i := n % len(filters)
				time.Sleep(100 * time.Microsecond)
				if err := checkAcknowledged(filters[i], keys, int(acknowledged[i].Load()), n); fault.err == syscall.ENOSPC || !errors.Is(err, fault.err) {
					return err
				}
				return nil
			})
			promptly("a writer", func() {
				var writers sync.WaitGroup
				for i := range filters {
					writers.Go(func() {
						if err := write(i, len(keys)-1000); err != nil && !errors.Is(err, fault.err) {
							t.Errorf("the error hides its cause: %v", err)
						}
					})
				}
				writers.Wait()
			})
			if fault.end() {
				struck++
			}
			promptly("writing again", func() {
				for i, f := range filters {
					// Each background job that was under way may report its failure once.
					for try := 0; try < 3; try++ {
						if err = cmp.Or(write(i, len(keys)), f.Merge(context.Background())); !errors.Is(err, fault.err) {
							break
						}
					}
					if err != nil && (!mayStop.Load() || !errors.Is(err, fault.err)) {
						t.Errorf("writing does not work again: %v", err)
					}
				}
				readers.stop()
				if err := s.Close(); err != nil && !errors.Is(err, fault.err) {
					t.Error(err)
				}
			})
			reopened := OpenStore(t, dir, Options{})
			for i, kind := range AllKinds {
				f, err := reopened.Filter(string(kind))
				Must(t, err)
				Must(t, cmp.Or(missing(f, keys[:acknowledged[i].Load()]), f.Add(keys[0]), f.Sync()))
			}
		})
	}
	if t.Logf("the fault struck in %d of %d rounds", struck, rounds); 2*struck < rounds {
		t.Error("too few rounds lasted until their fault")
	}
}

// TestWriterOutrunsFailingMerges keeps adding until there is no room left but by a merge.
func TestWriterOutrunsFailingMerges(t *testing.T) {
	keys := KeyRange(0, 400_000)
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		var full atomic.Bool
		full.Store(true)
		s := OpenStore(t, memoryDir(t), Options{Memory: 2 << 20, FS: osfs.FS{Hook: func(e osfs.Event) error {
			if full.Load() && e.Op == osfs.OpWrite && filepath.Ext(e.Path) == format.SegmentExt {
				time.Sleep(5 * time.Millisecond) // for the writer to catch up and wait
				return syscall.ENOSPC
			}
			return nil
		}}})
		f, added := Create(t, s, "a", filterstore.Config{Kind: kind}), 0
		promptly("the writer", func() {
			for refusals := 0; added < len(keys) && refusals < 3; {
				if err := f.AddBatch(keys[added : added+1000]); err == nil {
					added, refusals = added+1000, 0
				} else if refusals++; !errors.Is(err, syscall.ENOSPC) {
					t.Errorf("the error hides its cause: %v", err)
				}
			}
		})
		if added == len(keys) {
			t.Fatal("all keys were taken, though no merge succeeded")
		}
		WantAll(t, f, keys[:added])
		full.Store(false)
		Must(t, f.AddBatch(keys[added:added+50_000]))
		_, f = Reopen(t, s, "a")
		WantAll(t, f, keys[:added+50_000])
	})
}

// TestSlowSyncStallsNobody holds each sync of a call in turn, until adds and lookups have got past it.
func TestSlowSyncStallsNobody(t *testing.T) {
	calls := map[string]func(*filterstore.Filter) error{
		"Sync":      (*filterstore.Filter).Sync,
		"SetCursor": func(f *filterstore.Filter) error { return f.SetCursor([]byte("here")) },
	}
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		var meanwhile atomic.Pointer[func(osfs.Event)]
		s := OpenStore(t, memoryDir(t), Options{Manual: true, FS: osfs.FS{Hook: func(e osfs.Event) error {
			if job := meanwhile.Load(); job != nil && isSync(e) {
				(*job)(e)
			}
			return nil
		}}})
		f, other := Create(t, s, "a", filterstore.Config{Kind: kind}), Create(t, s, "b", filterstore.Config{Kind: kind})
		keys, n := KeyRange(0, 50_000), 0
		work := func(filters ...*filterstore.Filter) {
			for _, f := range filters {
				if err := cmp.Or(f.AddBatch(keys[n:n+999]), f.Add(keys[n+999]), missing(f, keys[n:n+1000])); err != nil {
					t.Error(err)
				}
			}
			n += 1000
		}
		work(f, other)
		during := func(name string, call func(*filterstore.Filter) error, job func(osfs.Event)) {
			var held atomic.Int32
			var holding sync.Mutex
			hold := func(e osfs.Event) {
				if holding.TryLock() { // else it may be a sync of the job itself
					defer holding.Unlock()
					held.Add(1)
					promptly("work beside "+name, func() { job(e) })
				}
			}
			meanwhile.Store(&hold)
			Must(t, call(f))
			if meanwhile.Store(nil); held.Load() == 0 {
				t.Errorf("%s made no sync", name)
			}
		}
		for name, call := range calls {
			during(name, call, func(osfs.Event) { work(f, other) })
		}
		// The filter's own adds do wait while one journal ends and the next is entered in the catalog.
		earlier := keys[:n]
		Must(t, f.Add(keys[0]))
		during("Merge", func(f *filterstore.Filter) error { return f.Merge(context.Background()) }, func(e osfs.Event) {
			if work(other); filepath.Ext(e.Path) == format.SegmentExt {
				work(f)
			}
			if err := missing(f, earlier); err != nil {
				t.Error(err)
			}
		})
	})
}
