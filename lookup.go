package filterstore

import (
	"cmp"
	"errors"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/cpu"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/internal/keys/keyhash"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending"
	"github.com/filterstore/filterstore/internal/stack"
)

// Has reports whether key is in the filter. An added key is always found;
// unless the filter is Exact, so are a few others. With an error the answer
// means nothing. It does not wait for merges or syncs, and as a rule takes no
// lock: only to index changes that it is the first to look at, or in a
// read-only store to follow a commit of the writer's.
func (f *Filter) Has(key []byte) (found bool, err error) {
	// Valuer.Value is written out here, and so are the two commonest cases of peek. The fewer
	// instructions a call has, the more calls the processor overlaps while it waits for memory.
	// On a Zen 3 that cuts a lookup among 200M keys from 166 ns to 152, and one among 100M from 150 to 97 in the best runs.
	var value uint64
	switch {
	case f.valuer.Raw && len(key) < keyhash.Stripe:
		value = keyhash.SumShort(key)
		v := f.view.Load()
		if v == nil || value%lookupSample == 0 { // sampled lookups go through peek, which counts them
			break
		}
		if v.mirror != nil && !f.log.Behind() {
			count := bloom.HasFlat(v.mirror, value)
			if f.view.Load() == v && !f.hasAdopted.Load() {
				return count > 0, nil
			}
		}
		if v.oneLine == nil {
			break
		}
		var call guardedCall
		call.filter, call.key, call.count = f, key, codec.Unready
		call.wasGuarded = debug.SetPanicOnFault(true)
		defer func() {
			if call.count == codec.Unready {
				_ = recover() // a real fault comes up again, on a pinned view
				found, err = call.again()
			}
		}()
		count := bloom.HasInOneLine(v.oneLine, value)
		debug.SetPanicOnFault(call.wasGuarded)
		if f.view.Load() == v {
			call.count = count
		}
		return count > 0, nil
	case f.valuer.Raw:
		value = keyhash.Sum(key)
	case f.valuer.Exact:
		value, err = f.valuer.Type.Number(key)
	default:
		value, err = f.valuer.Type.Hash(key)
	}
	if err != nil {
		return false, err
	}
	// The flag is read last, since the lookup may be what finds that the filter has adopted bits.
	count := f.peek(value)
	if count < codec.Unready && !f.hasAdopted.Load() {
		return count > 0, nil
	}
	return f.hasSlowly(key, value, count)
}

// guardedCall is what Has needs to try again after a fault. It is one struct
// because each variable that a deferred function captures costs instructions.
type guardedCall struct {
	filter     *Filter
	key        []byte
	count      uint32
	wasGuarded bool
}

func (c *guardedCall) again() (bool, error) {
	debug.SetPanicOnFault(c.wasGuarded)
	return c.filter.hasSlowly(c.key, keyhash.Sum(c.key), codec.Unready)
}

// hasSlowly finishes a lookup if peek gave codec.Unready, or adopted layers remain to be asked.
func (f *Filter) hasSlowly(key []byte, value uint64, count uint32) (_ bool, err error) {
	if count >= codec.Unready {
		count, err = f.countSlowly(value)
	}
	if count == 0 && err == nil && f.hasAdopted.Load() {
		return f.hasOneWithAdopted(key, true)
	}
	return count > 0, err
}

// HasString is [Filter.Has] for a string.
func (f *Filter) HasString(key string) (bool, error) { return f.Has(keys.BytesOf(key)) }

// HasUint64 is [Filter.Has] for the decimal text of n.
func (f *Filter) HasUint64(n uint64) (bool, error) {
	value, err := n, error(nil)
	switch {
	case f.valuer.PlainNumbers:
	case f.valuer.Exact:
		value, err = f.valuer.Type.NumberUint64(n)
	default:
		value, err = f.valuer.Type.HashUint64(n)
	}
	if err != nil {
		return false, err
	}
	count := f.peek(value)
	if count < codec.Unready && !f.hasAdopted.Load() {
		return count > 0, nil
	}
	return f.hasSlowly(strconv.AppendUint(make([]byte, 0, 20), n, 10), value, count)
}

