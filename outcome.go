package filterstore

import (
	"context"
	"math"
)

// Outcome is what a load is about to do to a filter. A key that the load both
// adds and removes counts as added in an Exact filter, and as neither in a
// Counting filter.
type Outcome struct {
	// Count is the number of keys that the filter will hold. It may be an estimate.
	Count uint64
	// Added is the number of keys that go in. In an Exact filter it leaves out
	// those that are there already; the other kinds cannot tell.
	Added uint64
	// Removed is the number of keys that come out.
	Removed uint64
	// Missing is the number of keys to remove that the filter does not hold.
	Missing uint64
	// Risk is the chance that the removals from a Counting filter take a key that
	// they do not name. Missing keys show that the load names keys which were
	// never added, and some of those may have been mistaken for others.
	Risk float64
}

// judgeRisk sets Risk for a filter that has false positives at a rate.
func (o *Outcome) judgeRisk(rate float64) {
	if o.Removed > 0 {
		o.Risk = -math.Expm1(-float64(o.Missing) * rate / (1 - min(rate, 0.99)))
	}
}

type approvalKey struct{}

// WithApproval returns a context through which [Loader.CommitContext] and
// [Filter.Replace] ask for approval just before they commit. If approve returns
// an error, nothing changes and the call returns that error. Changes to the
// filter may be waiting meanwhile, so approve must not call the store.
func WithApproval(ctx context.Context, approve func(Outcome) error) context.Context {
	return context.WithValue(ctx, approvalKey{}, approve)
}

func askApproval(ctx context.Context, o Outcome) error {
	approve, _ := ctx.Value(approvalKey{}).(func(Outcome) error)
	if approve == nil {
		return nil
	}
	return approve(o)
}
