package format

import (
	"errors"
	"fmt"

	"github.com/filterstore/filterstore/internal/osfs"
)

// The errors that several packages of the engine give. The root package documents them.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	ErrMismatch = errors.New("settings differ")
	ErrClosed   = errors.New("closed")

	ErrStoreClosed = fmt.Errorf("the store is %w", ErrClosed)
	ErrRebuilding  = fmt.Errorf("%w: it is being rebuilt", osfs.ErrLocked)
)

// ErrorOf names the filter that an error is about.
func ErrorOf(name string, err error) error { return fmt.Errorf("filter %q: %w", name, err) }

// Worded returns an error that has a text of its own, and matches others.
func Worded(text string, matches ...error) error { return &worded{text, matches} }

type worded struct {
	text    string
	matches []error
}

func (e *worded) Error() string { return e.text }

func (e *worded) Unwrap() []error { return e.matches }
