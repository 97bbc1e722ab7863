package guard

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/filterstore/filterstore"
)

// Local adapts a filter in a local store. Each add is synced, so that a power
// cut cannot keep a row and lose its key. The filter's cursor is taken over to
// record that it is loaded, which holds until something other than the guard
// replaces its contents. A filter with a TTL is refused: it forgets keys.
func Local(f *filterstore.Filter) (Filter, error) {
	if f.Config().TTL != 0 {
		return nil, fmt.Errorf("guard: filter %q has a TTL, so it would deny rows as their keys expire", f.Name())
	}
	return local{f}, nil
}

type local struct{ filter *filterstore.Filter }

func (l local) Has(_ context.Context, key []byte) (bool, error) { return l.filter.Has(key) }

func (l local) Add(ctx context.Context, key []byte) error { return l.AddBatch(ctx, [][]byte{key}) }

func (l local) AddBatch(_ context.Context, keys [][]byte) error {
	if err := l.filter.AddBatch(keys); err != nil {
		return err
	}
	return l.filter.Sync()
}

func (l local) edition() (uint64, error) { return l.filter.Edition() }

func (l local) loaded(edition uint64) (bool, error) {
	cursor, err := l.filter.Cursor()
	return bytes.Equal(cursor, appendMark(make([]byte, 0, 32), edition)), err
}

func (l local) record(edition uint64) error { return l.filter.SetCursor(appendMark(nil, edition)) }

// appendMark appends the cursor which says that one edition is loaded. A rebuild keeps the cursor, so it has to name the edition.
func appendMark(dst []byte, edition uint64) []byte {
	dst = append(dst, "guard: loaded"...)
	if edition == 0 {
		return dst
	}
	return binary.LittleEndian.AppendUint64(dst, edition)
}
