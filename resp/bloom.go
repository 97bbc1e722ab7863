package resp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/filterstore/filterstore"
)

// RedisBloom's limits and defaults.
const (
	maxRate          = 0.25
	maxExpansion     = 32768
	defaultCapacity  = 100
	defaultExpansion = 2
)

var bfAdd = operation{
	apply: (*filterstore.Filter).AddIfNewBatch,
	kind:  filterstore.Bloom, missing: errMissing, full: "ERR non scaling filter is full",
}

func number(word []byte) (float64, bool) {
	n, err := strconv.ParseFloat(shown(word), 64)
	return n, err == nil && !math.IsNaN(n) && len(word) <= maxShown
}

// bfReserve is BF.RESERVE key rate capacity [EXPANSION e] [NONSCALING] [TTL seconds] [KEYS type].
func (c *conn) bfReserve(args [][]byte) error {
	cfg := filterstore.Config{Kind: filterstore.Bloom}
	options, err := takeOwnOptions(&cfg, args[3:])
	if err != nil {
		return err
	}
	if len(options) > 3 {
		return errArity("bf.reserve")
	}
	rate, isRate := number(args[1])
	capacity, isCapacity := integer(args[2])
	switch {
	case !isRate:
		return replyError("ERR bad error rate")
	case rate <= 0 || rate >= 1:
		return replyError("ERR error rate must be in the range (0.000000, 1.000000)")
	case !isCapacity:
		return replyError("ERR bad capacity")
	case capacity < 1:
		return replyError(fmt.Sprintf("ERR capacity must be in the range [1, %d]", int64(math.MaxInt64)))
	}
	fixed := indexOf(options, "nonscaling") >= 0
	if i := indexOf(options, "expansion"); i >= 0 {
		if i == len(options)-1 {
			return replyError("ERR no expansion")
		}
		switch expansion, ok := integer(options[i+1]); {
		case !ok:
			return replyError("ERR bad expansion")
		case expansion == 0:
			fixed = true
		case fixed:
			return replyError("Nonscaling filters cannot expand")
		case expansion < 0 || expansion > maxExpansion:
			return replyError(fmt.Sprintf("ERR expansion must be in the range [0, %d]", maxExpansion))
		}
	}
	cfg.Capacity, cfg.FPRate, cfg.Fixed = uint64(capacity), min(rate, maxRate), fixed
	return c.reserve(args[0], cfg)
}

// takeOwnOptions reads the options that RedisBloom lacks into cfg, and returns the other words.
func takeOwnOptions(cfg *filterstore.Config, words [][]byte) (others [][]byte, err error) {
	for ; len(words) > 0; words = words[1:] {
		isTTL, isKeys := is(words[0], "ttl"), is(words[0], "keys")
		var value []byte
		if len(words) > 1 {
			value = words[1]
		}
		switch seconds, isNumber := integer(value); {
		case isTTL && (!isNumber || seconds < 1 || seconds > int64(math.MaxInt64/time.Second)):
			return nil, replyError("ERR TTL needs a number of seconds above 0")
		case isTTL:
			cfg.TTL = time.Duration(seconds) * time.Second
		case isKeys && len(value) == 0:
			return nil, replyError("ERR KEYS needs a key type, such as caseless or phone:US")
		case isKeys:
			cfg.Keys = filterstore.KeyType(shown(value))
		default:
			others = append(others, words[0])
			continue
		}
		words = words[1:] // the option's value
	}
	return others, nil
}

func indexOf(words [][]byte, keyword string) int {
	return slices.IndexFunc(words, func(word []byte) bool { return is(word, keyword) })
}

// bfInsert is BF.INSERT key [CAPACITY c] [ERROR r] [EXPANSION e] [NOCREATE] [NONSCALING] ITEMS item...
func (c *conn) bfInsert(args [][]byte) error {
	cfg := filterstore.Config{Kind: filterstore.Bloom}
	expansion := int64(defaultExpansion)
	for rest := args[1:]; len(rest) > 0; rest = rest[1:] {
		var option [3]byte // RedisBloom goes by the opening letters
		copy(option[:], bytes.ToLower(rest[0][:min(len(option), len(rest[0]))]))
		var ok bool
		switch {
		case len(rest) == 1 && strings.IndexByte("ice", option[0]) >= 0:
			return errArity("bf.insert")
		case option[0] == 'i':
			cfg.Fixed = cfg.Fixed || expansion == 0
			if cfg.Fixed {
				cfg.Capacity = cmp.Or(cfg.Capacity, defaultCapacity)
			}
			c.join(&bfAdd, args[0], cfg, rest[1:], flagList)
			return nil
		case option[0] == 'n' && option[2] == 'c':
			cfg.Kind = ""
			continue
		case option[0] == 'n':
			cfg.Fixed = true
			continue
		case option[0] == 'c':
			capacity, ok := integer(rest[1])
			cfg.Capacity = uint64(capacity)
			if !ok || capacity < 1 {
				return replyError("Bad capacity")
			}
		case option[0] == 'e' && option[1] == 'r':
			rate, ok := number(rest[1])
			cfg.FPRate = min(rate, maxRate)
			if !ok || rate <= 0 || rate >= 1 {
				return replyError("Bad error rate")
			}
		case option[0] == 'e':
			if expansion, ok = integer(rest[1]); !ok || expansion < 0 || expansion > maxExpansion {
				return replyError("Bad expansion")
			}
		default:
			return replyError("Unknown argument received")
		}
		rest = rest[1:] // the option's value
	}
	return errArity("bf.insert")
}

func (c *conn) bfCard(args [][]byte) error {
	_, stats, err := c.statsOf(args[0], filterstore.Bloom)
	if err != nil && !errors.Is(err, errMissing) {
		return err
	}
	c.out.integer(int64(stats.Count))
	return nil
}

// bfInfo is BF.INFO key [selector]. Clients fail on any label but RedisBloom's.
func (c *conn) bfInfo(args [][]byte) error {
	cfg, stats, err := c.statsOf(args[0], filterstore.Bloom)
	if err != nil {
		return err
	}
	type field struct {
		selector, label string
		value           int64
		null            bool
	}
	// Keys that wait for a merge are in no layer yet.
	capacity := max(stats.Capacity, cmp.Or(cfg.Capacity, defaultCapacity), stats.Count)
	fields := []field{
		{"capacity", "Capacity", int64(capacity), false},
		{"size", "Size", stats.Bytes, false},
		{"filters", "Number of filters", int64(max(stats.Layers, 1)), false},
		{"items", "Number of items inserted", int64(stats.Count), false},
		{"expansion", "Expansion rate", defaultExpansion, cfg.Fixed},
	}
	if len(args) > 1 {
		fields = slices.DeleteFunc(fields, func(f field) bool { return !is(args[1], f.selector) })
		if len(fields) == 0 {
			return replyError("Invalid information value")
		}
	}
	labelled := len(args) == 1 || c.out.resp3
	if labelled {
		c.out.pairs(len(fields))
	} else {
		c.out.array(1)
	}
	for _, f := range fields {
		if labelled {
			c.out.status(f.label)
		}
		if f.null {
			c.out.null()
		} else {
			c.out.integer(f.value)
		}
	}
	return nil
}
