// Package keys turns keys, as people write them, into the 64-bit values that
// filters store. Two spellings of one key get one value; a key that is
// ambiguous or damaged gets an error, never a guess.
//
// No call changes or keeps a key. In batch calls dst is at least as long as the
// input and may be the input itself; after an error its contents are undefined.
package keys

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ruleVersion names the normal forms and the edition of dialling.txt. Stored
// filters depend on both, and tests pin them: a change to either takes a new
// version, with the old one kept for the filters that name it. A filter stores
// only its own region's rule, and reads foreign numbers by the table.
const ruleVersion = 1

const maxHexDigits = 1024

type form uint8

const (
	formBytes form = iota
	formCaseless
	formHex
	formInt
	formPhone
)

// Type is a key type. It is immutable and safe for concurrent use.
type Type struct {
	form      form
	spec      string
	hexDigits int
	home      *plan // the phone rule that is stored with the filter
	local     *plan // the one that reads numbers: home, unless InRegion chose another
}

// New returns the type that spec names, in any letter case: "bytes",
// "caseless", "hex:N", "int" or "phone:REGION".
func New(spec string) (*Type, error) { return newType(spec, regionPlan) }

// Restore returns the type whose Spec and Rule were stored. The error is
// ErrVersion if a newer release wrote the rule; any other means damage.
func Restore(spec string, rule []byte) (*Type, error) {
	if len(rule) == 0 || rule[0] == 0 {
		return nil, fmt.Errorf("key type %q: the stored rule has no version", spec)
	}
	if rule[0] > ruleVersion {
		return nil, fmt.Errorf("%w: %q has rule version %d, and this release reads up to %d",
			ErrVersion, spec, rule[0], ruleVersion)
	}
	t, err := newType(spec, func(region string) (*plan, error) { return storedPlan(region, string(rule[1:])) })
	if err == nil && t.form != formPhone && len(rule) > 1 {
		return nil, fmt.Errorf("key type %q: the stored rule is of another type", spec)
	}
	return t, err
}

func newType(spec string, planOf func(region string) (*plan, error)) (*Type, error) {
	name, arg, hasArg := strings.Cut(strings.ToLower(spec), ":")
	switch {
	case name == "bytes" && !hasArg:
		return &Type{form: formBytes, spec: name}, nil
	case name == "caseless" && !hasArg:
		return &Type{form: formCaseless, spec: name}, nil
	case name == "int" && !hasArg:
		return &Type{form: formInt, spec: name}, nil
	case name == "hex":
		n, err := strconv.Atoi(arg)
		if err != nil || n < 1 || n > maxHexDigits {
			return nil, fmt.Errorf("key type %q needs a number of digits from 1 to %d, such as hex:40 for SHA-1",
				spec, maxHexDigits)
		}
		return &Type{form: formHex, spec: "hex:" + strconv.Itoa(n), hexDigits: n}, nil
	case name == "phone":
		region := strings.ToUpper(arg)
		home, err := planOf(region)
		if err != nil {
			return nil, fmt.Errorf("key type %q: %w", spec, err)
		}
		return &Type{form: formPhone, spec: "phone:" + region, home: home, local: home}, nil
	}
	return nil, fmt.Errorf("unknown key type %q: choose bytes, caseless, hex:N, int or phone:REGION", spec)
}

// Spec returns the type's canonical spelling.
func (t *Type) Spec() string { return t.spec }

// Rule returns what to store beside Spec, so that an upgrade cannot change a
// key: the version of the normal form and, for phone keys, the dialling rule.
func (t *Type) Rule() []byte {
	if t.form == formPhone {
		return append([]byte{ruleVersion}, t.home.line...)
	}
	return []byte{ruleVersion}
}

// InRegion returns a phone type that reads the national numbers of another
// region. Its Spec and Rule are those of t.
func (t *Type) InRegion(region string) (*Type, error) {
	if t.form != formPhone {
		return nil, fmt.Errorf("a region applies to phone keys, and these are %s keys", t.spec)
	}
	p, err := regionPlan(strings.ToUpper(region))
	if err != nil {
		return nil, err
	}
	if p.code == t.home.code {
		p = t.home
	}
	other := *t
	other.local = p
	return &other, nil
}

// Raw reports whether Hash(key) is keyhash.Sum(key) for every key.
func (t *Type) Raw() bool { return t.form == formBytes }

// Numeric reports whether keys are numbers, which the Number methods require.
func (t *Type) Numeric() bool { return t.form >= formInt }

func (t *Type) errNotNumeric() error {
	return fmt.Errorf("%s keys are not numbers: %w", t.spec, errors.ErrUnsupported)
}
