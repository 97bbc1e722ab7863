package keys

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	// ErrBadKey means that a key does not fit its filter's key type.
	ErrBadKey = errors.New("bad key")
	// ErrVersion means that a stored rule comes from a newer release.
	ErrVersion = errors.New("key type written by a newer version")
)

// Error says which key does not fit its filter's key type, and why. It matches
// ErrBadKey.
type Error struct {
	Index  int    // position in the batch, from 0; 0 for a single key
	Key    string // the key, cut short and ending in "..." if long
	Reason string // what is wrong with it
}

// Error gives the key and the reason. It leaves out Index, which callers turn
// into a line or row number.
func (e *Error) Error() string {
	quoted := strconv.Quote(e.Key)
	if strings.ContainsFunc(quoted, isInvisible) { // the key would look like another
		quoted = strconv.QuoteToASCII(e.Key)
	}
	return fmt.Sprintf("%v %s: %s", ErrBadKey, quoted, e.Reason)
}

// Unwrap returns ErrBadKey.
func (e *Error) Unwrap() error { return ErrBadKey }

// Inside the package a refusal is a reason: a string, empty on success.
const reasonEncoding = "not valid UTF-8; convert the input to UTF-8"

// nameFirst names the first character of text for a reason. It gives the code
// of one that is not ASCII, which may be invisible or look like another.
func nameFirst(text []byte) string {
	r, size := utf8.DecodeRune(text)
	switch {
	case r == utf8.RuneError && size == 1:
		return fmt.Sprintf("the byte 0x%02X", text[0])
	case r < utf8.RuneSelf:
		return strconv.QuoteRune(r)
	}
	return fmt.Sprintf("the character %U", r)
}

const maxShownKey = 80

// badKey copies key, so that callers' keys never escape to the heap.
func badKey(key []byte, reason string) error {
	if len(key) <= maxShownKey {
		return &Error{Key: string(key), Reason: reason}
	}
	end := maxShownKey
	for end > maxShownKey-utf8.UTFMax && !utf8.RuneStart(key[end]) {
		end--
	}
	return &Error{Key: string(key[:end]) + "...", Reason: reason}
}

// atIndex places the error of a single key in its batch.
func atIndex(index int, err error) error {
	if bad, ok := errors.AsType[*Error](err); ok {
		bad.Index = index
	}
	return err
}
