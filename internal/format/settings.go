package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/window"
)

// Settings are a filter's resolved configuration.
type Settings struct {
	Kind     string        `json:"kind"`
	Keys     string        `json:"keys"`
	KeyRule  []byte        `json:"keyRule,omitempty"`
	Capacity uint64        `json:"capacity,omitempty"`
	FPRate   float64       `json:"fpRate,omitempty"`
	Fixed    bool          `json:"fixed,omitempty"`
	TTL      time.Duration `json:"ttl,omitempty"`
	// RateYields says that nobody stated FPRate. The filter then takes keys past
	// the count at which 64-bit hashes can keep that rate.
	RateYields bool `json:"rateYields,omitempty"`
}

// Goal is what the layers of one epoch must keep to.
func (s Settings) Goal() codec.Goal {
	goal := codec.Goal{Capacity: s.Capacity, Rate: s.FPRate, Fixed: s.Fixed}
	if s.TTL > 0 {
		goal.Shares = window.LiveEpochs
	}
	return goal
}

// SameMeaning checks the settings that decide what a stored value means.
func (s Settings) SameMeaning(wants Settings) error {
	return cmp.Or(differs("Kind", s.Kind, wants.Kind), differs("Keys", s.Keys, wants.Keys), differs("TTL", s.TTL, wants.TTL))
}

// Same checks every setting that a caller chooses.
func (s Settings) Same(wants Settings) error {
	return cmp.Or(s.SameMeaning(wants), differs("Capacity", s.Capacity, wants.Capacity),
		differs("FPRate", s.FPRate, wants.FPRate), differs("Fixed", s.Fixed, wants.Fixed))
}

// SameRule checks that keys of one type are also normalised alike.
func (s Settings) SameRule(wants Settings) error {
	if bytes.Equal(s.KeyRule, wants.KeyRule) {
		return nil
	}
	return fmt.Errorf("%w: Keys are %s in both, but by the rules of different releases", ErrMismatch, s.Keys)
}

func differs[T comparable](setting string, has, wants T) error {
	if has == wants {
		return nil
	}
	return fmt.Errorf("%w: %s is %v, not %v", ErrMismatch, setting, has, wants)
}

// MaxNameBytes is the length of the longest name.
const MaxNameBytes = 1024

// CheckName refuses what cannot be a filter's name.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("a filter's name cannot be empty")
	case len(name) > MaxNameBytes:
		return fmt.Errorf("a filter's name has at most %d bytes, and this one has %d", MaxNameBytes, len(name))
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("a filter's name is UTF-8 text without control characters, unlike %q", name)
	}
	return nil
}
