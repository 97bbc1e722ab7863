package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/cpu"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/pending/journal"
	"github.com/filterstore/filterstore/internal/tuning"
	"github.com/filterstore/filterstore/internal/window"
	"github.com/filterstore/filterstore/internal/work"
)

// Options are the settings of an open store. The zero value of each is its default.
type Options struct {
	// ReadOnly opens the store beside its writer, if any, and follows it. It
	// creates and changes nothing, and needs no right to write.
	ReadOnly bool
	// Memory bounds, in bytes, what the store holds for pending changes, merges
	// and loads; the default is 256 MiB. More means fewer merges of a large
	// filter. Mapped files do not count: they show in the process's resident size,
	// but are the kernel's to evict. A merge or copy always gets memory for one
	// segment, at most 16 MiB, even when the budget is used up.
	Memory int64
	// LockTimeout is how long Open waits for another writer to close, before
	// it gives ErrLocked. By default it does not wait.
	LockTimeout time.Duration
	// HandOver is for a program that makes its changes and then closes, as the
	// command does. If another writer still has the store after LockTimeout, the
	// store opens as that writer's guest: it reads as a ReadOnly store does, and has
	// the writer commit each change, with the same promises. A Loader does its work
	// in the guest, within the guest's Memory. Changes go one at a time and cost a
	// millisecond or more, so use batches and loaders. Once the writer has ended, or a
	// call's context has cut that call short, all changes fail. If the other writer has
	// HandOver set too, Open waits until it closes. A load, union or rebuild waits for
	// another's rebuild of its filter.
	HandOver bool
	// Logger is told of failures in the background; the default is slog.Default.
	Logger *slog.Logger
	// Clock tells the store the time; the default is time.Now.
	Clock func() time.Time
}

const (
	defaultMemory = 256 << 20
	leastMemory   = 64 << 10
	lockName      = "lock"
)

// Store is a directory of filters.
//
// All locks of a store and its filters are taken in this order:
//
//	Store.admin        one call at a time opens, creates, renames or deletes a filter
//	filter.flushing    one job at a time consumes the filter's journals or adds a run
//	filter.rewriting   one job at a time replaces its layers, or runs that it has
//	filter.committing  one job at a time commits and publishes what it has built
//	filter.claims      the room that a load has taken in its first layer
//	filter.log         one change at a time is made to its contents
//	Store.commitMu     one change at a time is made to any record
//
// The locks of names, jobs, awake, life, merger and segment come last, and guard
// only their own fields. Lookups take no lock as a rule.
type Store struct {
	// stopped is why changes are refused: the store is read-only, closed or failed.
	stopped  atomic.Pointer[error]
	failure  atomic.Pointer[error]
	readOnly atomic.Bool

	dir     string
	logger  *slog.Logger
	tuning  tuning.Settings
	clock   *window.Clock
	budget  *budget.Budget
	folder  *format.Folder
	catalog *catalog.Catalog
	export  *exportFile               // in place of the folder and the catalog, or nil
	lock    atomic.Pointer[osfs.Lock] // in the writer
	guest   *guest                    // that hands changes to the writer, or nil
	brief   bool                      // Options.HandOver

	admin    sync.Mutex
	commitMu sync.Mutex
	closing  sync.Mutex // lets a second Close wait for the first
	names    catalog.Roster[filter]
	jobs     *work.Jobs
	awake    work.Awake[*filter]
	views    sync.WaitGroup // Close waits until no lookup uses a file
}

// Open opens the store in dir, and creates it if it is missing and opts does
// not say ReadOnly. A nil opts means the defaults. It reads no filter's pages.
// One writer at a time opens a store; the next gets [ErrLocked].
//
// With ReadOnly, dir may also be a file that [Filter.Export] has written. It is
// then a store of that one filter; see [OpenFile].
func Open(dir string, opts *Options) (*Store, error) {
	o := *cmp.Or(opts, new(Options))
	s, err := newStore(dir, o)
	if err != nil {
		return nil, err
	}
	if o.ReadOnly {
		err = s.openReader()
	} else {
		err = s.openWriter(o.LockTimeout)
	}
	if o.HandOver && !o.ReadOnly && errors.Is(err, ErrLocked) {
		err = s.openBesideWriter(err)
	}
	if err != nil {
		return nil, errors.Join(err, s.letGo())
	}
	s.startTicking()
	return s, nil
}

