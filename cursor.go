package filterstore

import (
	"bytes"
	"context"
	"fmt"

	"github.com/filterstore/filterstore/internal/record"
)

// MaxCursor is the most bytes that a cursor has.
const MaxCursor = 64 << 10

// SetCursor stores the caller's own position, such as a log offset. On return
// it is durable, and so is every change made before: after any crash the
// filter holds at least the keys that had been added when its cursor was set.
// It costs a few disk syncs.
func (f *Filter) SetCursor(cursor []byte) error {
	if len(cursor) > MaxCursor {
		return fmt.Errorf("a cursor has at most %d bytes, and this one has %d", MaxCursor, len(cursor))
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return f.store.running(context.Background(), func(context.Context) error {
		return f.amend(func(r *record.Filter) { r.Cursor = bytes.Clone(cursor) })
	})
}

// Cursor returns a copy of what [Filter.SetCursor] last stored, or nil.
func (f *Filter) Cursor() (cursor []byte, err error) {
	err = f.reading(func(*view) error {
		cursor = bytes.Clone(f.record.Load().Cursor)
		return nil
	})
	return cursor, err
}
