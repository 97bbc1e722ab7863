// Package guardmark keeps, in a filter's cursor, the mark that a guard has loaded it with the key of every row.
//
// A rebuild keeps the cursor, so the mark names the contents that it is about, and holds for no others.
package guardmark

import (
	"bytes"
	"fmt"

	"github.com/filterstore/filterstore"
)

// prefix is the whole mark of a filter that has never been rebuilt, and of any that the first release marked.
const prefix = "guard: loaded"

// For returns the mark for the filter's present contents. It changes with every rebuild.
func For(f *filterstore.Filter) (string, error) {
	history, err := f.History()
	mark, atOnce, last := prefix, 0, int64(0)
	for _, load := range history.Loads {
		if load.Action != filterstore.ActionRebuild {
			continue
		}
		if at := load.Time.UnixNano(); at != last {
			last, atOnce = at, 0
		}
		atOnce++ // a clock may give several the same time
	}
	if atOnce > 0 {
		mark = fmt.Sprintf("%s after rebuild %d.%d", prefix, last, atOnce)
	}
	return mark, err
}

// Holds reports whether the filter has the mark for its present contents.
func Holds(f *filterstore.Filter) (bool, error) {
	cursor, err := f.Cursor()
	if err != nil || !bytes.HasPrefix(cursor, []byte(prefix)) {
		return false, err
	}
	mark, err := For(f)
	return err == nil && mark == string(cursor), err
}

// Clear takes a mark away, and leaves any other cursor. An export brings its own
// mark and history, so one that replaces a filter would otherwise pass for loaded.
func Clear(f *filterstore.Filter) error {
	cursor, err := f.Cursor()
	if err != nil || !bytes.HasPrefix(cursor, []byte(prefix)) {
		return err
	}
	return f.SetCursor(nil)
}