// Count returns how often key was added to a Counting filter, less its
// removals. A false positive makes it too high, never too low. In the other
// kinds it is 0 or 1.
func (f *Filter) Count(key []byte) (uint64, error) {
	value, err := f.valuer.Value(key)
	if err != nil {
		return 0, err
	}
	count := f.peek(value)
	if count >= codec.Unready {
		if count, err = f.countSlowly(value); err != nil {
			return 0, err
		}
	}
	found, err := f.hasSlowly(key, value, min(count, 1))
	if found {
		count = max(count, 1)
	}
	return uint64(count), err
}

// HasBatch appends to dst[:0] the answer of [Filter.Has] for each key. It is
// several times faster than single calls, and far more so when the filter is
// not in memory. Very large batches use all cores. With an error it returns no answers.
func (f *Filter) HasBatch(dst []bool, keys [][]byte) ([]bool, error) {
	return f.hasBatch(dst, batch{Bytes: keys})
}

// HasStringBatch is [Filter.HasBatch] for strings.
func (f *Filter) HasStringBatch(dst []bool, keys []string) ([]bool, error) {
	return f.hasBatch(dst, batch{Strings: keys})
}

// HasUint64Batch is [Filter.HasBatch] for numbers.
func (f *Filter) HasUint64Batch(dst []bool, numbers []uint64) ([]bool, error) {
	return f.hasBatch(dst, batch{Numbers: numbers})
}

// HasNormalized is [Filter.HasBatch] for values that [Filter.Normalize] of this filter has
// returned, which saves hashing the keys again. Adopted bits can only be asked
// with the keys themselves, so a filter that has them gives [errors.ErrUnsupported].
func (f *Filter) HasNormalized(dst []bool, values []uint64) ([]bool, error) {
	return f.hasBatch(dst, batch{Values: values})
}

// peek counts a value when nothing stands in the way, and else gives codec.Unready
// or more. It writes to no shared memory, because an atomic write would keep the
// cache misses of successive calls from overlapping. So it does not pin its view,
// which a merge may free under it. It only reads, survives any fault, and trusts
// what it has read only if the view is still current afterwards: a view is
// replaced before it is freed.
func (f *filter) peek(value uint64) (answer uint32) {
	if value%lookupSample == 0 {
		f.noteLookups()
	}
	v := f.view.Load()
	// A mirror cannot fault, so it needs no guard. That takes Has from 35 ns to 23 at a million keys (Zen 3).
	if v != nil && v.mirror != nil && !f.log.Behind() {
		count := bloom.HasFlat(v.mirror, value)
		if f.view.Load() != v {
			return codec.Unready
		}
		return count
	}
	answer = codec.Unready
	old := debug.SetPanicOnFault(true)
	defer func() {
		debug.SetPanicOnFault(old)
		if answer == codec.Unready {
			_ = recover() // a real fault comes up again, on a pinned view
		}
	}()
	if cpu.Race && v != nil { // the race detector makes atomic loads itself, where no fault can be caught
		if !v.pin() {
			return answer
		}
		defer v.releaseSoon()
	}
	var count uint32
	switch {
	case v == nil, v.head != nil && f.behind(v):
		return answer
	case v.only != nil:
		count = v.only.Count(value)
	case f.log.Behind():
		return answer
	case !v.isBloom:
		count = v.Peek(value, f.window.Oldest())
	default:
		count = bloom.Has(v.probes, value)
		for _, t := range v.Tables {
			count |= uint32(t.Net(value))
		}
		// The clock costs more than the lookup. It cannot change an "absent", or anything long before an expiry.
		if f.window != nil && f.store.clock.IsNear(v.expiry) && count != 0 && f.store.clock.SteadyNanos() >= v.expiry {
			count = v.Peek(value, f.window.Oldest())
		}
	}
	if f.view.Load() != v {
		return answer
	}
	return count
}

// lookupSample is how many single lookups there are for each that is counted.
const lookupSample = 4096

// noteLookups counts a sampled lookup, and has a mirror built once there are enough within a tick.
func (f *filter) noteLookups() {
	v := f.view.Load()
	if v == nil {
		return
	}
	f.noteTraffic(v.contents, lookupSample)
	// Counting stops at this number, so that a key that is asked for again and again does not make cores contend.
	worth := build.LookupsWorthMirror(v.contents.record, v.contents.bytes)
	if !f.kind.Mirrors || f.writable() != nil || f.lookups.Load() >= min(worth, math.MaxInt32) {
		return
	}
	if f.lookups.Add(lookupSample) >= worth && v.mirror == nil && f.merger.MayStart() {
		f.startCompaction(false)
	}
}

