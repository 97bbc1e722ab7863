package record

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/filterstore/filterstore/internal/keys"
)

// Config is the settings that a caller asks for. It has the fields of
// filterstore.Config, so that each converts to the other.
type Config[Kind, KeyType ~string] struct {
	Capacity uint64
	FPRate   float64
	Kind     Kind
	Keys     KeyType
	Fixed    bool
	TTL      time.Duration
}

// LowRate is the FPRate that asks for usualLowRate, or for the lowest rate that the filter's size allows.
const LowRate = math.SmallestNonzeroFloat64

const usualLowRate = 1e-9

func (c Config[Kind, KeyType]) statesRate() bool { return c.FPRate != 0 && c.FPRate != LowRate }

// Settings fills in c's defaults, or gives an error that names a bad setting.
func (c Config[Kind, KeyType]) Settings() (Settings, error) {
	kind := strings.ToLower(string(c.Kind))
	if kind == Exact {
		c.Keys = cmp.Or(c.Keys, "int")
	}
	keyType, err := keys.New(string(cmp.Or(c.Keys, "bytes")))
	if err != nil {
		return Settings{}, err
	}
	if kind == "" && keyType.Numeric() && !c.statesRate() && c.TTL == 0 {
		kind = Exact
	}
	s := Settings{
		Kind: cmp.Or(kind, Bloom), Keys: keyType.Spec(), KeyRule: keyType.Rule(),
		Capacity: c.Capacity, FPRate: cmp.Or(c.FPRate, 0.01), Fixed: c.Fixed, TTL: c.TTL,
	}
	// Removing a false positive from a Counting filter loses another key, so its default is low.
	if c.FPRate == LowRate || c.FPRate == 0 && kind == Counting {
		s.FPRate, s.RateYields = max(usualLowRate, s.Goal().Lowest()), true
	}
	if err := s.Check(); err != nil {
		return Settings{}, err
	}
	if kind == Exact {
		s.FPRate, s.RateYields = 0, false
	}
	return s, s.CheckKeyType(keyType)
}

// Matches returns an ErrMismatch unless a filter with the stored settings is the one
// that c asks for. A rate or key type that c does not state matches any.
func (c Config[Kind, KeyType]) Matches(stored Settings) error {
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
func ConfigOf[Kind, KeyType ~string](s Settings) Config[Kind, KeyType] {
	return Config[Kind, KeyType]{Capacity: s.Capacity, FPRate: s.FPRate, Kind: Kind(s.Kind), Keys: KeyType(s.Keys), Fixed: s.Fixed, TTL: s.TTL}
}

// CheckKeyType refuses keys that the kind cannot hold.
func (s Settings) CheckKeyType(keyType *keys.Type) error {
	if s.Kind == Exact && !keyType.Numeric() {
		return fmt.Errorf("an Exact filter holds numbers, so its keys are int or phone:REGION, not %s", s.Keys)
	}
	return nil
}
