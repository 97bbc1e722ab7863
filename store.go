package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/journal"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
	"github.com/filterstore/filterstore/internal/window"
)

// Options are the settings of an open store. The zero value of each is its default.
type Options struct {
	// ReadOnly opens the store beside its writer, if any, and follows it. It
	// creates and changes nothing, and needs no right to write.
	ReadOnly bool
	// Memory bounds, in bytes, what the store holds for pending changes, merges
	// and loads; the default is 256 MiB. More means fewer merges of a large
	// filter. Mapped files do not count: they are the kernel's to evict. A
	// merge or copy takes one segment, at most 16 MiB, even if that passes the bound.
	Memory int64
	// LockTimeout is how long Open waits for another writer to close, before
	// it gives ErrLocked. By default it does not wait.
	LockTimeout time.Duration
	// Logger is told of failures in the background; the default is slog.Default.
	Logger *slog.Logger
	// Clock tells filters with a TTL the time; the default is time.Now.
	Clock func() time.Time

	// For tests.
	fs           osfs.FS
	segmentPages int
	manual       bool // nothing runs in the background
}

const (
	defaultMemory = 256 << 20
	leastMemory   = 64 << 10
	lockName      = "lock"
)

// Store is a directory of filters.
type Store struct {
	// stopped is why changes are refused: the store is read-only, closed or failed.
	stopped atomic.Pointer[error]
	failure atomic.Pointer[error]

	options Options
	dir     string
	clock   *window.Clock
	trust   trust
	folder  *folder.Folder
	catalog *catalog
	budget  *budget.Budget
	lock    *osfs.Lock

	ctx        context.Context // ends when Close begins
	cancel     context.CancelCauseFunc
	jobs       sync.WaitGroup // long calls and background work
	views      sync.WaitGroup
	merges     chan struct{} // a token for each background merge
	mergeQueue sync.Mutex    // held by the merge that is next to get a token
	closing    sync.Mutex

	// Locks are taken in this order: admin, a filter's, commitMu, mu.
	admin    sync.Mutex // serialises opening, creating, renaming and deleting filters
	commitMu sync.Mutex // serialises changes of records
	mu       sync.RWMutex
	names    map[string]*filter // the writer has every name, nil until opened; a reader, those opened
	byID     map[uint64]*filter // all that are open
	loaders  map[*Loader]bool
	// namesLost is set in the writer if a name that it does not know may exist.
	namesLost error
}

// Open opens the store in dir, and creates it if it is missing and opts does
// not say ReadOnly. A nil opts means the defaults. It reads no filter's pages.
// One writer at a time opens a store; the next gets [ErrLocked].
func Open(dir string, opts *Options) (*Store, error) {
	var o Options
	if opts != nil {
		o = *opts
	}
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
	o.fs = o.fs.Following(dir)
	o.Memory, o.segmentPages = cmp.Or(o.Memory, defaultMemory), cmp.Or(o.segmentPages, record.MaxPages)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	s := &Store{
		options: o, dir: dir, clock: window.NewClock(o.Clock), folder: folder.New(o.fs, dir, o.ReadOnly), catalog: newCatalog(o.fs, dir), budget: budget.New(o.Memory),
		merges: make(chan struct{}, 4), names: map[string]*filter{}, byID: map[uint64]*filter{}, loaders: map[*Loader]bool{},
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	if o.ReadOnly {
		err = s.openReader()
	} else {
		err = s.openWriter()
	}
	if err != nil {
		return nil, errors.Join(err, s.letGo())
	}
	if !o.manual {
		s.jobs.Go(s.keepTime)
	}
	return s, nil
}

func (s *Store) writable() error {
	if err := s.stopped.Load(); err != nil {
		return *err
	}
	return nil
}

// fail stops all writing: what reaches the disk after a failed sync is unknown.
// Lookups go on.
func (s *Store) fail(cause error) error {
	err := fmt.Errorf("the store takes no more changes until it is opened again: %w", cause)
	if s.failure.CompareAndSwap(nil, &err) {
		s.stopped.CompareAndSwap(nil, &err)
	}
	return err
}

func (s *Store) failed() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// commit changes the catalog; see catalog.update. It needs s.commitMu.
func (s *Store) commit(remove string, records ...*record.Filter) error {
	if err := s.failed(); err != nil {
		return err
	}
	err := s.catalog.update(remove, records...)
	if errors.Is(err, errUnsettled) {
		return s.fail(err)
	}
	return err
}

func (s *Store) syncJournal(p *pending) error { return s.syncing(p.journal.Sync) }

// syncing runs a call that syncs a journal, and stops the store if the sync fails.
func (s *Store) syncing(call func() error) error {
	err := s.failed()
	if err == nil {
		err = call()
	}
	if errors.Is(err, journal.ErrSync) && s.failed() == nil {
		return s.fail(err)
	}
	// A sync that raced with a failed one may have succeeded with its pages lost.
	return cmp.Or(err, s.failed())
}

// Sync is [Filter.Sync] for every filter.
func (s *Store) Sync() error {
	if err := s.writable(); err != nil {
		return err
	}
	return s.running(context.Background(), func(context.Context) error { return s.eachFilter((*filter).syncAndReport) })
}

// Close syncs every change, ends loads that were not committed, waits for calls
// that are running, and releases the store. It also merges changes that would
// make the next Open slow. A second Close does nothing.
func (s *Store) Close() error {
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.ctx.Err() != nil {
		return nil
	}
	s.mu.Lock()
	s.stopped.Store(&errStoreClosed)
	s.cancel(errStoreClosed)
	loaders := slices.Collect(maps.Keys(s.loaders))
	s.mu.Unlock()
	for _, l := range loaders {
		_ = l.Close()
	}
	s.jobs.Wait()

	var err error
	if !s.options.ReadOnly {
		err = s.eachFilter((*filter).finish)
		if err = cmp.Or(err, s.noteLengths(), s.failed()); err == nil {
			err = s.catalog.writeHead(s.catalog.written, head.Closed)
		}
	}
	for _, f := range s.openFilters() {
		f.retire(errStoreClosed, false)
	}
	s.mu.Lock()
	s.names, s.byID = nil, nil
	s.mu.Unlock()
	s.views.Wait()
	return errors.Join(err, s.letGo())
}

// noteLengths records the final length of every journal, in one transaction.
func (s *Store) noteLengths() error {
	var changed []*record.Filter
	for _, f := range s.openFilters() {
		f.mu.Lock()
		if r := f.record.Load().Clone(); f.active == nil && f.noteLengths(r) {
			changed = append(changed, r)
		}
		f.mu.Unlock()
	}
	if len(changed) == 0 {
		return nil
	}
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	return s.commit("", changed...)
}

func (s *Store) letGo() error {
	s.cancel(errStoreClosed)
	if s.catalog.head.Close(); s.lock == nil {
		return nil
	}
	return s.lock.Close()
}
