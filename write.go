package filterstore

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/internal/keys/keyhash"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending"
	"github.com/filterstore/filterstore/internal/stack"
	"github.com/filterstore/filterstore/internal/window"
)

// Add puts key in the filter. Once it has returned nil, every lookup finds the
// key, in any process and after a kill; [Filter.Sync] makes that proof against
// power loss. It waits only when merges cannot keep up.
func (f *Filter) Add(key []byte) error {
	if f.valuer.Raw && len(key) < keyhash.Stripe {
		return f.change(keyhash.SumShort(key), format.Add)
	}
	value, err := f.valuer.Value(key)
	if err != nil {
		return f.AddBatch([][]byte{slices.Clone(key)}) // it may be a range
	}
	return f.change(value, format.Add)
}

// AddString is [Filter.Add] for a string.
func (f *Filter) AddString(key string) error { return f.Add(keys.BytesOf(key)) }

// AddUint64 is [Filter.Add] for the decimal text of n.
func (f *Filter) AddUint64(n uint64) error {
	value, err := f.valuer.NumberValue(n)
	if err != nil {
		return err
	}
	return f.change(value, format.Add)
}

// AddBatch is [Filter.Add] for each key, and faster. If a key is bad it adds
// none; after any other error it may have added the first so many. For
// millions of keys at once, or all or nothing, use a [Loader].
func (f *Filter) AddBatch(keys [][]byte) error { return f.changeBatch(batch{Bytes: keys}, format.Add) }

// AddStringBatch is [Filter.AddBatch] for strings.
func (f *Filter) AddStringBatch(keys []string) error {
	return f.changeBatch(batch{Strings: keys}, format.Add)
}

// AddUint64Batch is [Filter.AddBatch] for numbers.
func (f *Filter) AddUint64Batch(numbers []uint64) error {
	return f.changeBatch(batch{Numbers: numbers}, format.Add)
}

// AddNormalized is [Filter.AddBatch] for values that [Filter.Normalize] of this filter has returned.
func (f *Filter) AddNormalized(values []uint64) error { return f.changeValues(values, format.Add) }

// AddIfNew adds key and reports true, unless [Filter.Has] would find it. Of
// calls that race on one key, at most one reports true. With a TTL it
// renews the key either way. It is as durable as [Filter.Add].
// Counting filters refuse it.
func (f *Filter) AddIfNew(key []byte) (added bool, err error) {
	// This fast path cuts a call from 91 ns to 76, in a filter of a million keys on a Zen 3.
	if f.valuer.Raw && len(key) < keyhash.Stripe && f.kind.Mirrors && !f.hasAdopted.Load() {
		value := keyhash.SumShort(key)
		if f.store.stopped.Load() == nil && f.log.TryAddToMirror(value) {
			return true, nil
		}
		return f.changeIfNeeded(value, renewing)
	}
	value, err := f.valuer.Value(key)
	return f.addIfNew(key, value, err, renewing)
}

// AddIfNewString is [Filter.AddIfNew] for a string.
func (f *Filter) AddIfNewString(key string) (added bool, err error) {
	return f.AddIfNew(keys.BytesOf(key))
}

// AddIfNewUint64 is [Filter.AddIfNew] for the decimal text of n.
func (f *Filter) AddIfNewUint64(n uint64) (added bool, err error) {
	return f.addNumberIfNew(n, renewing)
}

// AddOnce is [Filter.AddIfNew], but does not renew a key that it finds. With a
// TTL it therefore reports true again once the key's first add has expired, as
// "at most once a day" needs. Without a TTL the two are the same.
func (f *Filter) AddOnce(key []byte) (added bool, err error) {
	value, err := f.valuer.Value(key)
	return f.addIfNew(key, value, err, once)
}

// AddOnceString is [Filter.AddOnce] for a string.
func (f *Filter) AddOnceString(key string) (added bool, err error) {
	return f.AddOnce(keys.BytesOf(key))
}

// AddOnceUint64 is [Filter.AddOnce] for the decimal text of n.
func (f *Filter) AddOnceUint64(n uint64) (added bool, err error) {
	return f.addNumberIfNew(n, once)
}

func (f *Filter) addNumberIfNew(n uint64, how judging) (bool, error) {
	var text []byte
	if f.hasAdopted.Load() {
		text = strconv.AppendUint(nil, n, 10)
	}
	value, err := f.valuer.NumberValue(n)
	return f.addIfNew(text, value, err, how)
}

