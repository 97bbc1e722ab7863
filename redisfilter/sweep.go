package redisfilter

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
)

// This file deletes shards that no filter uses.

// segments gives the pages of each segment, by its name.
type segments map[string]int

func segmentsOf(v *view) segments {
	if v == nil {
		return segments{}
	}
	return segmentsIn(v.record.Layers...)
}

func segmentsIn(layers ...format.Layer) segments {
	all := segments{}
	for _, l := range layers {
		for _, s := range l.Segments {
			all[idText(s.File)] = s.Pages
		}
	}
	return all
}

// releaseScript lists the inventory only while nobody holds the lease: what is
// not in the record then can never be published.
var releaseScript = redis.NewScript(`
if redis.call('get', KEYS[3]) == ARGV[1] then redis.call('del', KEYS[3]) end
local reply = redis.call('exists', KEYS[3]) == 0 and redis.call('hgetall', KEYS[2]) or {}
for _, field in ipairs{'layout', 'record'} do table.insert(reply, redis.call('hget', KEYS[1], field) or '') end
return reply`)

// sweep gives up the lease of a token, and deletes the shards that the filter
// does not use: of the known segments, and of those in the inventory.
func (p *place) sweep(ctx context.Context, token string, known segments) error {
	reply, err := releaseScript.Run(ctx, p.client, p.headKeys(), token).StringSlice()
	if err != nil {
		return err
	}
	inventory, settings := reply[:len(reply)-2], reply[len(reply)-2:]
	garbage := segments{}
	for entry := range slices.Chunk(inventory, 2) {
		pages, _ := strconv.Atoi(entry[1])
		garbage[entry[0]] = min(pages, format.MaxPages)
	}
	_, live := garbage[liveField]
	delete(garbage, liveField)
	r, err := p.decode(settings[0], settings[1], live)
	if errors.Is(err, filterstore.ErrCorrupt) {
		clear(garbage) // the settings may yet be restored
	} else if errors.Is(err, filterstore.ErrVersion) {
		return err
	}
	if maps.Copy(garbage, known); r != nil {
		for name := range segmentsIn(r.Layers...) {
			delete(garbage, name)
		}
	}
	if len(garbage) == 0 {
		return nil
	}
	if err := p.unlink(ctx, garbage); err != nil {
		return err
	}
	return p.client.HDel(ctx, p.inventory, slices.Collect(maps.Keys(garbage))...).Err()
}

func (p *place) unlink(ctx context.Context, garbage segments) error {
	pipe := p.client.Pipeline()
	for name, pages := range garbage {
		for _, key := range p.shardKeys(name, pages) {
			pipe.Unlink(ctx, key)
		}
	}
	_, err := pipe.Exec(ctx)
	return err
}
