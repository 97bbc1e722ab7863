package redisfilter

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore/internal/format"
)

// This file has the two ways in which a Loader adds its values in one step.

// mostLinesAtOnce limits the script that adds a whole load, during which Redis
// serves nobody else. It is no more than a lot.
const mostLinesAtOnce = 8 << 10

//go:embed atonce.lua
var atOnceSource string

var atOnceScript = "local function add(KEYS, ARGV, redis)\n" + addSource + "end\n" + atOnceSource

var errNotAtOnce = errors.New("one script cannot add these values")

// addAtOnce adds the values in one script, or adds none and gives errNotAtOnce.
func (v *view) addAtOnce(ctx context.Context, values []uint64) error {
	confirm, err := v.replicasOf(ctx, v.keysOf(values))
	if err != nil {
		return err
	}
	found := make([]bool, len(values))
	if err := v.lookUp(ctx, values, found); err != nil {
		return err
	}
	outcomes := make([]byte, len(values))
	for i := range found {
		if found[i] {
			outcomes[i] = present
		}
	}
	calls := v.scriptCalls(values, outcomes, nil)
	if len(calls) == 0 {
		return confirm()
	}
	var (
		keys []string
		args []any
	)
	for _, c := range calls {
		if v.inCluster() && c.shard != calls[0].shard {
			return errNotAtOnce
		}
		c.known = c.shard.seen.load()
		keys, args = append(keys, c.shard.key), append(append(args, len(c.args)), c.args...)
	}
	// The stamp is not read again: whoever changes the layers fences them first,
	// and what is added before a replacement goes with the old contents.
	replies, err := v.client.Eval(ctx, atOnceScript, keys, args...).StringSlice()
	if err != nil {
		return inDoubt(err)
	}
	if len(replies) != len(calls) {
		return errNotAtOnce
	}
	sightings := make([]sighting, len(calls))
	for i, c := range calls {
		if _, sightings[i], err = c.parse(replies[i]); err != nil {
			return err
		}
	}
	return cmp.Or(v.checkSightings(ctx, sightings), confirm())
}

// addToCopy gives the draft its own copy of each segment that a loader's values
// fall in, and adds them there, where no client sees them yet.
func (c *change) addToCopy(ctx context.Context, from *Loader) error {
	if _, err := c.old.used(ctx); err != nil { // which finds any loss
		return err
	}
	live := c.old.newest()
	touched := make([]bool, live.Segments)
	err := from.eachLot(func(values []uint64) error {
		for _, value := range values {
			segment, _ := live.Locate(value)
			touched[segment] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := c.old.fence(ctx, *live); err != nil {
		return err
	}
	if err := c.copySegments(ctx, touched); err != nil {
		return err
	}
	return from.eachLot(func(values []uint64) error { return c.addValues(ctx, values) })
}

// copyScript copies a shard, and clears the fence and the run of the copy.
var copyScript = redis.NewScript(`
if redis.call('copy', KEYS[1], KEYS[2]) == 1 then redis.call('setrange', KEYS[2], ARGV[1] + 4, '\0\0\0\0\0') end
return 0`)

// copySegments replaces the chosen segments of the draft's newest layer by copies, which Redis makes itself.
func (c *change) copySegments(ctx context.Context, chosen []bool) error {
	r := &c.draft.record.Layers[len(c.draft.layers)-1]
	r.Segments = slices.Clone(r.Segments)
	var ids []uint64
	for i := range r.Segments {
		if chosen[i] {
			r.Segments[i].File = c.idBeside(r.Segments[i].File)
			ids = append(ids, r.Segments[i].File)
		}
	}
	if err := c.list(ctx, ids, r.Bloom.Pages); err != nil {
		return err
	}
	*c.draft.newest() = c.newLayer(&c.draft.record.Settings, *r)
	for n, to := range c.draft.newest().shards {
		if from := c.old.newest().shards[n]; from.key != to.key {
			if err := copyScript.Run(ctx, c.client, []string{from.key, to.key}, to.size).Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

// idBeside returns a new ID for a segment whose shards have the same cluster
// slots as those of another, since Redis copies only within a slot. A slot is
// the CRC of a hash tag, so it is enough that the CRCs agree up to the ID's end.
func (p *place) idBeside(other uint64) uint64 {
	if !p.inCluster() {
		return format.NewID()
	}
	start := crc16(0, []byte(p.prefix[len(keyPrefix):]+":"))
	wanted := crc16(start, []byte(idText(other)))
	for text := []byte(nil); ; {
		id := format.NewID()
		text = strconv.AppendUint(text[:0], id, idBase)
		if crc16(start, text) == wanted {
			return id
		}
	}
}

// crc16 continues Redis Cluster's checksum, CRC-16/XMODEM.
func crc16(crc uint16, text []byte) uint16 {
	for _, b := range text {
		x := crc>>8 ^ uint16(b)
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc
}
