// Package build makes the layers and runs of filters.
//
// It works on records alone. A [Job] takes the records of the layers that a filter
// has, reads and writes segments through [Files], and returns the records of the
// layers that the filter is to have. Committing those is the caller's business.
//
// What differs between the kinds of filter is in [Kind], with one file for each.
// Runs are the same for every kind.
package build

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

const pageSize = format.PageSize

// ErrFull means that a filter cannot take more keys and keep its rate.
var ErrFull = errors.New("the filter is full")

// Reader reads segments. Its calls may run side by side.
type Reader interface {
	// Read fills pages from the page numbered first, and verifies them.
	Read(s format.Segment, first int, pages []byte) error
	// PageOf returns the number of the page that a value belongs in, in a segment of sorted pages.
	PageOf(s format.Segment, value uint64) (int, error)
	// Path names a segment in errors.
	Path(s format.Segment) string
}

// Counter sets counts[i] to the number of copies of values[i]. Several calls may run at once.
type Counter func(values []uint64, counts []uint32) error

// Files is the segments that a job works on. All calls but Prune may run side by side.
type Files interface {
	Reader
	// Write stores pages and their index as a new segment, and completes its record.
	Write(codec format.Codec, s format.Segment, pages []byte, index sorted.Index) (format.Segment, error)
	// Counter looks values up in a layer.
	Counter(l format.Layer) Counter
	// Prune deletes the segments that the job has written and that these layers lack.
	Prune(layers []format.Layer) error
}

// Space is what the work on one filter may use.
type Space struct {
	Kind         *Kind
	Budget       *budget.Budget
	SegmentPages int
	NewScratch   func() *osfs.Scratch
	// Claims, if not nil, is the room in the first layer that loads have taken.
	Claims *Claims
}

// Job is one piece of work that ends in a commit.
type Job struct {
	Space
	Ctx      context.Context
	Settings format.Settings
	Files    Files
	Progress *Progress
	// IsMerge has the job queue for its memory, since thousands of filters may merge at once.
	IsMerge bool
	// Spared are layers that the job has written and needs later. They are not pruned.
	Spared []format.Layer
	// Removed and Missing count the removals that have found their key, and those that have not.
	Removed, Missing uint64

	folding bool // the changes are of one range of values only
}

// Frozen is a set of changes that no longer changes.
type Frozen interface {
	// Len is about the number of changes.
	Len() int
	// Each passes the net changes to use, which must not alter them. If they can
	// only be adds and lie in a mapped file, they come in one call.
	Each(use func(values []uint64, by int32) error) error
	// Path names the changes in errors.
	Path() string
	Epoch() int64
}

// Contents is all that a filter holds at one moment.
type Contents struct {
	Layers  []format.Layer
	Runs    []format.Run
	Pending []Frozen
}

// changes collects adds and removals of any number, in bounded memory, for one
// kind to apply. Its calls are made one at a time.
type changes interface {
	collect(ctx context.Context, values []uint64, by int32) error
	// apply returns the layers with the changes made. Adds belong to the epoch.
	apply(j *Job, layers []format.Layer, epoch int64) ([]format.Layer, error)
	close()
}

// unknownCount, as the number of changes to come, stands for a load.
const unknownCount = -1

// Apply returns the layers with a set of changes made. Its adds belong to the epoch.
func (j *Job) Apply(layers []format.Layer, set Frozen, epoch int64) ([]format.Layer, error) {
	if set.Len() == 0 {
		return layers, nil
	}
	if applied, done, err := j.applyInPlace(layers, set, epoch); done {
		return j.pruned(applied, err)
	}
	c, err := j.Kind.collect(j.Space, j.Settings, layers, set.Len()+1)
	if err != nil {
		return nil, err
	}
	defer c.close()
	if err := set.Each(func(values []uint64, by int32) error { return c.collect(j.Ctx, values, by) }); err != nil {
		return nil, err
	}
	return j.pruned(c.apply(j, layers, epoch))
}

// Join returns the layers with all keys of another filter that has the same settings.
func (j *Job) Join(layers []format.Layer, source Contents) ([]format.Layer, error) {
	return j.pruned(j.Kind.join(j, slices.Clone(layers), source))
}

// ApplyRest applies the runs and pending changes of a source whose layers are taken in already.
func (j *Job) ApplyRest(layers []format.Layer, source Contents) (_ []format.Layer, err error) {
	for _, set := range append(j.setsOf(source.Runs), source.Pending...) {
		if layers, err = j.Apply(layers, set, set.Epoch()); err != nil {
			return nil, err
		}
	}
	return layers, nil
}

// pruned deletes the new segments that a later step has already replaced.
func (j *Job) pruned(layers []format.Layer, err error) ([]format.Layer, error) {
	if err != nil {
		return nil, err
	}
	return layers, j.Files.Prune(slices.Concat(layers, j.Spared))
}

// CopySegment stores pages that come from outside as a segment of a layer, and
// counts them anew. source names where they come from.
func (j *Job) CopySegment(l *format.Layer, described format.Segment, pages []byte, source string) (format.Segment, error) {
	write := j.writeSorted
	switch l.Codec() {
	case format.BloomPages:
		return j.writeBloom(l.Bloom.Shape, pages)
	case format.AdoptedPages:
		return j.Files.Write(format.AdoptedPages, format.Segment{Distinct: bloom.SetBits(pages)}, pages, nil)
	case format.StaticPages:
		write = j.writeStatic
	}
	s, err := write(pages)
	if errors.Is(err, sorted.ErrBadPage) || err == nil && s.First != described.First {
		err = damage.In(source, "its pages are out of order")
	}
	return s, err
}

func (j *Job) writeBloom(shape bloom.Shape, pages []byte) (format.Segment, error) {
	return j.Files.Write(format.BloomPages, format.Segment{Distinct: shape.Keys(bloom.SetBits(pages))}, pages, nil)
}

// Progress adds up how far a long call is. Its calls may run side by side.
type Progress struct {
	// Report, if not nil, is told of each step.
	Report func(done, total int64)

	mu          sync.Mutex // guards the two sums, and keeps reports apart
	done, total int64
}

// Expect announces more work.
func (p *Progress) Expect(more int64) { p.move(0, more) }

// Step says that some of the work is done.
func (p *Progress) Step(done int64) { p.move(done, 0) }

func (p *Progress) move(done, more int64) {
	if p.Report == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += done
	p.total += more
	p.Report(p.done, max(p.total, p.done))
}
