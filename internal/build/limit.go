package build

import "github.com/filterstore/filterstore/internal/format"

// KeyLimit counts a filter's keys against the most that it takes.
type KeyLimit struct {
	Most     uint64
	Stored   uint64 // in the layers and runs
	Reserved uint64 // that a commit is about to add
	// Uncounted says that a commit is taking in keys that nobody has counted yet.
	Uncounted bool
}

// Restart takes the numbers from a record that was just committed or read.
func (l *KeyLimit) Restart(k *Kind, r *format.Filter) {
	l.Most, l.Stored, l.Reserved = k.MaxKeys(r.Settings), KeysIn(r.Layers, r.Runs, r.Epoch), 0
	if r.Fixed && k.Estimates {
		l.Stored = r.Accepted
	}
}

// SetAccepted notes the number of keys in a record's layers and runs, where it is needed and they cannot tell it.
func (k *Kind) SetAccepted(r *format.Filter, keys uint64) {
	r.Accepted = 0
	if r.Fixed && k.Estimates {
		r.Accepted = keys
	}
}

// KeysIn counts the keys of one epoch.
func KeysIn(layers []format.Layer, runs []format.Run, epoch int64) uint64 {
	var keys int64
	for _, l := range layers {
		if l.Epoch == epoch {
			keys += int64(format.SizeOf(l).Keys)
		}
	}
	for _, r := range runs {
		if r.Epoch == epoch {
			keys += r.Net
		}
	}
	return uint64(max(keys, 0))
}
