package filterstore

import (
	"time"

	"github.com/filterstore/filterstore/internal/record"
)

// Kind is a way to store a set. The zero value chooses Exact for int and phone
// keys with neither FPRate nor TTL, and Bloom otherwise.
type Kind string

// The kinds of filter.
const (
	// Bloom takes any keys and is the fastest. It has false positives and cannot remove.
	Bloom Kind = record.Bloom
	// Counting takes any keys, counts them and removes them. It has false positives.
	Counting Kind = record.Counting
	// Exact takes numbers, removes and lists them, and is never wrong.
	Exact Kind = record.Exact
)

// KeyType says which spellings are the same key. It is stored with a filter and
// applied to every key:
//
//	"bytes"         exactly as given; the default
//	"caseless"      Unicode text in any letter case, such as e-mail addresses
//	"hex:N"         N hexadecimal digits in either case
//	"uuid"          a UUID in either case, with or without dashes and braces
//	"domain"        a domain name in any case, in Unicode or punycode
//	"ip"            an IPv4 or IPv6 address in any spelling
//	"email:md5"     an e-mail address or its digest; also "email:sha1" and "email:sha256"
//	"int"           a decimal uint64; the default for Exact
//	"phone:REGION"  a phone number, international or as dialled in REGION
//	"ipv4"          an IPv4 address, or a range of them to add or remove
//
// The last three are numbers, which an Exact filter can hold. docs/keys.md lists
// the spellings of each type.
type KeyType string

// LowRate is a value for Config.FPRate that asks for one false positive in a
// billion, or for the lowest rate that the filter's size allows. Unlike a stated
// rate it never makes a filter refuse keys: past a few billion, the rate rises
// with their number. With no Kind, keys that are numbers get an Exact filter.
const LowRate = record.LowRate

// Config is the settings of a filter. Its zero value is a Bloom filter at 1% that grows as needed.
type Config struct {
	// Capacity is the number of keys expected; 0 means unknown. A filter keeps
	// its rate past it by growing, at some cost in space and lookup time.
	Capacity uint64
	// FPRate is the highest false-positive rate. 0 means 0.01 in a Bloom filter
	// and [LowRate] in a Counting filter. Exact filters have none.
	FPRate float64
	// Kind is the kind of filter.
	Kind Kind
	// Keys is the type of its keys.
	Keys KeyType
	// Fixed makes adds past Capacity fail with ErrFull.
	Fixed bool
	// TTL, on a Bloom filter, forgets a key between TTL and 1.5 TTL after its
	// last add. Capacity then counts the keys of one TTL.
	TTL time.Duration
}

// Resolve returns c with its defaults filled in, or an error that names a bad setting.
func (c Config) Resolve() (Config, error) {
	settings, err := c.settings()
	return configOf(settings), err
}

func (c Config) settings() (record.Settings, error) {
	return record.Config[Kind, KeyType](c).Settings()
}

func configOf(s record.Settings) Config { return Config(record.ConfigOf[Kind, KeyType](s)) }
