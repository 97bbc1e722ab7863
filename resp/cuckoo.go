package resp

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/filterstore/filterstore"
)

// The CF commands work on Counting filters, which do a cuckoo filter's job.

const (
	errCuckooFull    replyError = "Filter is full"
	errCuckooMissing replyError = "Not found"
)

// RedisBloom's defaults.
const (
	defaultCuckooCapacity  = 1024
	defaultBucketSize      = 2
	defaultIterations      = 20
	defaultCuckooExpansion = 1
)

var (
	cfAdd   = operation{apply: oneByOne(addCopy), kind: filterstore.Counting, full: errCuckooFull, inSteps: true}
	cfAddNX = operation{apply: oneByOne(addFirstCopy), kind: filterstore.Counting, full: errCuckooFull, inSteps: true}
	cfDel   = operation{apply: oneByOne(removeCopy), missing: errCuckooMissing, inSteps: true}
)

// An itemChange changes one item, and reports whether there was anything to do.
type itemChange func(f *filterstore.Filter, item []byte) (bool, error)

func addCopy(f *filterstore.Filter, item []byte) (bool, error) { return true, f.Add(item) }

func addFirstCopy(f *filterstore.Filter, item []byte) (bool, error) {
	if found, err := f.Has(item); found || err != nil {
		return false, err
	}
	return addCopy(f, item)
}

func removeCopy(f *filterstore.Filter, item []byte) (bool, error) {
	if f.Config().Kind == filterstore.Bloom {
		return false, errCuckooMissing
	}
	return f.RemoveIfPresent(item)
}

// oneByOne changes a filter an item at a time, since a failed batch would not tell which copies it added.
func oneByOne(change itemChange) func(*filterstore.Filter, []bool, [][]byte) ([]bool, error) {
	return func(f *filterstore.Filter, dst []bool, items [][]byte) ([]bool, error) {
		for _, item := range items {
			flag, err := change(f, item)
			if err != nil {
				return dst, err
			}
			dst = append(dst, flag)
		}
		return dst, nil
	}
}

// cfReserve is CF.RESERVE key capacity [BUCKETSIZE b] [MAXITERATIONS i] [EXPANSION e] [KEYS type].
func (c *conn) cfReserve(args [][]byte) error {
	if len(args)%2 != 0 {
		return errArity("cf.reserve")
	}
	capacity, ok := integer(args[1])
	if !ok {
		return replyError("Bad capacity")
	}
	iterations, bucket, expansion := int64(defaultIterations), int64(defaultBucketSize), int64(defaultCuckooExpansion)
	for _, option := range []struct {
		name        string
		value       *int64
		least, most int64
	}{{"MAXITERATIONS", &iterations, 1, 65535}, {"BUCKETSIZE", &bucket, 1, 255}, {"EXPANSION", &expansion, 0, maxExpansion}} {
		for i := 2; i < len(args); i += 2 {
			if !is(args[i], option.name) {
				continue
			}
			*option.value, ok = integer(args[i+1])
			if !ok {
				return replyError("Couldn't parse " + option.name)
			}
			if *option.value < option.least || *option.value > option.most {
				return replyError(fmt.Sprintf("%s: value must be in the range [%d, %d]", option.name, option.least, option.most))
			}
		}
	}
	if capacity < 2*bucket {
		return replyError(fmt.Sprintf("Capacity must be in the range [2 * BUCKETSIZE, %d]", int64(math.MaxInt64)))
	}
	cfg := filterstore.Config{Kind: filterstore.Counting, Capacity: uint64(capacity), Fixed: expansion == 0}
	if _, err := takeOwnOptions(&cfg, args[2:]); err != nil {
		return err
	}
	return c.reserve(args[0], cfg)
}

// The outcomes of an item in CF.INSERT and CF.INSERTNX.
const (
	itemNoRoom  = -1
	itemPresent = 0
	itemAdded   = 1
)

