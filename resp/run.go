package resp

import (
	"errors"
	"slices"

	"github.com/filterstore/filterstore"
)

// An operation gives a flag for each of some items.
type operation struct {
	// apply appends the flags to dst[:0]. With an error, they are those of the items that were done.
	apply func(f *filterstore.Filter, dst []bool, items [][]byte) ([]bool, error)
	// kind is what it adds to, besides Exact filters, and what it makes of a missing filter.
	kind filterstore.Kind
	// missing is its error if there is no filter and none is made; with nil, no item is there.
	missing error
	full    replyError
	// inSteps says that apply looks and then changes, so it needs the name's step lock.
	inSteps bool
}

// lookUp reads any kind of filter. RedisBloom answers "absent" for its other type, which is a false negative.
var lookUp = operation{
	apply: func(f *filterstore.Filter, dst []bool, items [][]byte) ([]bool, error) {
		if len(items) != 1 {
			return f.HasBatch(dst, items)
		}
		found, err := f.Has(items[0]) // which is quicker than a batch of one
		if err != nil {
			return dst, err
		}
		return append(dst, found), nil
	},
}

// A job is what the commands of a run have in common.
type job struct {
	*operation
	name   string
	create filterstore.Config // of a missing filter; with no Kind, none is made
}

// A run is successive commands with one job, whose items go to the store as one batch.
// The items are parts of the input, so a run is finished before more is read.
type run struct {
	job
	stripe stripeSet // of the job's name
	calls  []call
	items  [][]byte
	flags  []bool
}

// A call is one command of a run.
type call struct {
	items int32
	shape shape
}

// shape is the form of a reply.
type shape bool

const (
	oneFlag  shape = false
	flagList shape = true
)

const maxRunItems = 2048

func inRun(op *operation, reply shape) func(*conn, [][]byte) error {
	return func(c *conn, args [][]byte) error {
		c.join(op, args[0], filterstore.Config{Kind: op.kind}, args[1:], reply)
		return nil
	}
}

// join adds a command to the run, or finishes that and starts another.
func (c *conn) join(op *operation, name []byte, create filterstore.Config, items [][]byte, reply shape) {
	r := &c.run
	if r.operation != op || r.name != string(name) || r.create != create || len(r.items)+len(items) > maxRunItems {
		c.finishRun()
		r.operation, r.create = op, create
		if r.name != string(name) || r.stripe == 0 {
			r.name, r.stripe = string(name), c.locks.stripesOf(name)
		}
	}
	this := call{int32(len(items)), reply}
	if len(items) > ownWords { // a batch by itself
		c.finishRun()
		c.answer([]call{this}, items)
		return
	}
	r.calls, r.items = append(r.calls, this), append(r.items, items...)
}

func (c *conn) finishRun() {
	if r := &c.run; len(r.calls) > 0 {
		c.answer(r.calls, r.items)
		r.calls, r.items = r.calls[:0], r.items[:0]
	}
}

// forget drops what a finished run still points to.
func (r *run) forget() {
	clear(r.items[:cap(r.items)])
	r.job, r.stripe = job{}, 0
}

// answer does the run's job for some calls and replies to each, as if they had come one at a time.
func (c *conn) answer(calls []call, items [][]byte) {
	flags, err := c.perform(items)
	together := len(calls) > 1
	for len(calls) > 0 && int(calls[0].items) <= len(flags) {
		n := int(calls[0].items)
		if calls[0].shape == flagList {
			c.out.array(n)
		}
		c.out.flags(flags[:n]...)
		calls, items, flags = calls[1:], items[n:], flags[n:]
	}
	// An error is left. If it stopped no call midway, it may be any one's bad item.
	for i, this := range calls {
		if i == 0 && (!together || len(flags) > 0) {
			c.failCall(this, flags, err)
		} else {
			c.answer(calls[i:i+1], items[:this.items])
		}
		items = items[this.items:]
	}
}

// failCall replies to a call that stopped after some flags.
func (c *conn) failCall(this call, flags []bool, err error) {
	if errors.Is(err, filterstore.ErrFull) && c.run.full != "" {
		err = c.run.full
		if this.shape == flagList { // as in RedisBloom, it is the list's last element
			c.out.array(len(flags) + 1)
			c.out.flags(flags...)
		}
	}
	c.fail(err)
}

// perform does the run's job. A lookup that fails because the store was exchanged under it is tried in the new one.
func (c *conn) perform(items [][]byte) ([]bool, error) {
	r := &c.run
	for {
		if err := c.enter(r.stripe, false); err != nil {
			return nil, err
		}
		flags, err := c.applyJob(&r.job, r.flags[:0], items)
		c.leave(r.stripe, false)
		r.flags = flags
		if r.operation != &lookUp {
			return flags, err
		}
		if err == nil {
			c.counters.countAnswers(flags)
			return flags, nil
		}
		if now, _ := c.source(); c.inExec || now == c.store {
			return nil, err
		}
		c.store = nil
	}
}

// applyJob appends a job's flags to dst. It starts again if the filter is deleted between finding and using it.
func (c *conn) applyJob(j *job, dst []bool, items [][]byte) ([]bool, error) {
	if j.inSteps {
		step := c.locks.stepOf(j.name)
		step.Lock()
		defer step.Unlock()
	}
	var deleted *filterstore.Filter
	for {
		f, err := c.filterFor(j)
		switch {
		case err != nil:
			return dst, err
		case f == nil && j.missing != nil:
			return dst, j.missing
		case f == nil:
			dst = slices.Grow(dst, len(items))[:len(items)]
			clear(dst)
			return dst, nil
		}
		flags, err := j.apply(f, dst, items)
		if len(flags) > 0 || !errors.Is(err, filterstore.ErrNotFound) || f == deleted {
			return flags, err
		}
		deleted = f
	}
}

// filterFor finds or makes a job's filter. It gives nil if there is none.
func (c *conn) filterFor(j *job) (*filterstore.Filter, error) {
	for {
		f, err := c.find(j.name, j.kind)
		if f != nil || err != nil || j.create.Kind == "" {
			return f, err
		}
		f, err = c.store.CreateFilter(j.name, j.create)
		if !errors.Is(err, filterstore.ErrExists) {
			return f, err
		}
	}
}
