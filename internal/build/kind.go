package build

import (
	"errors"
	"fmt"
	"strings"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
)

// Kind is a way to store a set. Each kind is defined in a file of its own in this
// package, and listed in kinds. Code elsewhere only asks what a kind can do.
type Kind struct {
	Name string
	// Removes says that keys can be taken out.
	Removes bool
	// Counts says that each add stores another copy of its key.
	Counts bool
	// Exact says that it stores numbers as they are. It has no false positives, and can list them in order.
	Exact bool
	// Expires says that it can have a TTL.
	Expires bool
	// Estimates says that its layers can only estimate how many keys they hold.
	Estimates bool
	// Mirrors says that its layers are Bloom pages, a copy of which can take adds in place.
	Mirrors bool

	defaultRate  float64
	codecVersion int
	// foldBytes is how many bytes of the layers a fold may rewrite for each value that it takes in.
	foldBytes int64
	layering
}

// layering is how a kind keeps its keys in layers.
type layering interface {
	// check refuses layers that the kind could not have made.
	check(r *format.Filter) error
	// collect returns a holder for so many changes to layers, or for unknownCount.
	collect(s Space, settings format.Settings, layers []format.Layer, count int) (changes, error)
	// join returns layers with all keys of the source.
	join(j *Job, layers []format.Layer, source Contents) ([]format.Layer, error)
	// foldEnd returns the last value that one step of a fold takes, which starts at a value and should rewrite about so many bytes.
	foldEnd(layers []format.Layer, from uint64, bytes int64) uint64

	// Measure returns how many keys a layer is good for, and its false-positive rate as it is filled now.
	Measure(l format.Layer) (capacity uint64, rate float64)
	// Predict returns the size of the pages and the false-positive rate after so many keys.
	Predict(goal codec.Goal, keys uint64) (pageBytes, rate float64)
	// PlannedBytes is the size of a first layer of Bloom pages, which its first key already gives it, or else 0.
	PlannedBytes(goal codec.Goal, segmentPages int) int64
	// maxKeys is the count past which the rate cannot be kept.
	maxKeys(goal codec.Goal) uint64
}

var kinds = []*Kind{Bloom, Counting, Exact, Static}

// KindNamed returns the kind of a name, or an error that lists them.
func KindNamed(name string) (*Kind, error) {
	var names []string
	for _, k := range kinds {
		if k.Name == name {
			return k, nil
		}
		names = append(names, k.Name)
	}
	last := len(names) - 1
	return nil, fmt.Errorf("unknown kind %q: the kinds are %s and %s", name, strings.Join(names[:last], ", "), names[last])
}

// KindOf returns the kind of a record that was read from path, after checking that the record fits it.
func KindOf(path string, r *format.Filter) (*Kind, error) {
	k, err := KindNamed(r.Kind)
	if err != nil {
		return nil, r.Invalid(path, err)
	}
	if err := damage.CheckVersion(path, "codec", r.Codec, k.codecVersion); err != nil {
		return nil, err
	}
	if err := k.checkSettings(r.Settings); err != nil {
		return nil, r.Invalid(path, err)
	}
	if len(r.Adopted) > 0 && (k.Removes || r.Keys != "bytes" || r.TTL != 0) {
		return nil, r.Invalid(path, errors.New("adopted bits need a filter of bytes that never forgets a key"))
	}
	if err := k.check(r); err != nil {
		return nil, r.Invalid(path, err)
	}
	return k, nil
}

// MaxKeys is the count at which a filter refuses new keys.
func (k *Kind) MaxKeys(s format.Settings) uint64 {
	switch {
	case s.Fixed:
		return s.Capacity
	case s.RateYields:
		return codec.MostKeys
	}
	return k.maxKeys(s.Goal())
}

// Rate is the false-positive rate of some layers together.
func (k *Kind) Rate(layers []format.Layer) (sum float64) {
	for _, l := range layers {
		_, rate := k.Measure(l)
		sum += rate
	}
	return sum
}

// Joinable checks that the keys of one filter of this kind may go into another.
func (k *Kind) Joinable(source, into format.Settings) error {
	same := source.Same
	if k.Exact {
		same = source.SameMeaning
	}
	if err := same(into); err != nil {
		return err
	}
	return source.SameRule(into)
}

func errLayer(i int) error { return fmt.Errorf("layer %d does not fit the filter", i) }
