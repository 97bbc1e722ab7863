package filterstore

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/format"
)

// Kind is a way to store a set. The zero value chooses Exact for int, ipv4 and phone
// keys with neither FPRate nor TTL, and Bloom otherwise.
type Kind string

// The kinds of filter.
const (
	// Bloom takes any keys and is the fastest. It has false positives and cannot remove.
	Bloom Kind = "bloom"
	// Counting takes any keys, counts them and removes them. It has false positives.
	Counting Kind = "counting"
	// Exact takes numbers, removes and lists them, and is never wrong.
	Exact Kind = "exact"
	// Static takes any keys and is the smallest. It is built once, by a [Store.Rebuild] or its first [Loader].
	// It has false positives and cannot remove. Keys that are added later take about five bytes each.
	Static Kind = "static"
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
const LowRate = build.LowRate

// Config is the settings of a filter. Its zero value is a Bloom filter at 1% that grows as needed.
type Config struct {
	// Capacity is the number of keys expected; 0 means unknown. A filter keeps
	// its rate past it by growing, at some cost in space and lookup time.
	Capacity uint64
	// FPRate is the highest false-positive rate. 0 means 0.01 in a Bloom or Static filter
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

func (c Config) settings() (format.Settings, error) {
	return build.Config[Kind, KeyType](c).Settings()
}

// plain returns c as a guest sends it.
func (c Config) plain() build.Config[string, string] {
	return build.Convert[string, string](build.Config[Kind, KeyType](c))
}

func configOf(s format.Settings) Config { return Config(build.ConfigOf[Kind, KeyType](s)) }

// Sizing is what a filter is expected to cost and to give.
type Sizing struct {
	Bytes      int64   // on disk
	BitsPerKey float64 // Bytes over the number of keys
	FPRate     float64 // expected; the configured rate is a ceiling above it
}

// Plan sizes a filter that is not Exact at its capacity. With a TTL, it sizes
// the three half-windows that are kept, each as if it held the whole capacity.
func Plan(cfg Config) (Sizing, error) {
	kind, settings, err := cfg.kind()
	switch {
	case err != nil:
		return Sizing{}, err
	case kind.Exact:
		return Sizing{}, errors.New("the size of an Exact filter depends on how its numbers are spread: use PlanExact")
	case cfg.Capacity == 0:
		return Sizing{}, errors.New("a plan needs a capacity")
	}
	return predict(kind, settings, cfg.Capacity), nil
}

// PlanExact sizes an Exact filter of count numbers spread at random over a
// range of span numbers; 0 means all of uint64. Clustered numbers take less.
func PlanExact(count, span uint64) Sizing {
	return sizing(build.SortedBytes(count, max(cmp.Or(span, math.MaxUint64), count)), count, 0)
}

// PredictRate returns the false-positive rate expected of a filter that has
// been given so many distinct keys, growth included.
func PredictRate(cfg Config, keys uint64) (float64, error) {
	kind, settings, err := cfg.kind()
	if err != nil || kind.Exact {
		return 0, err
	}
	if keys > kind.MaxKeys(settings) {
		return 0, ErrFull
	}
	return predict(kind, settings, keys).FPRate, nil
}

func (c Config) kind() (*build.Kind, format.Settings, error) {
	settings, err := c.settings()
	if err != nil {
		return nil, settings, err
	}
	kind, err := build.KindNamed(settings.Kind)
	return kind, settings, err
}

func predict(kind *build.Kind, settings format.Settings, keys uint64) Sizing {
	goal := settings.Goal()
	pageBytes, rate := kind.Predict(goal, keys)
	epochs := float64(max(goal.Shares, 1))
	return sizing(epochs*pageBytes, keys, epochs*(rate+codec.CollisionRate(keys)))
}

func sizing(pageBytes float64, keys uint64, fpRate float64) Sizing {
	bytes := pageBytes * (pageSize + sumSize) / pageSize
	return Sizing{Bytes: int64(min(bytes, 1<<62)), BitsPerKey: 8 * bytes / float64(max(keys, 1)), FPRate: fpRate}
}