// behind reports whether the writer may have moved past a read-only filter's view. It may fault.
func (f *filter) behind(v *view) bool {
	now := v.head.Generation()
	return (now != f.generation.Load() || now == 0) && f.recordChanged() || v.tail != nil && v.tail.Moved()
}

func (f *filter) countSlowly(value uint64) (uint32, error) {
	w := stack.Borrow()
	defer w.Return()
	values := w.Values(1)
	values[0] = value
	counts, err := f.lookUp(w, values)
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// lookUp counts values in the current view. The result is part of w.
func (f *filter) lookUp(w *stack.Workspace, values []uint64) (counts []uint32, err error) {
	err = f.reading(func(v *view) error {
		f.noteTraffic(v.contents, len(values))
		counts, err = v.Count(w, values, f.window.Oldest())
		return err
	})
	return counts, err
}

// reading runs read on a pinned view that has every change whose call has
// returned. A file that is missing from an outdated view is no damage, so read is then called again.
func (f *filter) reading(read func(*view) error) error {
	for attempt := 0; ; attempt++ {
		v, err := f.pin()
		if err != nil {
			return err
		}
		err = read(v)
		v.releaseSoon()
		if !errors.Is(err, ErrCorrupt) || attempt == maxRereads || f.view.Load() == v && !f.outdated() {
			return err
		}
	}
}

func (f *filter) pin() (*view, error) {
	if err := f.catchUp(); err != nil {
		return nil, err
	}
	for {
		before := f.view.Load()
		if before == nil {
			if err := f.open(); err != nil {
				return nil, err
			}
			continue
		}
		if err := f.log.AwaitCatchUp(); err != nil {
			return nil, err
		}
		// If the view has changed meanwhile, its tables may not be filled yet, so this starts again.
		if f.view.Load() == before && before.pin() {
			return before, nil
		}
	}
}

// pieceLen is how many keys of a batch one goroutine takes at a time.
const pieceLen = keys.PieceLen

func (f *Filter) hasBatch(dst []bool, keys batch) ([]bool, error) {
	dst = slices.Grow(dst[:0], keys.Len())[:keys.Len()]
	var err error
	if len(dst) > pieceLen {
		err = f.hasInParallel(dst, keys, min(runtime.GOMAXPROCS(0), len(dst)/pieceLen)-1)
	} else {
		err = f.hasPiece(dst, keys, 0)
	}
	if err != nil {
		return dst[:0], err
	}
	return dst, nil
}

func (f *Filter) hasPiece(dst []bool, keys batch, at int) error {
	w := stack.Borrow()
	defer w.Return()
	dst = dst[at:min(at+pieceLen, len(dst))]
	values := w.Values(len(dst))
	if err := f.valuer.Fill(values, keys, at); err != nil {
		return err
	}
	if !f.hasAdopted.Load() {
		counts, err := f.lookUp(w, values)
		for i, n := range counts[:min(len(counts), len(dst))] {
			dst[i] = n > 0
		}
		if err != nil || !f.hasAdopted.Load() {
			return err
		}
	}
	return f.hasWithAdopted(dst, keys, at, true)
}

// hasWithAdopted sets dst for the keys from an index on. It reads the adopted
// layers and, with ownToo, the filter's own contents, all of one moment.
func (f *Filter) hasWithAdopted(dst []bool, keys batch, at int, ownToo bool) error {
	if keys.Values != nil {
		return errAdoptedValues
	}
	w := stack.Borrow()
	defer w.Return()
	texts, values := keys.Texts(at, len(dst)), w.Values(len(dst))
	if err := f.valuer.Fill(values, keys, at); err != nil {
		return err
	}
	err := f.reading(func(v *view) error {
		clear(dst)
		if ownToo {
			counts, err := v.Count(w, values, f.window.Oldest())
			if err != nil {
				return err
			}
			for i, n := range counts {
				dst[i] = n > 0
			}
		}
		for _, l := range v.contents.adopted {
			if err := l.FindAdopted(w, texts, dst); err != nil {
				return err
			}
		}
		return nil
	})
	if bad, ok := errors.AsType[*KeyError](err); ok {
		bad.Index += at
	} else if errors.Is(err, stack.ErrUnloaded) {
		err = format.ErrorOf(f.name(), err)
	}
	return err
}

// hasOneWithAdopted is hasWithAdopted for one key.
func (f *Filter) hasOneWithAdopted(key []byte, ownToo bool) (bool, error) {
	var found [1]bool
	err := f.hasWithAdopted(found[:], batch{Bytes: [][]byte{slices.Clone(key)}}, 0, ownToo)
	return found[0] && err == nil, err
}

// sharedBatch is a batch that several goroutines work on. It is pooled, with
// its method value, so that even these lookups allocate nothing.
type sharedBatch struct {
	filter  *Filter
	dst     []bool
	keys    batch
	next    atomic.Int64
	help    func()
	helpers sync.WaitGroup

	mu    sync.Mutex
	err   error // of the earliest piece that failed
	errAt int
}

var sharedBatches = sync.Pool{New: func() any {
	b := new(sharedBatch)
	b.help = func() {
		b.work()
		b.helpers.Done()
	}
	return b
}}

func (f *Filter) hasInParallel(dst []bool, keys batch, helpers int) error {
	b := sharedBatches.Get().(*sharedBatch)
	b.filter, b.dst, b.keys = f, dst, keys
	b.next.Store(0)
	b.helpers.Add(helpers)
	for range helpers {
		go b.help()
	}
	b.work()
	b.helpers.Wait()
	err := b.err
	b.filter, b.dst, b.keys, b.err = nil, nil, batch{}, nil
	sharedBatches.Put(b)
	return err
}

func (b *sharedBatch) work() {
	for {
		at := b.next.Add(pieceLen) - pieceLen
		if at >= int64(len(b.dst)) {
			return
		}
		if err := b.filter.hasPiece(b.dst, b.keys, int(at)); err != nil {
			b.next.Store(int64(len(b.dst)))
			b.mu.Lock()
			if b.err == nil || int(at) < b.errAt {
				b.err, b.errAt = err, int(at)
			}
			b.mu.Unlock()
		}
	}
}

// contents is the layers and runs of one record, with their segments, which it holds.
type contents struct {
	stack.Stack
	osfs.Shared
	record   *format.Filter
	adopted  []*stack.Layer
	segments map[uint64]*segment // by file
	bytes    int64
	plan     *build.Plan // once that is computed
}

// setContents publishes the layers and runs of a record. It keeps the segments
// that are open already, and takes others from made. The caller holds the log's lock.
func (f *filter) setContents(r *format.Filter, made map[uint64]*segment) {
	old := cmp.Or(f.contents, new(contents))
	c := &contents{record: r, segments: map[uint64]*segment{}, Stack: stack.Stack{Most: 1, AddsOnly: !f.kind.Removes}}
	if f.kind.Counts {
		c.Most = math.MaxUint32
	}
	open := func(l format.Layer) *stack.Layer {
		c.bytes += format.SizeOf(l).Bytes
		return newLayer(l, func(described format.Segment) *segment {
			s := cmp.Or(old.segments[described.File], made[described.File])
			if s == nil {
				s = f.store.newSegment(f.store.folder, f.id, l.Codec(), described)
			}
			if s.File != 0 && c.segments[s.File] == nil {
				s.Hold()
				c.segments[s.File] = s
			}
			return s
		})
	}
	openUnlessEmpty := func(l format.Layer) *stack.Layer {
		if len(l.Segments) == 0 {
			return nil
		}
		return open(l)
	}
	for _, l := range r.Layers {
		c.Layers = append(c.Layers, open(l))
	}
	for _, l := range r.Adopted {
		c.adopted = append(c.adopted, open(l))
		f.hasAdopted.Store(true)
	}
	for _, r := range r.Runs {
		c.Runs = append(c.Runs, stack.Run{
			Epoch: r.Epoch, From: r.From,
			Screen: openUnlessEmpty(r.Screen), Adds: openUnlessEmpty(r.Adds), Removes: openUnlessEmpty(r.Removes),
		})
	}
	if old.record != nil && old.record.Same(r.Settings) == nil {
		c.plan = old.plan
	}
	c.Free = func() {
		for _, s := range c.segments {
			s.Release()
		}
	}
	c.Hold()
	if f.contents != nil {
		defer f.contents.Release()
	}
	f.contents = c
	f.limit.Restart(f.kind, r)
	f.log.RevokeCredit()
	f.publish()
}

// markObsolete has the segments that a later record lacks deleted after their last use.
func (c *contents) markObsolete(kept map[uint64]*segment) {
	for file, s := range c.segments {
		s.Obsolete.Store(kept[file] == nil)
	}
}

// view is what a lookup reads: a filter's contents and tables at one moment. Only
// the newest table or the mirror changes, by gaining values. A view holds all that
// it refers to, and the filter holds its current view.
type view struct {
	// These are short cuts for single lookups.
	mirror  *bloom.Flat   // if there is nothing else
	probes  []bloom.Probe // of the layers, if they are all of Bloom pages and there is no run
	isBloom bool
	oneLine *bloom.Probe  // of the one layer, if its values have one line and there is nothing else
	only    *sorted.Probe // of the one layer of sorted pages, if there is nothing else
	expiry  int64         // when the first of its epochs expires

	head *catalog.Head // in a read-only store
	tail *pending.Part // in a read-only store: where the writer appends

	stack.Stack
	contents *contents
	pins     atomic.Int32
	held     []*osfs.Shared
	views    *sync.WaitGroup // of the store, which waits for all views to go
}

// publish makes the filter's present state the view of new lookups. The caller holds the log's lock.
func (f *filter) publish() {
	c := f.contents
	if c == nil || f.view.Load() == nil && f.life.Err() != nil {
		return
	}
	v := &view{Stack: c.Stack, contents: c, held: []*osfs.Shared{&c.Shared}, views: &f.store.views}
	mirror, earliest := f.log.Mirror(), int64(math.MaxInt64)
	if mirror != nil {
		earlier := slices.Clip(v.Layers[:max(len(v.Layers)-1, 0)])
		v.Layers = append(earlier, stack.MirrorLayer(mirror.Probe))
		v.held = append(v.held, &mirror.Shared)
	}
	for _, p := range f.log.Parts() {
		earliest = min(earliest, p.Epoch)
		if t := p.Table(); t != nil && mirror == nil {
			v.Tables, v.held = append(v.Tables, t), append(v.held, &t.Shared)
		}
		v.held, v.tail = append(v.held, &p.Shared), p
	}
	if f.frozen != nil {
		for _, t := range f.frozen.tables {
			v.Tables, v.held, earliest = append(v.Tables, t), append(v.held, &t.Shared), min(earliest, t.Epoch)
		}
	}
	if f.following.Load() {
		v.head = &f.store.catalog.Head
	}
	for _, l := range v.Layers {
		earliest = min(earliest, l.Epoch)
	}
	v.probes, v.isBloom = v.BloomProbes()
	if v.tail == nil {
		v.only = v.OnlySorted()
	}
	if mirror != nil {
		mirror.IsAll = len(v.Layers) == 1 && len(v.Runs) == 0
		if mirror.IsAll {
			v.mirror = &mirror.Flat
		}
	}
	isAll := v.isBloom && len(v.Tables)+len(c.adopted) == 0 && v.tail == nil && mirror == nil && v.head == nil && f.window == nil
	if isAll && len(v.Layers) == 1 && v.Layers[0].Bloom.Lines == 1 && !cpu.Race {
		v.oneLine = &v.probes[0]
	}
	v.expiry = f.window.Expiry(earliest)
	for _, s := range v.held {
		s.Hold()
	}
	v.pins.Store(1)
	v.views.Add(1)
	f.view.Swap(v).release()
}

// pin keeps a view whole until release. It fails if the view is already gone.
func (v *view) pin() bool {
	for {
		n := v.pins.Load()
		if n == 0 || v.pins.CompareAndSwap(n, n+1) {
			return n > 0
		}
	}
}

func (v *view) release() {
	if v != nil && v.pins.Add(-1) == 0 {
		v.free()
	}
}

// releaseSoon is release for lookups, which must not wait for files to be deleted.
func (v *view) releaseSoon() {
	if v.pins.Add(-1) == 0 {
		go v.free()
	}
}

func (v *view) free() {
	for _, s := range v.held {
		s.Release()
	}
	v.views.Done()
}
