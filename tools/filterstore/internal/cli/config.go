package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

// configFlags are the settings of a new filter, as create and dedup take them.
type configFlags struct {
	cmd        *cobra.Command
	capacity   units.Count
	rate       units.Rate
	kind, keys string
	fixed      bool
	ttl        units.Duration
}

func (c *configFlags) register(cmd *cobra.Command, defaultRate string) {
	c.cmd = cmd
	flags := cmd.Flags()
	flags.Var(&c.capacity, "capacity", "how many keys to plan for, such as 5G; the filter grows past it")
	flags.Var(&c.rate, "fp-rate", "the highest false-positive rate (default "+defaultRate+")")
	flags.StringVar(&c.kind, "kind", "", "the `KIND`: bloom, counting or exact (default: exact for int and phone keys without --fp-rate, else bloom)")
	flags.StringVar(&c.keys, "keys", "", "the key `TYPE`: bytes (the default), caseless, hex:N, int or phone:REGION")
	flags.BoolVar(&c.fixed, "fixed", false, "refuse keys past the capacity instead of growing")
	flags.Var(&c.ttl, "ttl", "forget a key this long after its last add, such as 7d")
	completeFlag(cmd, "kind", "bloom", "counting", "exact")
	completeFlag(cmd, "keys", "bytes", "caseless", "hex:", "int", "phone:")
}

// over returns base with the settings that were given put in.
func (c *configFlags) over(base filterstore.Config) filterstore.Config {
	base.Capacity = cmp.Or(uint64(c.capacity), base.Capacity)
	base.FPRate = cmp.Or(float64(c.rate), base.FPRate)
	base.Kind = cmp.Or(filterstore.Kind(c.kind), base.Kind)
	base.Keys = cmp.Or(filterstore.KeyType(strings.ToLower(c.keys)), base.Keys)
	base.TTL = cmp.Or(time.Duration(c.ttl), base.TTL)
	if c.cmd.Flags().Changed("fixed") {
		base.Fixed = c.fixed
	}
	return base
}

// check finds a bad setting before any store is created for it.
func (c *configFlags) check(sizedFromInput bool) error {
	cfg := c.over(filterstore.Config{})
	if sizedFromInput && cfg.Fixed {
		cfg.Capacity = cmp.Or(cfg.Capacity, 1)
	}
	_, err := cfg.Resolve()
	return err
}