// addIfNew also adds a key that only the adopted bits have, so that a rebuild that is under way keeps it.
func (f *Filter) addIfNew(key []byte, value uint64, err error, how judging) (bool, error) {
	if f.kind.Counts {
		return false, errNoAddIfNew
	}
	known := false
	if err == nil && f.hasAdopted.Load() {
		known, err = f.hasOneWithAdopted(key, false)
	}
	if err != nil {
		return false, err
	}
	added, err := f.changeIfNeeded(value, how)
	return added && !known, err
}

// AddIfNewBatch appends to dst[:0] the result of [Filter.AddIfNew] for each key
// in turn. If a key is bad it adds none; with any other error it returns the
// results of the keys before the one that failed.
func (f *Filter) AddIfNewBatch(dst []bool, keys [][]byte) ([]bool, error) {
	return f.addIfNewBatch(dst, batch{Bytes: keys}, renewing)
}

// AddIfNewStringBatch is [Filter.AddIfNewBatch] for strings.
func (f *Filter) AddIfNewStringBatch(dst []bool, keys []string) ([]bool, error) {
	return f.addIfNewBatch(dst, batch{Strings: keys}, renewing)
}

// AddIfNewUint64Batch is [Filter.AddIfNewBatch] for numbers.
func (f *Filter) AddIfNewUint64Batch(dst []bool, numbers []uint64) ([]bool, error) {
	return f.addIfNewBatch(dst, batch{Numbers: numbers}, renewing)
}

// AddOnceBatch is [Filter.AddIfNewBatch] for [Filter.AddOnce].
func (f *Filter) AddOnceBatch(dst []bool, keys [][]byte) ([]bool, error) {
	return f.addIfNewBatch(dst, batch{Bytes: keys}, once)
}

// AddOnceStringBatch is [Filter.AddOnceBatch] for strings.
func (f *Filter) AddOnceStringBatch(dst []bool, keys []string) ([]bool, error) {
	return f.addIfNewBatch(dst, batch{Strings: keys}, once)
}

// AddOnceUint64Batch is [Filter.AddOnceBatch] for numbers.
func (f *Filter) AddOnceUint64Batch(dst []bool, numbers []uint64) ([]bool, error) {
	return f.addIfNewBatch(dst, batch{Numbers: numbers}, once)
}

func (f *Filter) addIfNewBatch(dst []bool, keys batch, how judging) ([]bool, error) {
	if f.kind.Counts {
		return dst[:0], errNoAddIfNew
	}
	var known []bool
	for at := 0; at < keys.Len() && f.hasAdopted.Load(); at += pieceLen {
		known = append(known, make([]bool, min(pieceLen, keys.Len()-at))...)
		if err := f.hasWithAdopted(known[at:], keys, at, false); err != nil {
			return dst[:0], err
		}
	}
	dst = slices.Grow(dst[:0], keys.Len())
	err := f.valuer.EachPiece(keys, func(values []uint64) (err error) {
		dst, err = f.changeValuesIfNeeded(dst, values, how)
		return err
	})
	for i := range min(len(dst), len(known)) {
		dst[i] = dst[i] && !known[i]
	}
	return dst, err
}

// Remove takes key out of an Exact filter, or one copy of it out of a Counting
// filter, as durably as [Filter.Add] puts it in. A key that is not there is no
// error. The other kinds refuse it.
//
// In a Counting filter, a key that was never added may be a false positive, and
// removing it then removes the key that it matched. That happens at the filter's
// rate, which by default is one in a billion.
func (f *Filter) Remove(key []byte) error {
	value, err := f.valuer.Value(key)
	if err != nil {
		return f.RemoveBatch([][]byte{slices.Clone(key)}) // it may be a range
	}
	return f.remove(value, nil)
}

// RemoveString is [Filter.Remove] for a string.
func (f *Filter) RemoveString(key string) error { return f.Remove(keys.BytesOf(key)) }

// RemoveUint64 is [Filter.Remove] for the decimal text of n.
func (f *Filter) RemoveUint64(n uint64) error { return f.remove(f.valuer.NumberValue(n)) }

func (f *filter) remove(value uint64, keyErr error) error {
	if f.kind.Exact && keyErr == nil {
		return f.change(value, format.Remove) // removing what is not there does no harm
	}
	_, err := f.removeIfPresent(value, keyErr)
	return err
}

// RemoveIfPresent is [Filter.Remove], and reports whether the key was found.
func (f *Filter) RemoveIfPresent(key []byte) (removed bool, err error) {
	return f.removeIfPresent(f.valuer.Value(key))
}

