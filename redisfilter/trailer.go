package redisfilter

import (
	"context"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// A shard ends in a trailer: the room used and the fence, as little-endian
// uint32s, and a byte for the run in which it was last added to.
//
// A run is the time for which a server has been the primary without a break.
// add.lua numbers runs from 1 to 255, by the server's replication ID. 0 is unknown.
const trailerSize = 9

// unfinished is the fence of a shard that has not been uploaded in full.
const unfinished = math.MaxUint32

// appendTrailer ends a shard. Room is counted in set bits, which repeats cannot
// falsify, or in a fixed filter in accepted keys.
func appendTrailer(pages []byte, used uint64, fence uint32) []byte {
	pages = binary.LittleEndian.AppendUint32(pages, uint32(used))
	return append(binary.LittleEndian.AppendUint32(pages, fence), 0)
}

// shardState is the room used and the run of a shard. Each add that changes the
// shard makes it greater.
type shardState uint64

func (s shardState) used() uint64 { return uint64(s) >> 8 }

func (s shardState) run() byte { return byte(s) }

// stateIn reads a trailer, and gives ErrDataLost if it is not that of a whole shard.
func (s *shard) stateIn(trailer string) (shardState, error) {
	if len(trailer) != trailerSize || binary.LittleEndian.Uint32([]byte(trailer[4:])) == unfinished {
		return 0, errLost(s.key)
	}
	return shardState(binary.LittleEndian.Uint32([]byte(trailer)))<<8 | shardState(trailer[8]), nil
}

// A sighting is a shard's state in a reply, beside what the handle knew when it sent the command.
type sighting struct {
	shard        *shard
	known, found shardState
	left         shardState // after the command
}

// trailerRead is a read of a trailer that has been queued in a pipeline.
type trailerRead struct {
	shard *shard
	known shardState
	reply *redis.StringCmd
}

func (s *shard) readTrailer(ctx context.Context, pipe redis.Pipeliner) trailerRead {
	reply := redis.NewStringCmd(ctx, "getrange", s.arg, s.size, s.size+trailerSize)
	_ = pipe.Process(ctx, reply) // it only queues
	return trailerRead{s, s.seen.load(), reply}
}

// checkShards reads and checks the trailers of shards, in a round trip of its own.
func (p *place) checkShards(ctx context.Context, shards []shard) ([]sighting, error) {
	pipe := p.client.Pipeline()
	reads := make([]trailerRead, len(shards))
	for i := range shards {
		reads[i] = shards[i].readTrailer(ctx, pipe)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	return p.checkTrailers(ctx, reads)
}

// checkTrailers passes the replies to checkSightings, and returns them.
func (p *place) checkTrailers(ctx context.Context, reads []trailerRead) ([]sighting, error) {
	sightings := make([]sighting, len(reads))
	for i, read := range reads {
		state, err := read.shard.stateIn(read.reply.Val())
		if err != nil {
			return nil, err
		}
		sightings[i] = sighting{shard: read.shard, known: read.known, found: state, left: state}
	}
	return sightings, p.checkSightings(ctx, sightings)
}

// checkSightings gives errWentBack if a shard lacks adds that the handle has
// seen. Otherwise it remembers the new states.
//
// Within a run, the room used tells. After a restart other clients may have
// used as much room again, so what counts is where the earlier run ended.
func (p *place) checkSightings(ctx context.Context, sightings []sighting) error {
	var (
		fields []string
		known  []shardState
	)
	for _, s := range sightings {
		switch {
		case s.found.used() < s.known.used():
			return errWentBack
		case s.found.run() != s.known.run() && s.found.run() != 0 && s.known.run() != 0:
			fields, known = append(fields, endField(s.shard.name, s.known.run())), append(known, s.known)
		}
	}
	if len(fields) > 0 {
		pipe := p.client.Pipeline() // which a client-side cache never answers
		ends := pipe.HMGet(ctx, p.settings, fields...)
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		for i, end := range ends.Val() {
			text, _ := end.(string)
			if used, _ := strconv.ParseUint(text, 10, 32); used < known[i].used() {
				return errWentBack
			}
		}
	}
	for _, s := range sightings {
		s.shard.seen.raise(s.left)
	}
	return nil
}
