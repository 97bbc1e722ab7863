package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

const rateHelp = "the highest false-positive rate (default 1e-9, or the lowest that the size allows); " +
	"--fp-rate 0.01 makes the filter a quarter of the size"

// configFlags are the settings of a new filter, as create and dedup take them.
type configFlags struct {
	cmd        *cobra.Command
	capacity   units.Count
	rate       units.Rate
	kind, keys string
	fixed      bool
	ttl        units.Duration
}

func (c *configFlags) register(cmd *cobra.Command, defaultKeys string) {
	c.cmd = cmd
	flags := cmd.Flags()
	flags.Var(&c.capacity, "capacity", "how many keys to plan for, such as 5G; the filter grows past it")
	flags.Var(&c.rate, "fp-rate", rateHelp)
	flags.StringVar(&c.kind, "kind", "", "the `KIND`: bloom, counting, exact or static (default: exact for int, phone and ipv4 keys without --fp-rate, else bloom)")
	flags.StringVar(&c.keys, "keys", "", "the key `TYPE`: bytes, caseless, hex:N, uuid, domain, ip, ipv4, int, phone:REGION, "+
		"email:md5, email:sha1 or email:sha256 (default: "+defaultKeys+")")
	flags.BoolVar(&c.fixed, "fixed", false, "refuse keys past the capacity instead of growing")
	flags.Var(&c.ttl, "ttl", "forget a key this long after its last add, such as 7d")
	completeFlag(cmd, "kind", "bloom", "counting", "exact", "static")
	completeFlag(cmd, "keys", "bytes", "caseless", "hex:", "uuid", "domain", "ip", "ipv4", "int", "phone:",
		"email:md5", "email:sha1", "email:sha256")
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

// forNewFilter returns the settings that were given, with the command's default rate.
func (c *configFlags) forNewFilter() filterstore.Config {
	return c.over(filterstore.Config{FPRate: filterstore.LowRate})
}

// check finds a bad setting before any store is created for it.
func (c *configFlags) check(sizedFromInput bool) error {
	cfg := c.forNewFilter()
	if sizedFromInput && cfg.Fixed {
		cfg.Capacity = cmp.Or(cfg.Capacity, 1)
	}
	_, err := cfg.Resolve()
	return err
}
