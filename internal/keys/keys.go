// Package keys turns keys, as people write them, into the 64-bit values that
// filters store. Two spellings of one key get one value; a key that is
// ambiguous or damaged gets an error, never a guess.
//
// No call changes or keeps a key. In batch calls dst is at least as long as the
// input and may be the input itself; after an error its contents are undefined.
package keys

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A rule version names the normal forms and the edition of dialling.txt. Stored
// filters depend on both, and tests pin them: a change to either takes a new
// version, with the old one kept for the filters that name it. A filter stores
// only its own region's rule, and reads foreign numbers by the table.
//
// Each type stores the version that introduced it. An older release then gives
// ErrVersion for that type, and still opens filters of the other types.
const (
	firstRuleVersion  = 1                 // bytes, caseless, hex, int and phone
	secondRuleVersion = 2                 // uuid, domain, ip, ipv4 and email; phone:AR without the mobile 9
	ruleVersion       = secondRuleVersion // the highest that this release reads
)

const maxHexDigits = 1024

type form uint8

const (
	formBytes form = iota
	formCaseless
	formHex
	formUUID
	formDomain
	formIP
	formEmail
	formInt // the forms from here on are numbers
	formPhone
	formIPv4
)

// namedTypes has the types whose spec is a fixed name.
var namedTypes = map[string]*Type{
	"bytes":        {spec: "bytes", form: formBytes, version: firstRuleVersion},
	"caseless":     {spec: "caseless", form: formCaseless, version: firstRuleVersion},
	"int":          {spec: "int", form: formInt, version: firstRuleVersion},
	"uuid":         {spec: "uuid", form: formUUID, version: secondRuleVersion},
	"domain":       {spec: "domain", form: formDomain, version: secondRuleVersion},
	"ip":           {spec: "ip", form: formIP, version: secondRuleVersion},
	"ipv4":         {spec: "ipv4", form: formIPv4, version: secondRuleVersion},
	"email:md5":    {spec: "email:md5", form: formEmail, version: secondRuleVersion, hexDigits: md5Digits},
	"email:sha1":   {spec: "email:sha1", form: formEmail, version: secondRuleVersion, hexDigits: sha1Digits},
	"email:sha256": {spec: "email:sha256", form: formEmail, version: secondRuleVersion, hexDigits: sha256Digits},
}

// Type is a key type. It is immutable and safe for concurrent use.
type Type struct {
	form      form
	version   byte // of the rule
	spec      string
	hexDigits int   // the length of a hex key, or of an email key's digest
	home      *plan // the phone rule that is stored with the filter
	local     *plan // the one that reads numbers: home, unless InRegion chose another
}

// New returns the type that spec names, in any letter case: "bytes",
// "caseless", "hex:N", "uuid", "domain", "ip", "email:md5", "email:sha1",
// "email:sha256", "int", "phone:REGION" or "ipv4".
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
	if err != nil {
		return nil, err
	}
	if t.form == formPhone && rule[0] == firstRuleVersion {
		t.version = firstRuleVersion
	}
	if !bytes.Equal(t.Rule(), rule) {
		return nil, fmt.Errorf("key type %q: the stored rule is of another type", spec)
	}
	return t, nil
}

func newType(spec string, planOf func(region string) (*plan, error)) (*Type, error) {
	lowerSpec := strings.ToLower(spec)
	if t, ok := namedTypes[lowerSpec]; ok {
		return t, nil
	}
	name, arg, _ := strings.Cut(lowerSpec, ":")
	switch name {
	case "email":
		return nil, fmt.Errorf("unknown key type %q: choose caseless for a list of addresses, "+
			"or email:md5, email:sha1 or email:sha256 for a list of their digests", spec)
	case "hex":
		n, err := strconv.Atoi(arg)
		if err != nil || n < 1 || n > maxHexDigits {
			return nil, fmt.Errorf("key type %q needs a number of digits from 1 to %d, such as hex:40 for SHA-1",
				spec, maxHexDigits)
		}
		return &Type{form: formHex, version: firstRuleVersion, spec: "hex:" + strconv.Itoa(n), hexDigits: n}, nil
	case "phone":
		region := strings.ToUpper(arg)
		home, err := planOf(region)
		if err != nil {
			return nil, fmt.Errorf("key type %q: %w", spec, err)
		}
		t := &Type{form: formPhone, version: firstRuleVersion, spec: "phone:" + region, home: home, local: home}
		if home.code == argentina {
			t.version = secondRuleVersion
		}
		return t, nil
	}
	return nil, fmt.Errorf("unknown key type %q: choose bytes, caseless, hex:N, uuid, domain, ip, ipv4, "+
		"email:md5, email:sha1, email:sha256, int or phone:REGION", spec)
}

// Spec returns the type's canonical spelling.
func (t *Type) Spec() string { return t.spec }

// Rule returns what to store beside Spec, so that an upgrade cannot change a
// key: the version of the normal form and, for phone keys, the dialling rule.
func (t *Type) Rule() []byte {
	if t.form == formPhone {
		return append([]byte{t.version}, t.home.line...)
	}
	return []byte{t.version}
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

// AppendNumber appends the text of a number that Number returned. The text is
// the same key again, whichever region reads it.
func (t *Type) AppendNumber(dst []byte, n uint64) []byte {
	switch t.form {
	case formIPv4:
		return ipv4Address(uint32(n)).AppendTo(dst)
	case formPhone:
		dst = append(dst, '+')
	}
	return strconv.AppendUint(dst, n, 10)
}

func (t *Type) errNotNumeric() error {
	return fmt.Errorf("%s keys are not numbers: %w", t.spec, errors.ErrUnsupported)
}