// newStore returns a store that has nothing open yet, and refuses changes.
func newStore(dir string, o Options) (*Store, error) {
	switch {
	case dir == "":
		return nil, errors.New("the store's directory is not named")
	case o.Memory != 0 && o.Memory < leastMemory:
		return nil, fmt.Errorf("the memory budget is in bytes, and at least %d; got %d", leastMemory, o.Memory)
	case o.LockTimeout < 0:
		return nil, fmt.Errorf("the lock timeout cannot be negative; got %v", o.LockTimeout)
	case cpu.IsBigEndian:
		return nil, unsupported("filterstore needs a little-endian processor")
	}
	dir, err := filepath.Abs(dir) // files are opened by name for as long as the store is
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, logger: cmp.Or(o.Logger, slog.Default()), clock: window.NewClock(o.Clock), budget: budget.New(cmp.Or(o.Memory, defaultMemory))}
	s.tuning, s.brief = tuning.Of(s.logger), o.HandOver
	s.tuning.SegmentPages = cmp.Or(s.tuning.SegmentPages, format.MaxPages)
	files := s.tuning.FS.Following(dir)
	s.folder, s.catalog = format.NewFolder(files, dir), catalog.New(files, dir)
	s.names.Reset(nil, nil)
	s.jobs = work.NewJobs()
	s.readOnly.Store(true)
	s.stopped.Store(&ErrReadOnly)
	return s, nil
}

// exists tells a directory without a store from one whose catalog is lost.
func (s *Store) exists() (bool, error) {
	if existed, err := s.catalog.Existed(); existed || err != nil {
		return true, err
	}
	files, err := s.folder.List()
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return len(files) > 0, err
}

func (s *Store) openReader() error {
	if info, err := s.folder.FS.Stat(s.dir); err == nil && info.Mode().IsRegular() {
		return s.openExportFile(info)
	}
	if exists, err := s.exists(); err != nil || !exists {
		return cmp.Or(err, fmt.Errorf("store %s: %w", s.dir, ErrNotFound))
	}
	return s.catalog.OpenReader()
}

func (s *Store) openWriter(wait time.Duration) error {
	if err := s.folder.FS.MakeDir(s.dir); err != nil {
		return err
	}
	if err := s.takeLock(context.Background(), wait); err != nil {
		return err
	}
	exists, err := s.exists()
	if err == nil && !exists {
		err = s.catalog.Create(nil)
	}
	if err != nil {
		return err
	}
	return s.becomeWriter()
}

func (s *Store) takeLock(ctx context.Context, wait time.Duration) error {
	var lock *osfs.Lock
	err := osfs.Retry(wait, func() (done bool, err error) {
		if err = context.Cause(ctx); err == nil {
			lock, err = s.folder.FS.TryLock(filepath.Join(s.dir, lockName))
		}
		return lock != nil || err != nil, err
	})
	if lock == nil {
		return cmp.Or(err, fmt.Errorf("store %s is %w: another writer has it open", s.dir, ErrLocked))
	}
	s.lock.Store(lock)
	return nil
}

// Promote makes a read-only store the writer, and waits for that until the
// present writer has closed or ctx ends. Lookups go on meanwhile, and handles
// stay good. In a store that is the writer already it does nothing.
func (s *Store) Promote(ctx context.Context) error {
	return s.jobs.Run(ctx, func(ctx context.Context) error {
		for s.readOnly.Load() {
			s.admin.Lock()
			err := s.tryPromoting(ctx)
			s.admin.Unlock()
			if !errors.Is(err, ErrLocked) {
				return err
			}
			time.Sleep(2 * time.Millisecond)
		}
		return nil
	})
}

// tryPromoting is one try of Promote. The caller holds s.admin.
func (s *Store) tryPromoting(ctx context.Context) error {
	if s.export != nil {
		return ErrReadOnly
	}
	if s.guest != nil {
		return unsupported("a store that hands its changes over cannot be promoted")
	}
	if err := s.Err(); err != nil || !s.readOnly.Load() {
		return err
	}
	if err := s.takeLock(ctx, 0); err != nil {
		return err
	}
	_, err := s.catalog.CheckReplaced()
	if err == nil {
		err = s.becomeWriter()
	}
	if err != nil {
		return errors.Join(err, s.lock.Swap(nil).Close())
	}
	return nil
}

