package pending

import (
	"runtime"

	"github.com/filterstore/filterstore/internal/budget"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// Mirror is a private, writable copy of a Bloom layer that also has the pending
// adds. A lookup then needs one probe, where it would read the layer and the
// tables. Whoever relies on it without the log's lock holds it. Once it is released
// it may read as zeros, but reading it never faults.
type Mirror struct {
	// Flat takes adds and single lookups.
	bloom.Flat
	// Probe takes batches of lookups.
	Probe bloom.Probe
	// IsAll says that the filter has no other layer and no run. The owner sets it, with the log locked.
	IsAll bool
	osfs.Shared

	shape bloom.Shape
	pages []byte
}

// NewMirror returns an empty mirror of a shape, with one holder.
func NewMirror(memory *budget.Budget, shape bloom.Shape) (*Mirror, error) {
	block, err := memory.Alloc(shape.Bytes() + 8)
	if err != nil {
		return nil, err
	}
	m := &Mirror{shape: shape, pages: block.Data[:shape.Bytes()]}
	m.Flat = bloom.NewFlat(shape, m.pages)
	m.Free = func() {
		runtime.AddCleanup(m, (*osfs.Mapping).Close, block.Abandon())
	}
	m.Hold()
	block.Data[len(block.Data)-1] = 1 // a span ends in a byte that is not 0
	spans := make([]*codec.Span, shape.Segments)
	for i := range spans {
		spans[i] = new(codec.Span)
		spans[i].Init(shape.Pages)
		spans[i].Attach(block.Data[i*shape.Pages*format.PageSize:])
		for page := range uint64(shape.Pages) {
			spans[i].MarkReady(page)
		}
	}
	m.Probe = bloom.NewProbe(shape, spans)
	return m, nil
}

// Bytes is the memory that it takes.
func (m *Mirror) Bytes() int64 { return int64(len(m.pages)) }

// Segment returns the pages of one segment, to be filled before the mirror is used.
func (m *Mirror) Segment(i int) []byte {
	size := m.shape.Pages * format.PageSize
	return m.pages[i*size:][:size]
}
