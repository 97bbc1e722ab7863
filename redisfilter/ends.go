package redisfilter

import (
	"context"
	"strconv"
	"strings"
)

// An end is the room that a shard had used when a run ended, or when a merge
// replaced the shard. A handle that has seen more knows that adds were lost,
// however many keys have come since. Each end is a field of the settings.

const endPrefix = "end:"

func endField(shardName string, run byte) string {
	return endPrefix + shardName + ":" + strconv.Itoa(int(run))
}

// ends holds them by the shard's name and then by the run.
type ends map[string]map[byte]uint64

func parseEnds(settings map[string]string) ends {
	all := ends{}
	for field, value := range settings {
		rest, isEnd := strings.CutPrefix(field, endPrefix)
		colon := strings.LastIndexByte(rest, ':')
		if !isEnd || colon < 0 {
			continue
		}
		// An end that cannot be read counts as 0, which errs towards reporting a loss.
		name := rest[:colon]
		run, _ := strconv.ParseUint(rest[colon+1:], 10, 8)
		used, _ := strconv.ParseUint(value, 10, 32)
		if all[name] == nil {
			all[name] = map[byte]uint64{}
		}
		all[name][byte(run)] = used
	}
	return all
}

// fellShortOf reports whether a shard is known to have been replaced without the adds of a state.
func (e ends) fellShortOf(shardName string, seen shardState) bool {
	runs := e[shardName]
	if seen.run() != 0 {
		return len(runs) > 0 && runs[seen.run()] < seen.used()
	}
	for _, used := range runs {
		if used >= seen.used() {
			return false
		}
	}
	return len(runs) > 0
}

// endChanges returns the fields that publishing the draft sets, each followed by
// its value. These are the ends of the shards that it replaces. An empty value
// deletes a field that is no longer needed.
func (c *change) endChanges(ctx context.Context) ([]any, error) {
	if c.old == nil {
		return nil, nil
	}
	var changes []any
	before, after := shardNames(c.old), shardNames(c.draft)
	for name, runs := range c.old.ends {
		if c.forgetsLoss || !before[name] {
			for run := range runs {
				changes = append(changes, endField(name, run), "")
			}
		}
	}
	if c.forgetsLoss {
		return changes, nil
	}
	var replaced []shard
	for s := range shardsOf(c.old.layers...) {
		if !after[s.name] {
			replaced = append(replaced, *s)
		}
	}
	sightings, err := c.checkShards(ctx, replaced)
	for _, s := range sightings {
		changes = append(changes, endField(s.shard.name, s.found.run()), s.found.used())
	}
	return changes, err
}

func shardNames(v *view) map[string]bool {
	names := map[string]bool{}
	for s := range shardsOf(v.layers...) {
		names[s.name] = true
	}
	return names
}

// noteEndScript only ever raises an end, so a call that arrives late does no harm.
const noteEndScript = `
if redis.call('exists', KEYS[1]) == 1 and tonumber(redis.call('hget', KEYS[1], ARGV[1]) or 0) < tonumber(ARGV[2]) then
  redis.call('hset', KEYS[1], ARGV[1], ARGV[2])
end
return 0`

const forgetRunScript = `
if redis.call('getrange', KEYS[1], '-1', '-1') == string.char(ARGV[2]) then redis.call('setrange', KEYS[1], ARGV[1], '\0') end
return 0`

// endRuns lets shards that were last added to in an earlier run take adds
// again. It first notes in the settings how far that run had come.
func (p *place) endRuns(ctx context.Context, sightings []sighting) error {
	notes, resets := p.client.Pipeline(), p.client.Pipeline()
	for _, s := range sightings {
		notes.Eval(ctx, noteEndScript, []string{p.settings}, endField(s.shard.name, s.found.run()), s.found.used())
		resets.Eval(ctx, forgetRunScript, []string{s.shard.key}, s.shard.size+trailerSize-1, s.found.run())
	}
	if _, err := notes.Exec(ctx); err != nil {
		return err
	}
	_, err := resets.Exec(ctx)
	return err
}
