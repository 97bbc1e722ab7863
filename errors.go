package filterstore

import (
	"errors"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/internal/osfs"
)

// The errors that callers branch on, with [errors.Is]. A call that a filter's
// kind lacks gives [errors.ErrUnsupported].
var (
	// ErrNotFound means that a filter, or a store opened read-only, does not exist.
	ErrNotFound = format.ErrNotFound
	// ErrExists means that a name is taken.
	ErrExists = format.ErrExists
	// ErrConfigMismatch means that settings which must agree do not.
	ErrConfigMismatch = format.ErrMismatch
	// ErrClosed means that the store or the loader was closed.
	ErrClosed = format.ErrClosed
	// ErrReadOnly means that a store opened read-only was asked to change.
	ErrReadOnly = errors.New("the store is open read-only")
	// ErrLocked means that another holds what the call needs, such as the right to write.
	ErrLocked = osfs.ErrLocked
	// ErrCorrupt means that a file is damaged. The error is a [*CorruptError].
	ErrCorrupt = damage.ErrCorrupt
	// ErrVersion means that the data needs a newer release.
	ErrVersion = damage.ErrVersion
	// ErrFull means that a filter cannot take more keys and keep its rate.
	ErrFull = build.ErrFull
	// ErrBadKey means that a key does not fit the filter's [KeyType]. The error is a [*KeyError].
	ErrBadKey = keys.ErrBadKey
)

// CorruptError names a damaged file. It is an [ErrCorrupt]. Its fields are:
//
//	Path   string // the file
//	Reason string // what is wrong with it
type CorruptError = damage.Error

// KeyError says which key does not fit its filter's [KeyType], and why. It is an [ErrBadKey]. Its fields are:
//
//	Index  int    // the key's position in its batch, from 0
//	Key    string // the key, cut short and ending in "..." if it is long
//	Reason string // what is wrong with it
type KeyError = keys.Error

func unsupported(text string) error { return format.Worded(text, errors.ErrUnsupported) }

var (
	errNoRemove      = unsupported("this kind of filter cannot remove keys; the kinds Counting and Exact can")
	errNoAddIfNew    = unsupported("a Counting filter has no AddIfNew: a key skipped as a false positive could later be removed in another's place")
	errAdoptedSource = unsupported("it has the bits of another library's filter, which cannot be joined with others; join the others into it instead")
	errAdoptedValues = unsupported("the bits of another library's filter can only be asked with the keys themselves")
	errNotExact      = unsupported("only Exact filters know their members")
)
