package resp

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/filterstore/filterstore"
)

// A timeForm is how one of the EXPIRE or TTL commands writes a time.
type timeForm struct {
	unit    int64 // in milliseconds
	fromNow bool  // and not from 1970
}

var (
	inSeconds      = timeForm{1000, true}
	inMilliseconds = timeForm{1, true}
	atSecond       = timeForm{1000, false}
	atMillisecond  = timeForm{1, false}
)

// origin is the Unix millisecond from which the form counts.
func (t timeForm) origin() int64 {
	if t.fromNow {
		return time.Now().UnixMilli()
	}
	return 0
}

// expiryCondition is the options of EXPIRE.
type expiryCondition struct{ nx, xx, gt, lt bool }

func readExpiryCondition(words [][]byte) (e expiryCondition, err error) {
	for _, word := range words {
		switch strings.ToLower(shown(word)) {
		case "nx":
			e.nx = true
		case "xx":
			e.xx = true
		case "gt":
			e.gt = true
		case "lt":
			e.lt = true
		default:
			return e, replyError("ERR Unsupported option " + shown(word))
		}
	}
	switch {
	case e.nx && (e.xx || e.gt || e.lt):
		return e, replyError("ERR NX and XX, GT or LT options at the same time are not compatible")
	case e.gt && e.lt:
		return e, replyError("ERR GT and LT options at the same time are not compatible")
	}
	return e, nil
}

// allows reports whether an expiry may be changed to a Unix millisecond. No expiry counts as the latest.
func (e expiryCondition) allows(old time.Time, next int64) bool {
	if old.IsZero() {
		return !e.xx && !e.gt
	}
	return !e.nx && (!e.gt || next > old.UnixMilli()) && (!e.lt || next < old.UnixMilli())
}

// expire returns the command NAME key time [NX | XX | GT | LT].
func expire(name string, form timeForm) func(*conn, [][]byte) error {
	return func(c *conn, args [][]byte) error {
		condition, err := readExpiryCondition(args[2:])
		if err != nil {
			return err
		}
		n, ok := integer(args[1])
		if !ok {
			return errNotInteger
		}
		origin := form.origin()
		if n > (math.MaxInt64-origin)/form.unit || n < math.MinInt64/form.unit {
			return replyError(fmt.Sprintf("ERR invalid expire time in '%s' command", name))
		}
		at := origin + n*form.unit
		return c.changeExpiry(args[0], func(f *filterstore.Filter) (bool, error) {
			switch {
			case !condition.allows(f.Expiry(), at):
				return false, nil
			case at <= time.Now().UnixMilli():
				return true, c.store.DeleteFilter(string(args[0]))
			case at == f.Expiry().UnixMilli(): // it is durable already
				return true, nil
			}
			return true, f.ExpireAt(time.UnixMilli(at))
		})
	}
}

func (c *conn) persist(args [][]byte) error {
	return c.changeExpiry(args[0], func(f *filterstore.Filter) (bool, error) {
		if f.Expiry().IsZero() {
			return false, nil
		}
		return true, f.ExpireAt(time.Time{})
	})
}

// changeExpiry replies with 1 if there is a filter of the name and change reports true, and else with 0.
func (c *conn) changeExpiry(name []byte, change func(*filterstore.Filter) (bool, error)) error {
	if c.isReadOnly() {
		return errReadOnly
	}
	step := c.locks.stepOf(string(name))
	step.Lock()
	defer step.Unlock()
	var changed bool
	found, err := c.withFilter(name, anyKind, func(f *filterstore.Filter) (err error) {
		changed, err = change(f)
		return err
	})
	if err == nil {
		c.out.count(found && changed)
	}
	return err
}

// timeToLive returns the command that tells a filter's expiry in a form.
func timeToLive(form timeForm) func(*conn, [][]byte) error {
	const noFilter, noExpiry = -2, -1
	return func(c *conn, args [][]byte) error {
		f, err := c.find(string(args[0]), anyKind)
		if err != nil {
			return err
		}
		if f == nil {
			c.out.integer(noFilter)
		} else if expiry := f.Expiry(); expiry.IsZero() {
			c.out.integer(noExpiry)
		} else {
			milliseconds := uint64(max(expiry.UnixMilli()-form.origin(), 0))
			c.out.integer(int64((milliseconds + uint64(form.unit)/2) / uint64(form.unit)))
		}
		return nil
	}
}
