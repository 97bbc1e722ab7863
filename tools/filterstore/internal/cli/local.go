package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
)

// localStore is a store in a directory.
type localStore struct {
	*filterstore.Store
	dir   string
	hosts bool // it is the writer, and makes the changes of other commands
}

type localFilter struct{ *filterstore.Filter }

func (f localFilter) newLoad() (load, error) { return f.NewLoader() }

// withLocal runs use on the store in dir, and closes it. What use changes must be
// durable when it returns nil. Closing then only tidies up, so a failure there
// does not make the user run a command again that has taken effect.
func (a *app) withLocal(dir string, mode access, use func(localStore) error) error {
	s, err := a.openLocal(dir, mode)
	if err != nil {
		return err
	}
	err = use(s)
	if s.hosts { // the commands that this one serves would fail if it closed now
		inbox.AwaitEmpty(a.ctx, dir, time.Minute)
	}
	if closeErr := s.Close(); closeErr != nil {
		a.say("filterstore: warning: the store could not be tidied up, which loses nothing: " + closeErr.Error())
	}
	return err
}

// withLocalFilter has use read an existing filter of the store in dir.
func (a *app) withLocalFilter(dir, name string, use func(*filterstore.Filter) error) error {
	return a.withLocal(dir, toRead, func(s localStore) error {
		f, err := s.open(name, "")
		if err != nil {
			return err
		}
		return use(f)
	})
}

func (a *app) openLocal(dir string, mode access) (localStore, error) {
	if err := checkDirectoryName(dir); err != nil {
		return localStore{}, err
	}
	if mode == toChange { // a writer would create the store, so a reader looks first
		s, err := a.openLocal(dir, toRead)
		if err != nil {
			return s, err
		}
		s.Close()
	}
	opts := &filterstore.Options{ReadOnly: mode == toRead, Memory: int64(a.memory), LockTimeout: time.Duration(a.wait)}
	opts.HandOver = mode == toChange || mode == toCreate
	s, err := await(a.ctx, func() (*filterstore.Store, error) {
		s, err := filterstore.Open(dir, opts)
		if mode == toStream && errors.Is(err, filterstore.ErrLocked) {
			opts.HandOver, opts.LockTimeout = true, 0
			return filterstore.Open(dir, opts)
		}
		return s, err
	})
	if errors.Is(err, filterstore.ErrNotFound) {
		err = notFound("there is no store at " + dir + "; check the path, or make one with 'filterstore create'")
	}
	if info, statErr := os.Stat(dir); err != nil && statErr == nil && !info.IsDir() {
		err = explainFileAsStore(dir, mode, err)
	}
	return localStore{s, dir, err == nil && mode != toRead && !opts.HandOver}, err
}

func checkDirectoryName(dir string) error {
	if isURL(dir) {
		return fmt.Errorf("%s is a URL, and this command needs a directory", dir)
	}
	return nil
}

// notFound returns a filterstore.ErrNotFound in the command's own words.
func notFound(text string) error { return format.Worded(text, filterstore.ErrNotFound) }

// explainMissing names the filters that there are, if err says that name is not among them.
func (s localStore) explainMissing(name string, err error) error {
	const most = 8
	if !errors.Is(err, filterstore.ErrNotFound) {
		return err
	}
	message := fmt.Sprintf("there is no filter %q in %s; make it with 'filterstore create'", name, s.dir)
	if names, _ := s.Filters(); len(names) > most {
		message += ", or list the others with 'filterstore info'"
	} else if len(names) > 0 {
		message += fmt.Sprintf(`, or use "%s"`, strings.Join(names, `" or "`))
	}
	return notFound(message)
}

func (s localStore) open(name, region string) (*filterstore.Filter, error) {
	f, err := s.Filter(name)
	if err != nil || region == "" {
		return f, s.explainMissing(name, err)
	}
	return f.InRegion(region)
}

// toReplace returns the filter that a copy is to replace, or nil if there is none.
func (s localStore) toReplace(name string) (*filterstore.Filter, error) {
	switch f, err := s.Filter(name); {
	case errors.Is(err, filterstore.ErrNotFound):
		return nil, nil
	case errors.Is(err, filterstore.ErrCorrupt):
		return nil, advised(err, "This filter cannot be opened to swap its contents; 'drop' it, and run this command again.")
	default:
		return f, err
	}
}

func (s localStore) filter(name, region string) (filter, error) {
	f, err := s.open(name, region)
	return localFilter{f}, err
}

func (s localStore) create(name string, cfg filterstore.Config) error {
	_, err := s.CreateFilter(name, cfg)
	return err
}

func (s localStore) rebuild(name string, cfg filterstore.Config, _ bool) (load, error) {
	return s.Rebuild(name, cfg)
}

func (s localStore) DeleteFilter(name string) error {
	return s.explainMissing(name, s.Store.DeleteFilter(name))
}
