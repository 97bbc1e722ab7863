// Package format describes what a store keeps on disk, apart from the pages of
// the codecs: the record of a filter, the names of its files, and the stream
// that exports it. docs/format.md gives the bytes.
package format

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/keys/keyhash"
	"github.com/filterstore/filterstore/internal/window"
)

// Limits of the format.
const (
	PageSize     = codec.PageSize
	SumSize      = 4        // of a page's checksum
	MaxPages     = 4096     // of a segment
	MaxBytes     = 64 << 20 // of an encoded record
	MaxJournaled = 1 << 30  // words in a journal
)

// The two changes, as what they do to a key's count.
const (
	Add    int32 = 1
	Remove int32 = -1
)

// Version is the newest version of a record. A record that uses nothing newer
// than version 1 is stored as that, so that older programs can still read it.
const Version = 2

var version1Kinds = []string{"bloom", "counting", "exact"}

// Versions says which code gave a filter's bytes their meaning.
type Versions struct {
	Format int `json:"format"`
	Codec  int `json:"codec"`
	Hash   int `json:"hash"`
}

// NewID returns a number for a store, filter or file, never 0. Chance keeps it
// from being used twice, even after a crash or in another store.
func NewID() uint64 { return rand.Uint64() | 1 }

// Filter is the record of one filter: its settings, and which files hold its contents.
type Filter struct {
	Versions
	ID   uint64 `json:"id"`
	Name string `json:"name"`
	Settings
	window.State
	History
	Edition  uint64    `json:"edition,omitempty"`  // a new number at each replacement of the contents
	Expires  int64     `json:"expires,omitempty"`  // when the filter is deleted, in Unix nanoseconds
	Accepted uint64    `json:"accepted,omitempty"` // keys in the layers and runs of a fixed filter whose layers can only estimate them
	Cursor   []byte    `json:"cursor,omitempty"`
	Layers   []Layer   `json:"layers,omitempty"`
	Adopted  []Layer   `json:"adopted,omitempty"`  // the bits of another library's filter
	Runs     []Run     `json:"runs,omitempty"`     // oldest first
	Journals []Journal `json:"journals,omitempty"` // oldest first
	// Aligned, in an export, says that it holds whole segment files that can be mapped.
	Aligned bool `json:"aligned,omitempty"`
}

// Run is a set of changes, sorted, that the layers lack. It holds whole values.
type Run struct {
	Epoch   int64 `json:"epoch,omitempty"`
	Adds    Layer `json:"adds,omitzero"`
	Removes Layer `json:"removes,omitzero"`
	// Screen, unless it has no segments, is a Bloom layer of Adds that saves most reads of that.
	Screen Layer `json:"screen,omitzero"`
	// Net is what the run adds to the number of keys. It is an estimate where the layers' counts are.
	Net int64 `json:"net,omitempty"`
	// Folding says that the run is being folded into the layers, which have its values below From.
	Folding bool   `json:"folding,omitempty"`
	From    uint64 `json:"from,omitempty"`
}

// Values is the number of different values that the run holds.
func (r *Run) Values() uint64 { return SizeOf(r.Adds, r.Removes).Distinct }

// Journal is one file of changes that the layers and runs lack.
type Journal struct {
	File  uint64 `json:"file"`
	Epoch int64  `json:"epoch,omitempty"`
	Words int    `json:"words,omitempty"` // it holds at least so many
}

// AllLayers points to the filter's layers, its adopted ones, and those of each run.
func (f *Filter) AllLayers() []*Layer {
	var all []*Layer
	for i := range f.Layers {
		all = append(all, &f.Layers[i])
	}
	for i := range f.Adopted {
		all = append(all, &f.Adopted[i])
	}
	for i := range f.Runs {
		all = append(all, &f.Runs[i].Adds, &f.Runs[i].Removes, &f.Runs[i].Screen)
	}
	return all
}

