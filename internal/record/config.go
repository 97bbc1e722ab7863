package record

import (
	"cmp"
	"fmt"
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
	if kind == "" && keyType.Numeric() && c.FPRate == 0 && c.TTL == 0 {
		kind = Exact
	}
	s := Settings{
		Kind: cmp.Or(kind, Bloom), Keys: keyType.Spec(), KeyRule: keyType.Rule(),
		Capacity: c.Capacity, FPRate: cmp.Or(c.FPRate, 0.01), Fixed: c.Fixed, TTL: c.TTL,
	}
	if err := s.Check(); err != nil {
		return Settings{}, err
	}
	if kind == Exact {
		s.FPRate = 0
	}
	return s, s.CheckKeyType(keyType)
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
