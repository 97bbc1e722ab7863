package redisfilter

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore/internal/codec/bloom"
)

// Has reports whether key may be in the filter, in one round trip. It finds
// every key whose add had returned nil, on any machine, when it was called.
func (f *Filter) Has(ctx context.Context, key []byte) (bool, error) {
	return only(f.HasBatch(ctx, nil, [][]byte{key}))
}

func only(answers []bool, err error) (bool, error) { return len(answers) == 1 && answers[0], err }

// HasBatch appends to dst[:0] the result of [Filter.Has] for each key. It takes
// one round trip to each node for every 16,384 keys. With an error it gives no results.
func (f *Filter) HasBatch(ctx context.Context, dst []bool, keys [][]byte) ([]bool, error) {
	dst = slices.Grow(dst[:0], len(keys))[:len(keys)]
	err := f.eachLot(ctx, keys, func(v *view, at int, values []uint64) error {
		return v.lookUp(ctx, values, dst[at:at+len(values)])
	})
	if err != nil {
		return dst[:0], err
	}
	return dst, nil
}

// lookUp sets found[i] to whether the filter has values[i], in one round trip.
func (v *view) lookUp(ctx context.Context, values []uint64, found []bool) error {
	pipe := v.client.Pipeline()
	answer := v.ask(ctx, pipe, v.layers, values)
	if err := v.exec(ctx, pipe); err != nil {
		return err
	}
	return answer(found)
}

// ask queues reads of the layers. Once they have run, answer sets found[i] to
// whether any has values[i]. A read that failed counts there as a lost shard.
func (v *view) ask(ctx context.Context, pipe redis.Pipeliner, layers []layer, values []uint64) (answer func(found []bool) error) {
	replies := make([][]*redis.StringCmd, len(layers))
	var trailers []trailerRead
	for i := range layers {
		replies[i] = layers[i].ask(ctx, pipe, values)
		for _, s := range layers[i].shardsWith(values) {
			trailers = append(trailers, s.readTrailer(ctx, pipe))
		}
	}
	return func(found []bool) error {
		clear(found)
		for i := range layers {
			if err := layers[i].answer(replies[i], values, found); err != nil {
				return err
			}
		}
		_, err := v.checkTrailers(ctx, trailers)
		return err
	}
}

// shardsWith returns the shards that the values fall in, each once.
func (l *layer) shardsWith(values []uint64) (shards []*shard) {
	taken := make([]bool, len(l.shards))
	for _, value := range values {
		if n, _ := l.locate(value); !taken[n] {
			taken[n] = true
			shards = append(shards, &l.shards[n])
		}
		if len(shards) == len(l.shards) {
			break
		}
	}
	return shards
}

// commandCost is about how many bytes Redis sends in the time that one command takes.
const commandCost = 512

// readsWhole reports whether so many values are answered sooner from whole shards than from their lines.
func (l *layer) readsWhole(values int) bool {
	return int64(values*l.Lines)*commandCost > l.Bytes()
}

// ask queues a read of each line of each value, or else of each shard.
func (l *layer) ask(ctx context.Context, pipe redis.Pipeliner, values []uint64) []*redis.StringCmd {
	replies := make([]*redis.StringCmd, 0, len(values)*l.Lines)
	read := func(s *shard, offset, size int) {
		cmd := redis.NewStringCmd(ctx, "getrange", s.arg, offset, offset+size-1)
		_ = pipe.Process(ctx, cmd) // it only queues
		replies = append(replies, cmd)
	}
	if l.readsWhole(len(values)) {
		for s := range shardsOf(*l) {
			read(s, 0, s.size)
		}
		return replies
	}
	for _, value := range values {
		shard, page := l.locate(value)
		for n := range l.Lines {
			offset, _ := l.Line(value, n)
			read(&l.shards[shard], page+offset, bloom.LineSize)
		}
	}
	return replies
}

// answer marks the values that the replies to ask have.
func (l *layer) answer(replies []*redis.StringCmd, values []uint64, found []bool) error {
	whole := l.readsWhole(len(values))
	for i, value := range values {
		shard, page := l.locate(value)
		all := byte(1)
		for n := range l.Lines {
			offset, pattern := l.Line(value, n)
			var line string
			if !whole {
				line = replies[i*l.Lines+n].Val()
			} else if pages := replies[shard].Val(); len(pages) == l.shards[shard].size {
				line = pages[page+offset:][:bloom.LineSize]
			}
			if len(line) != bloom.LineSize {
				return errLost(l.shards[shard].key)
			}
			for word := range len(bloom.Line{}) {
				bit := pattern.Bit(word)
				all &= line[8*word+int(bit/8)] >> (bit % 8)
			}
		}
		found[i] = found[i] || all == 1
	}
	return nil
}
