// Package damage holds what every reader of stored data shares: the checksum,
// and the errors for data that it cannot use.
package damage

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
)

// Format is the version of the catalog, of segments and of journals. Records have their own.
const Format = 1

// The errors that callers branch on.
var (
	ErrCorrupt = errors.New("damaged data")
	ErrVersion = errors.New("written by a newer version of filterstore")
)

// Error names a damaged file. It is an ErrCorrupt.
type Error struct {
	Path   string
	Reason string
}

func (e *Error) Error() string { return e.Path + " is damaged: " + e.Reason }

// Unwrap returns ErrCorrupt.
func (e *Error) Unwrap() error { return ErrCorrupt }

// In returns an Error.
func In(path, format string, args ...any) error {
	return &Error{Path: path, Reason: fmt.Sprintf(format, args...)}
}

// Faulted is the Error for a mapped file that gave a memory fault.
func Faulted(path string) error {
	return In(path, "it was cut short, or the disk cannot read or write it")
}

// Classify turns the lack of a file, or of its end, into an Error. Other errors pass.
func Classify(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return In(path, "it is missing")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return In(path, "it ends too early")
	}
	return err
}

// CheckVersion refuses a version above the known one.
func CheckVersion(path, of string, found, known int) error {
	if found > known {
		return fmt.Errorf("%s: %w (%s version %d; this program reads up to %d)", path, ErrVersion, of, found, known)
	}
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Sum is CRC-32C.
func Sum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// Extend returns the Sum of some bytes followed by b, from the Sum of the former.
func Extend(sum uint32, b []byte) uint32 { return crc32.Update(sum, castagnoli, b) }
