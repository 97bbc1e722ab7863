// Package record describes a filter as the catalog and exported streams store
// it: its settings, and which files hold its contents.
package record

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/codec/sorted"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/keys/keyhash"
	"github.com/filterstore/filterstore/internal/window"
)

// The kinds of filter.
const (
	Bloom    = "bloom"
	Counting = "counting"
	Exact    = "exact"
)

// Limits of the format.
const (
	PageSize     = bloom.PageSize
	MaxPages     = 4096     // of a segment
	MaxBytes     = 64 << 20 // of an encoded record
	MaxJournaled = 1 << 30  // words in a journal
)

// Versions says which code gave a filter's bytes their meaning.
type Versions struct {
	Format int `json:"format"`
	Codec  int `json:"codec"`
	Hash   int `json:"hash"`
}

// Current returns the versions that this program writes for a kind.
func Current(kind string) Versions {
	v := Versions{Format: damage.Format, Codec: sorted.Version, Hash: keyhash.Version}
	if kind == Bloom {
		v.Codec = bloom.Version
	}
	return v
}

// NewID returns a number for a store, filter or file, never 0. Chance keeps it
// from being used twice, even after a crash or in another store.
func NewID() uint64 { return rand.Uint64() | 1 }

// Filter is the record of one filter.
type Filter struct {
	Versions
	ID   uint64 `json:"id"`
	Name string `json:"name"`
	Settings
	window.State
	Accepted uint64    `json:"accepted,omitempty"` // keys in the layers of a fixed Bloom filter
	Cursor   []byte    `json:"cursor,omitempty"`
	Layers   []Layer   `json:"layers,omitempty"`
	Journals []Journal `json:"journals,omitempty"` // oldest first
}

// Layer is a list of segments that covers all values.
type Layer struct {
	Epoch    int64       `json:"epoch,omitempty"`
	Bloom    bloom.Layer `json:"bloom,omitzero"`
	Tier     sorted.Tier `json:"tier,omitzero"`
	Segments []Segment   `json:"segments,omitempty"`
}

// Segment is one file of pages.
type Segment struct {
	File     uint64 `json:"file,omitempty"`  // 0: the range is empty and has no file
	First    uint64 `json:"first,omitempty"` // the lowest value in sorted pages
	Pages    int    `json:"pages,omitempty"`
	Sum      uint32 `json:"sum,omitempty"`      // of all that follows the pages
	Distinct uint64 `json:"distinct,omitempty"` // values; estimated in Bloom pages
	Repeats  uint64 `json:"repeats,omitempty"`  // further copies of them
}

// Journal is one file of changes that the layers lack.
type Journal struct {
	File  uint64 `json:"file"`
	Epoch int64  `json:"epoch,omitempty"`
	Words int    `json:"words,omitempty"` // it holds at least so many
}

// Clone returns a copy whose lists of layers and journals may be changed.
func (f *Filter) Clone() *Filter {
	c := *f
	c.Layers, c.Journals = slices.Clone(f.Layers), slices.Clone(f.Journals)
	return &c
}

// Encode returns a checksum followed by JSON.
func (f *Filter) Encode() ([]byte, error) {
	text, err := json.Marshal(f)
	if len(text)+4 > MaxBytes {
		return nil, errors.New("the filter has too many segments to record")
	}
	return append(binary.LittleEndian.AppendUint32(nil, damage.Sum(text)), text...), err
}

// Checksum returns the checksum of an encoded record, and whether it holds.
func Checksum(data []byte) (sum uint32, ok bool) {
	if len(data) < 4 || len(data) > MaxBytes {
		return 0, false
	}
	sum = binary.LittleEndian.Uint32(data)
	return sum, sum == damage.Sum(data[4:])
}

// Decode reads and checks a record. Its errors name path.
func Decode(path string, data []byte) (*Filter, error) {
	if _, ok := Checksum(data); !ok {
		return nil, damage.In(path, "a filter's record fails its checksum")
	}
	// A newer record need not fit this struct, so versions come before err.
	var f Filter
	err := json.Unmarshal(data[4:], &f)
	known := Current(f.Kind)
	if err := errors.Join(
		damage.CheckVersion(path, "format", f.Format, known.Format),
		damage.CheckVersion(path, "codec", f.Codec, known.Codec),
		damage.CheckVersion(path, "hash", f.Hash, known.Hash),
	); err != nil {
		return nil, err
	}
	if err == nil {
		err = f.check()
	}
	if err != nil {
		return nil, damage.In(path, "the record of filter %q is invalid: %v", f.Name, err)
	}
	return &f, nil
}

// check holds a record to what the engine relies on; imported ones come from anywhere.
func (f *Filter) check() error {
	switch {
	case min(f.Format, f.Codec, f.Hash) < 1:
		return errors.New("no such version")
	case f.Kind == Exact && len(f.Layers) > 1:
		return errors.New("too many layers")
	}
	if err := f.Check(); err != nil {
		return err
	}
	spent := map[int64]float64{}
	for i, l := range f.Layers {
		spent[l.Epoch] += l.Bloom.Rate
		if !f.layerFits(i) || spent[l.Epoch] > f.FPRate {
			return fmt.Errorf("layer %d does not fit the filter", i)
		}
	}
	for _, j := range f.Journals {
		if j.Words < 0 || j.Words > MaxJournaled {
			return errors.New("impossible journal length")
		}
	}
	return nil
}

func (f *Filter) layerFits(i int) bool {
	l := f.Layers[i]
	for n, s := range l.Segments {
		switch {
		case s.File == 0 && f.Kind == Bloom && s == Segment{}:
		case s.File == 0, s.Pages < 1, s.Pages > MaxPages,
			f.Kind == Bloom && s.Pages != l.Bloom.Pages,
			f.Kind != Bloom && n > 0 && s.First <= l.Segments[n-1].First:
			return false
		}
	}
	switch f.Kind {
	case Bloom:
		return l.Bloom.Valid() && l.Bloom.Pages <= MaxPages && l.Bloom.Segments == len(l.Segments) &&
			l.Bloom.Rate >= 0 && l.Bloom.Limit <= uint64(l.Bloom.Pages)*PageSize*8 && l.Tier == sorted.Tier{}
	case Counting:
		return l.Tier.Universe > 0 && l.Bloom == bloom.Layer{} && (i == 0 || f.Layers[i-1].Tier.Nests(l.Tier))
	}
	return l.Tier == sorted.Tier{} && l.Bloom == bloom.Layer{}
}
