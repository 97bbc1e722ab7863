package build

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/internal/keys/keyhash"
)

// Config is the settings that a caller asks for. It has the fields of
// filterstore.Config, so that each converts to the other.
type Config[KindName, KeyType ~string] struct {
	Capacity uint64
	FPRate   float64
	Kind     KindName
	Keys     KeyType
	Fixed    bool
	TTL      time.Duration
}

// LowRate is the FPRate that asks for usualLowRate, or for the lowest rate that the filter's size allows.
const LowRate = math.SmallestNonzeroFloat64

const usualLowRate = 1e-9

func (c Config[KindName, KeyType]) statesRate() bool { return c.FPRate != 0 && c.FPRate != LowRate }

// Settings fills in c's defaults, or gives an error that names a bad setting.
func (c Config[KindName, KeyType]) Settings() (format.Settings, error) {
	kind, err := KindNamed(cmp.Or(strings.ToLower(string(c.Kind)), Bloom.Name))
	if err != nil {
		return format.Settings{}, err
	}
	if kind.Exact {
		c.Keys = cmp.Or(c.Keys, "int")
	}
	keyType, err := keys.New(string(cmp.Or(c.Keys, "bytes")))
	if err != nil {
		return format.Settings{}, err
	}
	if c.Kind == "" && keyType.Numeric() && !c.statesRate() && c.TTL == 0 {
		kind = Exact
	}
	s := format.Settings{
		Kind: kind.Name, Keys: keyType.Spec(), KeyRule: keyType.Rule(),
		Capacity: c.Capacity, FPRate: cmp.Or(c.FPRate, kind.defaultRate), Fixed: c.Fixed, TTL: c.TTL,
	}
	if s.FPRate == LowRate {
		s.FPRate, s.RateYields = max(usualLowRate, s.Goal().Lowest()), true
	}
	if err := cmp.Or(kind.checkSettings(s), kind.CheckKeyType(keyType)); err != nil {
		return format.Settings{}, err
	}
	if kind.Exact {
		s.FPRate, s.RateYields = 0, false
	}
	return s, nil
}

// Matches returns a format.ErrMismatch unless a filter with the stored settings is
// the one that c asks for. A rate or key type that c does not state matches any.
func (c Config[KindName, KeyType]) Matches(stored format.Settings) error {
	wanted, err := c.Settings()
	if err != nil {
		return err
	}
	c.Keys = cmp.Or(c.Keys, KeyType(stored.Keys))
	if !c.statesRate() {
		c.FPRate = stored.FPRate
	}
	// If the stored values do not go with c's other settings, one of those differs too.
	if completed, err := c.Settings(); err == nil {
		wanted = completed
	}
	return stored.Same(wanted)
}

// ConfigOf undoes [Config.Settings], but for the defaults.
func ConfigOf[KindName, KeyType ~string](s format.Settings) Config[KindName, KeyType] {
	return Config[KindName, KeyType]{Capacity: s.Capacity, FPRate: s.FPRate, Kind: KindName(s.Kind), Keys: KeyType(s.Keys), Fixed: s.Fixed, TTL: s.TTL}
}

// NewRecord returns the record of a new, empty filter. The settings come from [Config.Settings] or from another record.
func NewRecord(name string, s format.Settings) *format.Filter {
	kind, _ := KindNamed(s.Kind)
	versions := format.Versions{Format: 1, Codec: kind.codecVersion, Hash: keyhash.Version}
	return &format.Filter{Versions: versions, ID: format.NewID(), Name: name, Settings: s}
}

// checkSettings returns an error that names a bad setting.
func (k *Kind) checkSettings(s format.Settings) error {
	switch {
	case s.Fixed && s.Capacity == 0:
		return errors.New("a fixed filter needs a capacity")
	case s.TTL != 0 && s.TTL < time.Millisecond:
		return fmt.Errorf("a TTL is at least a millisecond; got %v", s.TTL)
	case s.TTL != 0 && !k.Expires:
		return fmt.Errorf("only Bloom filters have a TTL, and this one is %s", s.Kind)
	case s.TTL != 0 && s.Fixed:
		return errors.New("a filter with a TTL cannot be fixed")
	case !(s.FPRate >= 0 && s.FPRate < 1):
		return fmt.Errorf("the false-positive rate must lie between 0 and 1, as in 0.01; got %v", s.FPRate)
	case k.Exact:
		return nil
	}
	return s.Goal().Check()
}

// CheckKeyType refuses keys that the kind cannot hold.
func (k *Kind) CheckKeyType(keyType *keys.Type) error {
	if k.Exact && !keyType.Numeric() {
		return fmt.Errorf("an Exact filter holds numbers, so its keys are int, ipv4 or phone:REGION, not %s", keyType.Spec())
	}
	return nil
}

// Convert returns c with other types for its kind and its keys.
func Convert[K2, T2, K, T ~string](c Config[K, T]) Config[K2, T2] {
	return Config[K2, T2]{c.Capacity, c.FPRate, K2(c.Kind), T2(c.Keys), c.Fixed, c.TTL}
}
