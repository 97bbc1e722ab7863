package redisfilter

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"sync"

	"github.com/filterstore/filterstore"
)

// A Loader gathers any number of keys, and adds them to a filter all together
// or not at all. Its methods may run at the same time.
type Loader struct {
	filter *Filter
	view   *view // whose rule for keys made the values

	mu    sync.Mutex
	spool *os.File // of the values; nil once the loader is closed
	count int64
}

const valueSize = 8

// NewLoader starts a load, which takes 8 bytes a key in [Options.TempDir]. The caller closes it.
func (f *Filter) NewLoader() (*Loader, error) {
	spool, err := os.CreateTemp(f.place.opts.TempDir, "filterstore-")
	if err != nil {
		return nil, err
	}
	return &Loader{filter: f, view: f.view.Load(), spool: spool}, nil
}

// AddBatch gathers keys, or ranges as in [Filter.AddBatch]. If one is bad it takes none. It sends nothing to Redis.
func (l *Loader) AddBatch(keys [][]byte) error {
	return spellOutRanges(l.view.keyType, keys, func(keys [][]byte) error {
		values, err := l.view.hash(nil, keys)
		if err != nil {
			return err
		}
		return l.gather(values)
	})
}

func (l *Loader) gather(values []uint64) error {
	encoded, err := binary.Append(nil, binary.LittleEndian, values)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spool == nil {
		return filterstore.ErrClosed
	}
	if _, err := l.spool.WriteAt(encoded, l.count*valueSize); err != nil {
		return err
	}
	l.count += int64(len(values))
	return nil
}

// eachLot reads the values back. The caller holds l.mu.
func (l *Loader) eachLot(use func(values []uint64) error) error {
	encoded, values := make([]byte, lotSize*valueSize), make([]uint64, lotSize)
	for at := int64(0); at < l.count; at += lotSize {
		n := min(l.count-at, lotSize)
		if _, err := l.spool.ReadAt(encoded[:n*valueSize], at*valueSize); err != nil {
			return err
		}
		if _, err := binary.Decode(encoded, binary.LittleEndian, values[:n]); err != nil {
			return err
		}
		if err := use(values[:n]); err != nil {
			return err
		}
	}
	return nil
}

// CommitContext adds the keys in one step. If it fails or its process dies, none
// is added; the exceptions are [ErrNotReplicated], and a connection that breaks
// during that step, after which the filter has all of them or none.
//
// Up to some thousands of keys that belong on one node take a single script.
// Otherwise Redis needs memory for a copy of the parts of the newest layer that
// the keys fall in, and adds by other clients wait until the call ends. Lookups go on.
func (l *Loader) CommitContext(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spool == nil {
		return filterstore.ErrClosed
	}
	return l.filter.retry(ctx, func(v *view) error {
		if err := v.record.SameRule(l.view.record.Settings); err != nil {
			return err
		}
		if l.count*int64(v.newest().Lines) <= mostLinesAtOnce {
			err := l.eachLot(func(values []uint64) error { return v.addAtOnce(ctx, values) })
			if !errors.Is(err, errNotAtOnce) {
				return err
			}
		}
		_, err := v.change(ctx, v.stamp, func(ctx context.Context, c *change) error { return c.addToCopy(ctx, l) })
		return err
	})
}

// Close discards what was gathered. It may be called more than once.
func (l *Loader) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	spool := l.spool
	if spool == nil {
		return nil
	}
	l.spool = nil
	return errors.Join(spool.Close(), os.Remove(spool.Name()))
}
