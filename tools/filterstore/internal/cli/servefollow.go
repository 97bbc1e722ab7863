package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore"
)

const (
	// swapTime is how long commands wait for a store that cannot be opened. Swapping
	// two directories takes two renames, and between them there is no store.
	swapTime = time.Second
	// reopenPause is the least time between two attempts to open the store.
	reopenPause = 10 * time.Millisecond
	// retireTime is how long a replaced store stays open for the commands that are using it.
	retireTime = 5 * time.Second
)

// A follower keeps open, read-only, whichever store a path leads to.
type follower struct {
	app    *app
	dir    string
	opened atomic.Pointer[openedStore]

	mu        sync.Mutex // held to replace opened
	failure   error      // of the last attempt, or nil
	firstFail time.Time
	lastFail  time.Time
}

type openedStore struct {
	*filterstore.Store
	directory fs.FileInfo // that the path led to
	names     []string    // of its filters when it was opened
}

func (a *app) follow(dir string) (*follower, error) {
	f := &follower{app: a, dir: dir}
	opened, err := f.open()
	f.opened.Store(opened)
	return f, err
}

// open looks at the directory first, so that a swap during the opening is noticed afterwards.
func (f *follower) open() (*openedStore, error) {
	directory, statErr := os.Stat(f.dir)
	store, err := f.app.openLocal(f.dir, toRead)
	if err != nil {
		return nil, err
	}
	if statErr != nil {
		return nil, errors.Join(statErr, store.Close())
	}
	names, _ := store.Filters() // they are only for a warning, and the commands report a store that fails
	return &openedStore{store.Store, directory, names}, nil
}

// isCurrent asks the file system each time. A store notices a swap by itself only
// within a second, and until then would answer "absent" for the new store's keys.
func (f *follower) isCurrent(s *openedStore) bool {
	directory, err := os.Stat(f.dir)
	return err == nil && os.SameFile(directory, s.directory) && s.Err() == nil
}

// current returns the store that the path leads to now.
func (f *follower) current() (*filterstore.Store, error) {
	for {
		s := f.opened.Load()
		if f.isCurrent(s) {
			return s.Store, nil
		}
		failingFor, err := f.replace(s)
		if err != nil && failingFor >= swapTime {
			return nil, fmt.Errorf("the store was replaced, and the new one cannot be opened: %w", err)
		} else if err != nil {
			time.Sleep(reopenPause)
		}
	}
}

// replace opens the store in place of old, unless that has been done. With an
// error, it also says for how long attempts have been failing.
func (f *follower) replace(old *openedStore) (failingFor time.Duration, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.opened.Load() != old {
		return 0, nil
	}
	if f.failure != nil && time.Since(f.lastFail) < reopenPause {
		return time.Since(f.firstFail), f.failure
	}
	opened, err := f.open()
	if err != nil {
		f.lastFail = time.Now()
		if f.failure == nil {
			f.firstFail = f.lastFail
		}
		f.failure = err
		return time.Since(f.firstFail), err
	}
	f.failure = nil
	f.opened.Store(opened)
	time.AfterFunc(retireTime, func() { old.Close() })
	f.app.announce("following the new store in %s", f.dir)
	f.warnOfMissing(old.names, opened.names)
	return 0, nil
}

// warnOfMissing tells of filters that a new store lacks, since clients are told that no key is in them.
func (f *follower) warnOfMissing(before, after []string) {
	kept := map[string]bool{}
	for _, name := range after {
		kept[name] = true
	}
	gone := slices.DeleteFunc(slices.Clone(before), func(name string) bool { return kept[name] })
	if len(gone) > 0 {
		f.app.say(fmt.Sprintf("filterstore: warning: %s no longer has %s, such as %q; every key is absent from a filter that is missing",
			f.dir, counted(uint64(len(gone)), "filter"), gone[0]))
	}
}

func (f *follower) Close() error { return f.opened.Load().Close() }