// WithoutExpired returns a copy without the epochs before the oldest, and with what a wrong
// clock put in the future moved to the present. It returns nil if nothing changes.
func (f *Filter) WithoutExpired(oldest, present int64) *Filter {
	r := f.Clone()
	r.Layers = slices.DeleteFunc(r.Layers, func(l Layer) bool { return l.Epoch < oldest })
	r.Runs = slices.DeleteFunc(r.Runs, func(r Run) bool { return r.Epoch < oldest })
	r.Journals = slices.DeleteFunc(r.Journals, func(j Journal) bool { return j.Epoch < oldest })
	moved := r.bringBack(present)
	if moved || len(r.Layers)+len(r.Runs)+len(r.Journals) < len(f.Layers)+len(f.Runs)+len(f.Journals) {
		return r
	}
	return nil
}

// bringBack moves layers and runs that a wrong clock put in the future to the
// present epoch, and reports whether any moved. Each epoch's layers have their own
// share of the rate, so layers go to the nearest epoch that has none.
func (f *Filter) bringBack(present int64) (moved bool) {
	for i := range f.Runs {
		if window.IsAhead(f.Runs[i].Epoch, present) {
			f.Runs[i].Epoch, moved = present, true
		}
	}
	for n := range f.Layers {
		stray, free := f.Layers[n].Epoch, present
		for slices.ContainsFunc(f.Layers, func(l Layer) bool { return l.Epoch == free }) {
			free++
		}
		for i := range f.Layers {
			if f.Layers[i].Epoch == stray && window.IsAhead(stray, present) && free < stray {
				f.Layers[i].Epoch, moved = free, true
			}
		}
	}
	return moved
}

// Clone returns a copy whose lists of layers, runs and journals may be changed.
func (f *Filter) Clone() *Filter {
	c := *f
	c.Layers, c.Runs, c.Journals = slices.Clone(f.Layers), slices.Clone(f.Runs), slices.Clone(f.Journals)
	c.Adopted = slices.Clone(f.Adopted)
	return &c
}

// Encode returns a checksum followed by JSON.
func (f *Filter) Encode() ([]byte, error) {
	stored := *f
	stored.Format = 1
	if len(f.Runs)+len(f.Adopted) > 0 || f.Aligned || !slices.Contains(version1Kinds, f.Kind) {
		stored.Format = 2
	}
	text, err := json.Marshal(&stored)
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

// Decode reads a record, and checks all that does not depend on its kind; see
// build.KindOf for the rest. Its errors name path.
func Decode(path string, data []byte) (*Filter, error) {
	if _, ok := Checksum(data); !ok {
		return nil, damage.In(path, "a filter's record fails its checksum")
	}
	// A newer record need not fit this struct, so versions come before err.
	var f Filter
	err := json.Unmarshal(data[4:], &f)
	if err := errors.Join(
		damage.CheckVersion(path, "format", f.Format, Version),
		damage.CheckVersion(path, "hash", f.Hash, keyhash.Version),
	); err != nil {
		return nil, err
	}
	if err == nil {
		err = f.check()
	}
	if err != nil {
		return nil, f.Invalid(path, err)
	}
	return &f, nil
}

// Invalid returns the error for a record that has its checksum and yet makes no sense.
func (f *Filter) Invalid(path string, cause error) error {
	return damage.In(path, "the record of filter %q is invalid: %v", f.Name, cause)
}

// check holds a record to what the engine relies on; imported ones come from anywhere.
func (f *Filter) check() error {
	if min(f.Format, f.Codec, f.Hash) < 1 {
		return errors.New("no such version")
	}
	for i, l := range f.AllLayers() {
		if !l.valid() {
			return fmt.Errorf("layer %d does not fit the filter", i)
		}
	}
	if slices.ContainsFunc(f.Adopted, func(l Layer) bool { return l.Codec() != AdoptedPages }) {
		return errors.New("an adopted layer has the wrong pages")
	}
	for _, r := range f.Runs {
		if !r.Adds.HoldsWholeValues() || !r.Removes.HoldsWholeValues() || len(r.Screen.Segments) > 0 && r.Screen.Codec() != BloomPages {
			return errors.New("a run has the wrong pages")
		}
	}
	for _, j := range f.Journals {
		if j.Words < 0 || j.Words > MaxJournaled {
			return errors.New("impossible journal length")
		}
	}
	return nil
}
