package filterstore

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/filterstore/filterstore/internal/format"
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

// WithApproval returns a context through which loads, rebuilds, unions and
// the like ask for approval just before they commit. If approve returns
// an error, nothing changes and the call returns that error. Other jobs on the
// filter may be waiting meanwhile, so approve must not call the store.
func WithApproval(ctx context.Context, approve func(Outcome) error) context.Context {
	return context.WithValue(ctx, approvalKey{}, approve)
}

// approve asks the context for approval of an action, and returns its entry for the filter's history.
func (f *filter) approve(ctx context.Context, action Action, o Outcome) (format.Load, error) {
	origin, _ := ctx.Value(originKey{}).(Origin)
	entry := format.Load{
		Time: f.store.clock.Now().UnixNano(), Action: string(action), Label: shortened(origin.Label),
		Added: o.Added, Removed: o.Removed, Rejected: origin.Rejected, Omitted: max(len(origin.Files)-format.MaxLoadFiles, 0),
	}
	for _, file := range origin.Files[:len(origin.Files)-entry.Omitted] {
		entry.Files = append(entry.Files, format.LoadFile{Name: shortened(file.Name), SHA256: file.SHA256[:]})
	}
	return entry, approvalOf(ctx, o)
}

func approvalOf(ctx context.Context, o Outcome) error {
	if approve, _ := ctx.Value(approvalKey{}).(func(Outcome) error); approve != nil {
		return approve(o)
	}
	return nil
}

// shortened keeps the end of a text, which in a path says most.
func shortened(text string) string {
	return strings.ToValidUTF8(text[max(len(text)-format.MaxLoadText, 0):], "")
}

// Origin says where the keys of a load came from.
type Origin struct {
	// Label is any text of the caller's. Its last 512 bytes are kept.
	Label string
	// Files are those that were read. The first 64 are kept.
	Files []OriginFile
	// Rejected is the number of keys that were left out as bad.
	Rejected uint64
}

// OriginFile is a file that keys were read from.
type OriginFile struct {
	Name   string
	SHA256 [32]byte
}

type originKey struct{}

// WithOrigin returns a context that has a load, rebuild, union or the like enter
// the origin of its keys in the filter's [History], in the same commit.
func WithOrigin(ctx context.Context, origin Origin) context.Context {
	return context.WithValue(ctx, originKey{}, origin)
}

// Action is a way to change a filter wholesale.
type Action string

// The actions in a filter's history.
const (
	ActionLoad      Action = "load"    // on top of the contents
	ActionRebuild   Action = "rebuild" // in place of them, or as a new filter
	ActionUnion     Action = "union"
	ActionIntersect Action = "intersect"
	ActionSubtract  Action = "subtract"
	ActionAdopt     Action = "adopt" // of another library's filter, which the label names
)

// Load is one entry of a filter's history.
type Load struct {
	Time   time.Time
	Action Action
	Origin
	// OmittedFiles is the number of further files that were read.
	OmittedFiles int
	// Added and Removed are as in [Outcome].
	Added, Removed uint64
}

// History is when and how a filter was changed. Backups and exports carry it, and
// [Store.Import] and [Filter.Replace] take it over with the keys. A time is zero
// if it is from before filters had a history.
type History struct {
	Created time.Time
	// Updated is the time of the last load, or within a second that of the last add or removal.
	Updated time.Time
	// Loads are the last hundred, or fewer if they name many files, oldest first.
	Loads []Load
}

// History returns the filter's history. It may run beside any other call.
func (f *Filter) History() (History, error) {
	s, err := f.capture(false)
	if err != nil {
		return History{}, err
	}
	defer s.release()
	h := History{Created: timeOf(s.record.Created), Updated: timeOf(s.record.Updated)}
	for _, entry := range s.record.Loads {
		l := Load{
			Time: timeOf(entry.Time), Action: Action(entry.Action), Origin: Origin{Label: entry.Label, Rejected: entry.Rejected},
			OmittedFiles: entry.Omitted, Added: entry.Added, Removed: entry.Removed,
		}
		for _, file := range entry.Files {
			described := OriginFile{Name: file.Name}
			copy(described.SHA256[:], file.SHA256)
			l.Files = append(l.Files, described)
		}
		h.Loads = append(h.Loads, l)
	}
	return h, nil
}

// Edition returns a number that changes whenever a rebuild or [Filter.Replace] replaces the filter's
// contents, and at no other time. It changes before any lookup sees the new contents, so a
// caller that gets the same number before and after a lookup knows which contents answered.
func (f *Filter) Edition() (uint64, error) {
	if err := f.catchUp(); err != nil {
		return 0, err
	}
	return f.record.Load().Edition, nil
}