// becomeWriter takes a store over from its last writer, which may have been killed. The store's lock is held.
func (s *Store) becomeWriter() error {
	var (
		files    = s.folder.FS
		overlay  = osfs.IsOverlay(s.dir)
		listed   = map[string]catalog.Listing[filter]{}
		needed   = map[string]bool{}
		open     = map[*filter]*format.Filter{} // of a store that is being promoted
		complete = true
		journals []journal.ID // the last of each filter
	)
	// OpenWriter syncs the store's directory, and with it the name of this folder.
	if err := files.AddDir(s.folder.Dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	found, err := s.catalog.OpenWriter(func(name string, r *format.Filter) {
		if r == nil {
			listed[name], complete = catalog.Listing[filter]{}, false
			return
		}
		f := s.names.WithID(r.ID)
		if f != nil {
			open[f] = r
		}
		listed[name] = catalog.Listing[filter]{Open: f, ID: r.ID, Expires: r.Expires}
		for _, path := range s.folder.Paths(r) {
			needed[filepath.Base(path)] = true
		}
		if len(r.Journals) == 0 {
			return
		}
		last := journal.ID{Filter: r.ID, File: r.Journals[len(r.Journals)-1].File}
		journals = append(journals, last)
		if overlay { // readers open their journals again when the head first changes, and not later
			osfs.CopyUp(s.folder.JournalPath(last.Filter, last.File))
		}
	})
	if err == nil && found.Killed {
		// Sync must cover a killed writer's changes too, in filters that nobody opens.
		err = inParallel(s, journals, func(id journal.ID) error {
			if err := journal.SyncLeftover(files, s.folder.JournalPath(id.Filter, id.File), id); !errors.Is(err, ErrCorrupt) {
				return err
			}
			return nil // that filter reports its damage, and the others stay usable
		})
	}
	if err != nil {
		return err
	}
	// Only a catalog that is whole can say that a file is not needed.
	complete = complete && found.NamesLost == nil
	paths, err := s.folder.List()
	if err != nil {
		return err
	}
	s.folder.Remove(slices.DeleteFunc(paths, func(path string) bool {
		return needed[filepath.Base(path)] || !complete && filepath.Ext(path) != format.ScratchExt
	})...)

	for _, f := range s.names.All() {
		f.stopFollowing(open[f])
	}
	s.names.Reset(listed, found.NamesLost)
	s.readOnly.Store(false)
	s.stopped.CompareAndSwap(&ErrReadOnly, nil)
	s.startHosting()
	return nil
}

// ReadOnly reports whether the store was opened read-only, and has not been promoted since.
func (s *Store) ReadOnly() bool { return s.readOnly.Load() && s.guest == nil }

func (s *Store) writable() error {
	if err := s.stopped.Load(); err != nil {
		return *err
	}
	return nil
}

// Err returns why the store has failed, or nil. After a failed sync it takes no
// more changes, and once its directory was replaced it gives no more answers.
// Either way it has to be opened again.
func (s *Store) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fail stops all writing, because what reaches the disk after a failed sync is unknown. Lookups go on.
func (s *Store) fail(cause error) error {
	err := fmt.Errorf("the store takes no more changes until it is opened again: %w", cause)
	if s.failure.CompareAndSwap(nil, &err) {
		s.stopped.CompareAndSwap(nil, &err)
	}
	return err
}

// Sync is [Filter.Sync] for every filter.
func (s *Store) Sync() error {
	if s.guest != nil {
		return s.guest.sync()
	}
	if err := s.writable(); err != nil {
		return err
	}
	return s.jobs.Do(func() error { return inParallel(s, s.awake.All(), (*filter).syncAndReport) })
}

// Close syncs every change, ends loads that were not committed, waits for calls
// that are running, and releases the store. It also merges changes that would
// make the next Open slow. A second Close does nothing.
func (s *Store) Close() error {
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.jobs.Ctx.Err() != nil {
		return nil
	}
	s.stopped.Store(&format.ErrStoreClosed)
	s.jobs.Stop()

	var err error
	if s.guest != nil {
		err = s.guest.sync()
	} else if !s.readOnly.Load() {
		err = inParallel(s, s.awake.All(), (*filter).finish)
		err = cmp.Or(err, s.saveLengths(), s.Err())
		if err == nil {
			err = s.catalog.MarkClosed()
		}
	}
	for _, f := range s.names.All() {
		f.retire(format.ErrStoreClosed, false)
	}
	s.names.Reset(nil, nil)
	s.views.Wait()
	return errors.Join(err, s.letGo())
}

// saveLengths records the final length of every journal, in one transaction.
func (s *Store) saveLengths() error {
	var changed []*format.Filter
	for _, f := range s.names.All() {
		f.log.Lock()
		if f.log.Active() == nil {
			f.noteLengths()
		}
		f.log.Unlock()
		if f.unsaved {
			changed = append(changed, f.record.Load())
		}
	}
	if len(changed) == 0 {
		return nil
	}
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	return s.commit(nil, changed...)
}

func (s *Store) letGo() error {
	s.jobs.Stop()
	s.catalog.Close()
	s.export.close()
	if s.guest != nil {
		s.guest.Close()
	}
	if lock := s.lock.Load(); lock != nil {
		return lock.Close()
	}
	return nil
}

// inParallel runs a job that waits for the disk on every item, several at a time.
func inParallel[T any](s *Store, items []T, job func(T) error) error {
	var group errgroup.Group
	group.SetLimit(32)
	if s.tuning.Manual {
		group.SetLimit(1)
	}
	for _, item := range items {
		group.Go(func() error { return job(item) })
	}
	return group.Wait()
}

// makeRoomToWake puts filters to sleep while too many are awake. The caller holds no filter's log.
func (s *Store) makeRoomToWake() {
	const bytesPerAwake, leastAwake, tries = 16 << 10, 256, 16
	for range tries {
		most := int(max(s.budget.Total()/bytesPerAwake, leastAwake))
		if osfs.MappingsRunLow() {
			most = leastAwake
		}
		f, found := s.awake.OldestPast(most)
		if !found {
			return
		}
		f.sleep()
	}
}

const (
	tickInterval = time.Second
	// A reader looks this often for files that only its idle handles keep on the disk.
	deletedFileTicks = 10
	// Filters that are asleep are looked at this often.
	sleeperTicks = 60
)

// ticker is the state of a store's background work.
type ticker struct {
	store *Store
	ticks int
	trust trust
}

func (s *Store) startTicking() {
	t := &ticker{store: s}
	if s.tuning.Opened != nil {
		s.tuning.Opened(tuning.Insides{Budget: s.budget, Ctx: s.jobs.Ctx, Commits: &s.commitMu, Tick: t.tick})
	}
	if !s.tuning.Manual {
		s.jobs.Every(tickInterval, t.tick)
	}
}

// tick is the work of one second.
func (t *ticker) tick() {
	s := t.store
	t.ticks++
	s.clock.Tick()
	s.checkReplaced()
	awake := s.awake.All()
	switch {
	case s.writable() == nil:
		s.deleteExpired()
		if t.ticks%sleeperTicks == 0 {
			s.wakeExpiring()
		}
		// Most filters have nothing to do, and are not worth a goroutine.
		busy := slices.DeleteFunc(slices.Clone(awake), func(f *filter) bool { return !f.needsTick() })
		_ = inParallel(s, busy, func(f *filter) error {
			f.tick() // which reports its own failure
			return nil
		})
	case s.readOnly.Load() && s.export == nil && t.ticks%deletedFileTicks == 0:
		s.dropDeleted(awake, t.ticks%(10*sleeperTicks) == 0)
	}
	for _, f := range awake {
		f.dropIdleMirror()
		f.sleepIfIdle()
	}
	t.trust.tick(s, awake)
}

// checkReplaced ends a store whose directory or head was removed or replaced. A
// reader would miss every later key, and a writer's keys would go nowhere.
func (s *Store) checkReplaced() {
	if s.Err() != nil {
		return
	}
	check := s.catalog.CheckReplaced
	if s.export != nil {
		check = s.export.checkReplaced
	}
	reopen, err := check()
	if lock := s.lock.Load(); err == nil && lock != nil && lock.Moved() {
		err = damage.In(s.dir, "it was removed or replaced while the store was open; open the store again")
	}
	if reopen {
		for _, f := range s.awake.All() {
			f.distrustFiles()
		}
	}
	if err == nil {
		return
	}
	s.stopped.CompareAndSwap(nil, &err)
	s.admin.Lock()
	defer s.admin.Unlock()
	s.failure.Store(&err)
	for _, f := range s.names.All() {
		f.retire(err, false)
	}
}

// wakeExpiring wakes the filters that have expired keys on disk, so that their next tick deletes those.
func (s *Store) wakeExpiring() {
	for _, f := range s.names.All() {
		if f.window != nil && f.view.Load() == nil && f.withoutExpired(f.record.Load()) != nil && f.lock() == nil {
			f.log.Unlock()
		}
	}
}

// dropDeleted has a read-only store let go of files that the writer has deleted,
// and of filters that are gone. Finding those among the ones that are asleep takes a read of the whole catalog.
func (s *Store) dropDeleted(awake []*filter, asleepToo bool) {
	missing := func(path string) bool {
		_, err := s.folder.FS.Stat(path)
		return err != nil
	}
	for _, f := range awake {
		if f.outdated() && slices.ContainsFunc(s.folder.Paths(f.record.Load()), missing) {
			_ = f.catchUp() // the next lookup would meet the same error
		}
	}
	if asleepToo {
		known := s.names.All()
		records, err := s.catalog.Records()
		listed := map[uint64]bool{}
		for _, r := range records {
			listed[r.ID] = true
		}
		for _, f := range known {
			if err == nil && !listed[f.id] {
				_ = f.catchUp() // which looks once more, and then ends it
			}
		}
	}
}