func (c *conn) cfInsert(args [][]byte) error {
	outcomes, err := c.insertItems("cf.insert", args, addCopy)
	if err != nil {
		return err
	}
	c.out.array(len(outcomes))
	for _, outcome := range outcomes {
		if c.out.resp3 {
			c.out.flags(outcome == itemAdded)
		} else {
			c.out.integer(int64(outcome))
		}
	}
	return nil
}

func (c *conn) cfInsertNX(args [][]byte) error {
	outcomes, err := c.insertItems("cf.insertnx", args, addFirstCopy)
	if err != nil {
		return err
	}
	c.out.array(len(outcomes))
	for _, outcome := range outcomes {
		c.out.integer(int64(outcome))
	}
	return nil
}

// insertItems takes the arguments key [CAPACITY c] [NOCREATE] ITEMS item..., and gives each item's outcome.
func (c *conn) insertItems(command string, args [][]byte, add itemChange) (outcomes []int8, err error) {
	create, items, err := readInsertOptions(command, args[1:])
	if err != nil {
		return nil, err
	}
	addEach := oneByOne(func(f *filterstore.Filter, item []byte) (bool, error) {
		added, err := add(f, item)
		switch {
		case errors.Is(err, filterstore.ErrFull):
			outcomes = append(outcomes, itemNoRoom)
		case err != nil:
			return false, err
		case added:
			outcomes = append(outcomes, itemAdded)
		default:
			outcomes = append(outcomes, itemPresent)
		}
		return added, nil
	})
	op := operation{kind: filterstore.Counting, missing: errMissing, inSteps: true}
	op.apply = func(f *filterstore.Filter, dst []bool, items [][]byte) ([]bool, error) {
		if _, err := f.Normalize(nil, items); err != nil { // so that a bad item changes nothing
			return dst, err
		}
		return addEach(f, dst, items)
	}
	_, err = c.applyJob(&job{&op, string(args[0]), create}, nil, items)
	return outcomes, err
}

func readInsertOptions(command string, words [][]byte) (create filterstore.Config, items [][]byte, err error) {
	create.Kind = filterstore.Counting
	for ; len(words) > 1; words = words[1:] {
		switch {
		case is(words[0], "items"):
			return create, words[1:], nil
		case is(words[0], "nocreate"):
			create.Kind = ""
		case is(words[0], "capacity"):
			words = words[1:]
			capacity, ok := integer(words[0])
			if !ok || capacity < 1 {
				return create, nil, replyError("Bad capacity")
			}
			create.Capacity = uint64(capacity)
		default:
			return create, nil, replyError("Unknown argument received")
		}
	}
	return create, nil, errArity(command)
}

// cfInfo is CF.INFO key. A Counting filter has no buckets, so they are those of a cuckoo filter of its capacity.
func (c *conn) cfInfo(args [][]byte) error {
	cfg, stats, err := c.statsOf(args[0], filterstore.Counting)
	if err != nil {
		return err
	}
	capacity := max(stats.Capacity, cmp.Or(cfg.Capacity, defaultCuckooCapacity), stats.Count)
	expansion := int64(defaultCuckooExpansion)
	if cfg.Fixed {
		expansion = 0
	}
	fields := []struct {
		label string
		value int64
	}{
		{"Size", stats.Bytes},
		{"Number of buckets", int64((capacity + defaultBucketSize - 1) / defaultBucketSize)},
		{"Number of filters", int64(max(stats.Layers, 1))},
		{"Number of items inserted", int64(stats.Count)},
		{"Number of items deleted", 0},
		{"Bucket size", defaultBucketSize},
		{"Expansion rate", expansion},
		{"Max iterations", defaultIterations},
	}
	c.out.pairs(len(fields))
	for _, f := range fields {
		c.out.status(f.label)
		c.out.integer(f.value)
	}
	return nil
}

func (c *conn) cfCount(args [][]byte) error {
	var count uint64
	_, err := c.withFilter(args[0], anyKind, func(f *filterstore.Filter) (err error) {
		count, err = f.Count(args[1])
		return err
	})
	if err == nil {
		c.out.integer(int64(count))
	}
	return err
}
