package filterstore

import (
	"errors"
	"fmt"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/record"
)

// The errors that callers branch on, with [errors.Is]. A call that a filter's
// kind lacks gives [errors.ErrUnsupported].
var (
	// ErrNotFound means that a filter, or a store opened read-only, does not exist.
	ErrNotFound = record.ErrNotFound
	// ErrExists means that a name is taken.
	ErrExists = errors.New("already exists")
	// ErrConfigMismatch means that settings which must agree do not.
	ErrConfigMismatch = record.ErrMismatch
	// ErrClosed means that the store or the loader was closed.
	ErrClosed = errors.New("closed")
	// ErrReadOnly means that a store opened read-only was asked to change.
	ErrReadOnly = errors.New("the store is open read-only")
	// ErrLocked means that another holds what the call needs, such as the right to write.
	ErrLocked = osfs.ErrLocked
	// ErrCorrupt means that a file is damaged. The error is a [*CorruptError].
	ErrCorrupt = damage.ErrCorrupt
	// ErrVersion means that the data needs a newer release.
	ErrVersion = damage.ErrVersion
	// ErrFull means that a filter cannot take more keys and keep its rate.
	ErrFull = errors.New("the filter is full")
	// ErrBadKey means that a key does not fit the filter's [KeyType]. The error is a [*KeyError].
	ErrBadKey = keys.ErrBadKey
)

// CorruptError gives the Path of a damaged file and the Reason. It is an [ErrCorrupt].
type CorruptError = damage.Error

// KeyError gives a bad Key, its Index in the batch and the Reason. It is an [ErrBadKey].
type KeyError = keys.Error

var errStoreClosed = fmt.Errorf("the store is %w", ErrClosed)

// unsupported is an errors.ErrUnsupported with a text of its own.
type unsupported string

func (u unsupported) Error() string { return string(u) }

func (unsupported) Unwrap() error { return errors.ErrUnsupported }

const (
	errNoRemove   unsupported = "a Bloom filter cannot remove keys; the kinds Counting and Exact can"
	errNoAddIfNew unsupported = "a Counting filter has no AddIfNew: a key skipped as a false positive could later be removed in another's place"
	errNotExact   unsupported = "only Exact filters know their members"
)