func (f *filter) removeIfPresent(value uint64, keyErr error) (bool, error) {
	if err := cmp.Or(f.allows(format.Remove), keyErr); err != nil {
		return false, err
	}
	return f.changeIfNeeded(value, removing)
}

// RemoveBatch is [Filter.Remove] for each key. It fails as [Filter.AddBatch] does.
func (f *Filter) RemoveBatch(keys [][]byte) error {
	return f.changeBatch(batch{Bytes: keys}, format.Remove)
}

// RemoveStringBatch is [Filter.RemoveBatch] for strings.
func (f *Filter) RemoveStringBatch(keys []string) error {
	return f.changeBatch(batch{Strings: keys}, format.Remove)
}

// RemoveUint64Batch is [Filter.RemoveBatch] for numbers.
func (f *Filter) RemoveUint64Batch(numbers []uint64) error {
	return f.changeBatch(batch{Numbers: numbers}, format.Remove)
}

func (f *filter) allows(change int32) error {
	if change == format.Remove && !f.kind.Removes {
		return errNoRemove
	}
	return nil
}

// Sync makes every change to the filter that has returned proof against power
// loss. Changes and lookups go on beside it. It also returns, once, the error
// of a failed background merge.
func (f *Filter) Sync() error {
	if g := f.guest(); g != nil {
		return g.do(context.Background(), message{Verb: inbox.AskSync, Filter: f.ref()})
	}
	if err := f.writable(); err != nil {
		return err
	}
	return f.store.jobs.Do(f.syncAndReport)
}

func (f *filter) syncAndReport() error {
	if err := f.sync(); err != nil {
		return err
	}
	return f.merger.TakeFailure()
}

func (f *filter) sync() error {
	began := f.store.clock.Now()
	err := f.log.Sync()
	if err == nil {
		f.merger.NoteSync(began)
	}
	return err
}

// judging is a change that is made only to the values on which it has an effect.
type judging struct {
	by    int32
	renew bool // with a TTL, a key that is found is added again all the same
}

var (
	renewing = judging{format.Add, true}
	once     = judging{format.Add, false}
	removing = judging{format.Remove, false}
)

// change is the path of single adds and removals.
func (f *filter) change(value uint64, by int32) error {
	if f.store.stopped.Load() == nil && f.log.TryAppend(value, by, f.window.Epoch()) {
		return nil
	}
	if g := f.guest(); g != nil {
		return g.change(f, []uint64{value}, by)
	}
	if err := f.lockWithRoom(1, by); err != nil {
		return err
	}
	defer f.log.Unlock()
	if f.log.MustJudge {
		_, err := f.appendNeeded(make([]bool, 0, 1), []uint64{value}, judging{by, true})
		return err
	}
	return f.log.AppendOne(value, by)
}

func (f *filter) changeIfNeeded(value uint64, how judging) (changed bool, err error) {
	if how.by == format.Add && f.tryAddNew(value) {
		return true, nil
	}
	if g := f.guest(); g != nil {
		results, err := g.changeIfNeeded(nil, f, []uint64{value}, how)
		return err == nil && results[0], err
	}
	if err := f.lockWithRoom(1, how.by); err != nil {
		return false, err
	}
	defer f.log.Unlock()
	results, err := f.appendNeeded(make([]bool, 0, 1), []uint64{value}, how)
	return err == nil && results[0], err
}

// tryAddNew adds a value that the filter lacks, if nothing stands in the way.
func (f *filter) tryAddNew(value uint64) (added bool) {
	epoch := f.window.Epoch()
	if f.store.stopped.Load() != nil || !f.log.TryEnter() {
		return false
	}
	added = f.log.CanAddNow(epoch) && f.peek(value) == 0 && f.log.AddNow(value)
	f.log.Leave()
	return added
}

func (f *Filter) changeBatch(keys batch, by int32) error {
	if err := f.allows(by); err != nil {
		return err
	}
	return f.valuer.EachChange(keys, func(values []uint64) error { return f.changeValues(values, by) })
}

func (f *filter) changeValues(values []uint64, by int32) error {
	if g := f.guest(); g != nil {
		return g.change(f, values, by)
	}
	return f.withRoom(values, by, func(values []uint64) error {
		// Where copies are counted, a removal that finds none must not cancel a later add.
		if f.log.MustJudge || by == format.Remove && f.kind.Counts {
			var unused [pending.MaxAppend]bool
			_, err := f.appendNeeded(unused[:0], values, judging{by, true})
			return err
		}
		return f.log.Append(values, by)
	})
}

