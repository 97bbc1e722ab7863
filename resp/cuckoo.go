package resp

import (
	"fmt"
	"hash/maphash"
	"math"

	"github.com/filterstore/filterstore"
)

// The CF commands work on Counting filters, which do a cuckoo filter's job.

const errCuckooFull replyError = "Filter is full"

var (
	cfAdd = operation{kind: filterstore.Counting, full: errCuckooFull,
		apply: oneByOne(func(f *filterstore.Filter, item []byte) (bool, error) { return true, f.Add(item) })}

	cfAddNX = operation{kind: filterstore.Counting, full: errCuckooFull,
		apply: oneByOne(func(f *filterstore.Filter, item []byte) (bool, error) {
			if found, err := f.Has(item); found || err != nil {
				return false, err
			}
			return true, f.Add(item)
		})}

	cfDel = operation{missing: errCuckooMissing,
		apply: oneByOne(func(f *filterstore.Filter, item []byte) (bool, error) {
			if f.Config().Kind == filterstore.Bloom {
				return false, errCuckooMissing
			}
			return f.RemoveIfPresent(item)
		})}
)

const errCuckooMissing replyError = "Not found"

// oneByOne changes a filter an item at a time, since a failed batch would not
// tell which copies it added. No other client changes the filter meanwhile.
func oneByOne(change func(*filterstore.Filter, []byte) (bool, error)) func(*Server, *filterstore.Filter, []bool, [][]byte) ([]bool, error) {
	return func(s *Server, f *filterstore.Filter, dst []bool, items [][]byte) ([]bool, error) {
		lock := &s.counting[maphash.Comparable(s.seed, f)%uint64(len(s.counting))]
		lock.Lock()
		defer lock.Unlock()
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

// cfReserve is CF.RESERVE key capacity [BUCKETSIZE b] [MAXITERATIONS i] [EXPANSION e].
func (c *conn) cfReserve(args [][]byte) error {
	if len(args)%2 != 0 {
		return errArity("cf.reserve")
	}
	capacity, ok := integer(args[1])
	if !ok {
		return replyError("Bad capacity")
	}
	iterations, bucket, expansion := int64(20), int64(2), int64(1)
	for _, option := range []struct {
		name        string
		value       *int64
		least, most int64
	}{{"MAXITERATIONS", &iterations, 1, 65535}, {"BUCKETSIZE", &bucket, 1, 255}, {"EXPANSION", &expansion, 0, maxExpansion}} {
		for i := 2; i < len(args); i += 2 {
			if !is(args[i], option.name) {
				continue
			}
			if *option.value, ok = integer(args[i+1]); !ok {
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
	return c.reserve(args[0], filterstore.Config{Kind: filterstore.Counting, Capacity: uint64(capacity), Fixed: expansion == 0})
}

func (c *conn) cfCount(args [][]byte) error {
	var count uint64
	f, err := c.find(string(args[0]), anyKind)
	if f != nil {
		count, err = f.Count(args[1])
	}
	if err == nil {
		c.out.integer(int64(count))
	}
	return err
}
