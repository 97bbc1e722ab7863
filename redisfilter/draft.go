package redisfilter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/codec"
	"github.com/filterstore/filterstore/internal/codec/bloom"
	"github.com/filterstore/filterstore/internal/format"
)

// This file is what a change does to its draft.

// startOver gives the draft new contents, without layers. The filter keeps its ID, and so its handles.
func (c *change) startOver(ctx context.Context, settings format.Settings) error {
	id, err := c.client.HGet(ctx, c.inventory, liveField).Uint64()
	switch {
	case c.old != nil:
		id = c.old.record.ID
	case errors.Is(err, redis.Nil):
		id = format.NewID()
	case err != nil:
		return err
	}
	c.draft = &view{
		place: c.place, contents: c.token,
		record: build.NewRecord(c.name, settings),
	}
	c.draft.record.ID = id
	if c.old != nil { // If this client dies, its shards must not outlive the inventory that lists them.
		c.draft.expires = c.old.expires
	}
	return c.draft.restoreKeyType()
}

// addLayer puts a layer in the draft and in the inventory. Its shards are still to be made.
func (c *change) addLayer(ctx context.Context, plan bloom.Layer) (*layer, error) {
	r := format.Layer{Bloom: plan}
	ids := make([]uint64, plan.Segments)
	for i := range ids {
		ids[i] = format.NewID()
		r.Segments = append(r.Segments, format.Segment{File: ids[i], Pages: plan.Pages})
	}
	v := c.draft
	v.record.Layers, v.layers = append(v.record.Layers, r), append(v.layers, c.newLayer(&v.record.Settings, r))
	return v.newest(), c.list(ctx, ids, plan.Pages)
}

// list puts new segments in the inventory, so that their shards are swept away unless they are published.
func (c *change) list(ctx context.Context, ids []uint64, pages int) error {
	var fields []any
	for _, id := range ids {
		c.segments[idText(id)], fields = pages, append(fields, idText(id), pages)
	}
	return c.client.HSet(ctx, c.inventory, fields...).Err()
}

// allocate makes empty shards. It writes only their last byte, so a command that arrives late does no harm.
func (c *change) allocate(ctx context.Context, shards []shard) error {
	const atOnce = 16 // Redis clears each while other clients wait
	for some := range slices.Chunk(shards, atOnce) {
		pipe := c.client.Pipeline()
		for _, s := range some {
			pipe.SetRange(ctx, s.key, int64(s.size+trailerSize-1), "\x00")
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
	}
	return nil
}

// grow adds an empty layer to the draft, for incoming keys and more.
func (c *change) grow(ctx context.Context, incoming int) error {
	v := c.draft
	if v.record.Fixed && len(v.layers) > 0 {
		return v.errFixed()
	}
	goal := v.record.Goal()
	room := goal.MaxKeys()
	var plans []bloom.Layer
	for _, l := range v.layers {
		plans, room = append(plans, l.Layer), room-min(room, l.Capacity())
	}
	plan := bloom.Next(goal, plans, codec.Growth{Incoming: uint64(incoming)}, format.MaxPages)
	if plan.Limit = min(plan.Limit, room/uint64(plan.Segments)); plan.Limit == 0 {
		return fmt.Errorf("%w: with more keys, equal hashes alone would pass its false-positive rate", filterstore.ErrFull)
	}
	l, err := c.addLayer(ctx, plan)
	if err == nil {
		err = c.allocate(ctx, l.shards)
	}
	if err == nil && v.expires != 0 {
		err = v.expire(ctx, *l)
	}
	if err == nil && len(plans) > 0 {
		err = v.fence(ctx, v.layers[len(plans)-1])
	}
	return err
}

// fenceScript only ever raises a fence, so a call that arrives late does no harm.
const fenceScript = `
local trailer = redis.call('getrange', KEYS[1], ARGV[1], '-1')
if #trailer == 9 and struct.unpack('<I4', trailer, 5) < tonumber(ARGV[2]) then
  redis.call('setrange', KEYS[1], ARGV[1] + 4, struct.pack('<I4', ARGV[2]))
end
return 0`

// fence stops adds to a layer by all clients, until a later version than v's is published.
func (v *view) fence(ctx context.Context, l layer) error {
	pipe := v.client.Pipeline()
	for s := range shardsOf(l) {
		pipe.Eval(ctx, fenceScript, []string{s.key}, s.size, v.version+1)
	}
	_, err := pipe.Exec(ctx)
	return err
}