// changeValuesIfNeeded is appendNeeded for any number of values, and for a caller without the log's lock.
func (f *filter) changeValuesIfNeeded(changed []bool, values []uint64, how judging) ([]bool, error) {
	if g := f.guest(); g != nil {
		return g.changeIfNeeded(changed, f, values, how)
	}
	err := f.withRoom(values, how.by, func(values []uint64) (err error) {
		changed, err = f.appendNeeded(changed, values, how)
		return err
	})
	return changed, err
}

// withRoom passes values to write some at a time, with the log locked and room made for them.
func (f *filter) withRoom(values []uint64, by int32, write func(values []uint64) error) error {
	if len(values) == 0 {
		return f.writable()
	}
	for some := range slices.Chunk(values, pending.MaxAppend) {
		if err := f.lockWithRoom(len(some), by); err != nil {
			return err
		}
		err := write(some)
		f.log.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// appendNeeded looks values up, and writes only the changes that have an effect.
// For each value that it gets through, it appends to changed whether the value
// came or went. The caller holds the log's lock, and has made room.
func (f *filter) appendNeeded(changed []bool, values []uint64, how judging) ([]bool, error) {
	if err := f.log.CatchUp(); err != nil {
		return changed, err
	}
	hasMirror := f.log.Mirror() != nil
	if len(values) == 1 {
		count, settled := f.peek(values[0]), uint32(0)
		if hasMirror && count == 1 {
			osfs.Guard(func() { settled = f.contents.Peek(values[0], 0) })
		}
		if count < codec.Unready && settled < codec.Unready {
			return f.appendJudged(changed, []uint64{values[0]}, []uint32{count}, []uint32{settled}, []int32{0}, how)
		}
	}
	w := stack.Borrow()
	defer w.Return()
	f.noteTraffic(f.contents, len(values))
	own := append(w.Values(len(values))[:0], values...)
	counts, err := f.view.Load().Count(w, own, f.window.Oldest())
	var settled []uint32
	if hasMirror && err == nil && slices.Contains(counts, 1) {
		second := stack.Borrow()
		defer second.Return()
		settled, err = f.contents.Count(second, own, 0)
	}
	if err != nil {
		return changed, err
	}
	return f.appendJudged(changed, own, counts, settled, w.Repeats.Count(values), how)
}

// appendJudged takes each value's count from before the call, and how often it
// stands earlier in values, which it overwrites. Where there is a mirror, settled
// has the counts without it for the values that were found.
func (f *filter) appendJudged(changed []bool, values []uint64, counts, settled []uint32, earlier []int32, how judging) ([]bool, error) {
	room := uint64(math.MaxUint64)
	if f.log.MustJudge && how.by == format.Add {
		room = f.limit.Most - min(f.held(), f.limit.Most)
	}
	var (
		before    = len(changed)
		hasMirror = f.log.Mirror() != nil
		// That the filter holds a key proves nothing if it will expire, or the contents will be replaced.
		renew   = f.window != nil && how.renew || f.rebuild != nil && !f.kind.Counts
		write   = values[:0]
		renewed int64
		full    error
	)
	for i, value := range values {
		changes := (f.contents.Settle(counts[i], int64(earlier[i]*how.by)) == 0) == (how.by == format.Add)
		switch {
		case changes || how.by == format.Add && f.kind.Counts:
			if room == 0 {
				full = f.errFull(f.contents.record.Settings)
			}
			room--
		case earlier[i] == 0 && renew && !f.log.HasLatest(value, how.by):
			renewed++
		case earlier[i] == 0 && hasMirror && settled[i] == 0:
			// It may be a false positive of the mirror, which other processes and later merges would not share.
		default:
			changed = append(changed, false)
			continue
		}
		if full != nil {
			break
		}
		write, changed = append(write, value), append(changed, changes)
	}
	if len(write) > 0 {
		if err := f.log.Append(write, how.by); err != nil {
			return changed[:before], err
		}
	}
	if renewed > 0 && f.window == nil {
		p := f.log.Active()
		p.Net, p.Renews = p.Net-renewed*int64(how.by), true
	}
	return changed, full
}

// held is the number of keys that count against the limit. The caller holds the log's lock.
func (f *filter) held() uint64 {
	keys, epoch := int64(f.limit.Stored+f.limit.Reserved), f.record.Load().Epoch
	for _, p := range f.log.Parts() {
		if p.Epoch == epoch {
			keys += p.Net
		}
	}
	return uint64(max(keys, 0))
}

func (f *filter) errFull(s format.Settings) error {
	if s.Fixed {
		return format.ErrorOf(f.name(), fmt.Errorf("%w: it is fixed at %d keys", ErrFull, s.Capacity))
	}
	return format.ErrorOf(f.name(), fmt.Errorf("%w: past %d keys, 64-bit hashes cannot keep a rate of %g", ErrFull, f.kind.MaxKeys(s), s.FPRate))
}

// lockWithRoom locks the log once it has room for n more changes. With an error it is not locked.
func (f *filter) lockWithRoom(n int, by int32) error {
	overdraw := false
	for {
		if err := f.writable(); err != nil {
			return err
		}
		if err := f.lock(); err != nil {
			return err
		}
		wait, err := f.makeRoom(n, by, overdraw)
		if err == nil && wait == nil {
			return nil
		}
		f.log.Unlock()
		if err != nil {
			return err
		}
		f.merger.Stalls.Add(1)
		if overdraw, err = wait(); err != nil {
			return err
		}
	}
}

// A roomWait runs without the log's lock. It reports whether the log may then pass the memory budget.
type roomWait func() (overdraw bool, err error)

// maxSealed is the most journals that wait for a merge.
const maxSealed = 4

// makeRoom gives the log credit for n changes, or says what to wait for first.
func (f *filter) makeRoom(n int, by int32, overdraw bool) (roomWait, error) {
	// Removals wait for a rebuild's commit: in the new contents, the same prefix may belong to another key.
	if f.rebuild != nil && f.rebuild.committing && by == format.Remove && f.kind.Counts {
		return func() (bool, error) {
			return false, f.exclusively(context.Background(), func(context.Context) error { return nil })
		}, nil
	}
	// The epoch is read once, since starting a journal may take longer than a short one lasts.
	epoch := f.window.Epoch()
	if f.log.HasCredit(n, epoch) && f.store.stopped.Load() == nil {
		return nil, nil
	}
	f.log.RevokeCredit()
	f.idleTicks.Store(0)
	if err := cmp.Or(f.writable(), stack.CheckLoaded(f.contents.record), f.merger.TakeFailure()); err != nil {
		return nil, err
	}
	for {
		active := f.log.Active()
		behind := slices.ContainsFunc(f.log.Parts(), func(p *pending.Part) bool { return p.Due })
		var err error
		switch {
		case active == nil && len(f.log.Parts()) >= maxSealed:
			return f.awaitFlush, nil
		case active == nil:
			err = f.startJournal(epoch)
		case active.Epoch < epoch, active.Epoch > epoch && window.IsAhead(active.Epoch, f.window.Epoch()):
			err = f.sealAndFlush()
		case f.log.Fullness(n) > 1 && behind:
			return f.awaitFlush, nil
		case f.log.Fullness(n) > 1:
			active.Due = true
			err = f.sealAndFlush()
		case behind && f.log.Fullness(n) > 0.5+0.5*f.merger.FlushedShare():
			// Keeping step with the merge spreads the wait over many calls.
			return func() (bool, error) { time.Sleep(200 * time.Microsecond); return false, nil }, nil
		default:
			return f.reserve(n, overdraw)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (f *filter) reserve(n int, overdraw bool) (roomWait, error) {
	f.tendMirror(n)
	settings := f.contents.record.Settings
	reserved, err := f.log.Reserve(n, settings.Capacity, overdraw)
	if err != nil {
		return nil, err
	}
	if !reserved {
		return f.freeMemory, nil
	}
	if prepare := f.log.DuePreparation(); prepare != nil && !f.store.tuning.Manual {
		f.store.jobs.Start(func() { f.failed("sync", prepare()) })
	}
	f.log.MustJudge = settings.Fixed || f.held()+uint64(f.log.Credit()) > f.limit.Most
	return nil, nil
}

// startJournal gives the log an active part. The caller holds the log's lock.
func (f *filter) startJournal(epoch int64) error {
	err := f.log.Start(epoch, func(j format.Journal) error {
		return f.amend(func(r *format.Filter) {
			f.log.NoteLengths(r)
			r.Journals, r.State = append(r.Journals, j), f.window.Record()
		})
	}, catalog.ErrUnsettled)
	if err != nil {
		return err
	}
	if f.rebuild != nil {
		f.rebuild.keep(f.log.Active())
	}
	if r := f.contents.record; f.window != nil {
		f.limit.Stored = build.KeysIn(r.Layers, r.Runs, f.record.Load().Epoch)
	}
	return nil
}
