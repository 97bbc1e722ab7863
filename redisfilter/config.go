package redisfilter

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
)

// Resolve is [filterstore.Config.Resolve] for Redis, where the kind is always Bloom. It sends nothing.
func Resolve(cfg filterstore.Config) (filterstore.Config, error) {
	settings, err := settingsOf(cfg)
	return configOf(settings), err
}

// bloomConfig makes Bloom the default kind, for numeric keys too.
func bloomConfig(cfg filterstore.Config) build.Config[filterstore.Kind, filterstore.KeyType] {
	cfg.Kind = cmp.Or(cfg.Kind, filterstore.Bloom)
	return build.Config[filterstore.Kind, filterstore.KeyType](cfg)
}

func settingsOf(cfg filterstore.Config) (format.Settings, error) {
	settings, err := bloomConfig(cfg).Settings()
	return settings, cmp.Or(err, checkSupported(settings))
}

func configOf(s format.Settings) filterstore.Config {
	return filterstore.Config(build.ConfigOf[filterstore.Kind, filterstore.KeyType](s))
}

func checkSupported(s format.Settings) error {
	switch {
	case s.Kind != build.Bloom.Name:
		return fmt.Errorf("%w: Redis holds only Bloom filters, and this one is %s", errors.ErrUnsupported, s.Kind)
	case s.TTL != 0:
		return fmt.Errorf("%w: keys in a Redis filter have no TTL; only the whole filter can expire", errors.ErrUnsupported)
	}
	return nil
}
