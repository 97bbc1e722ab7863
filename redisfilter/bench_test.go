package redisfilter

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/keys/keyhash"
)

// bitCommands is the usual Bloom filter on Redis at 1%: seven SETBIT or GETBIT commands a key.
type bitCommands struct {
	client redis.UniversalClient
	bits   uint64
}

func (c bitCommands) send(to redis.Cmdable, keys [][]byte, set bool) (err error) {
	for _, key := range keys {
		h := keyhash.Sum(key)
		for i := range uint64(7) {
			if offset := int64((h>>32 + i*(h&0xffffffff)) % c.bits); set {
				err = to.SetBit(ctx, "bits", offset, 1).Err()
			} else {
				err = to.GetBit(ctx, "bits", offset).Err()
			}
		}
	}
	return err
}

// call makes a round trip a bit for one key, and one pipeline for several.
func (c bitCommands) call(keys [][]byte, set bool) error {
	if len(keys) == 1 {
		return c.send(c.client, keys, set)
	}
	return errOf(c.client.Pipelined(ctx, func(pipe redis.Pipeliner) error { return c.send(pipe, keys, set) }))
}

// BenchmarkCalls sets a filter beside bit commands on the same server. Every key is new.
func BenchmarkCalls(b *testing.B) {
	for _, capacity := range []uint64{10e6, 400e6} {
		b.Run(fmt.Sprintf("capacity=%dM", capacity/1e6), func(b *testing.B) {
			s := single(b)
			f := s.create("f", filterstore.Config{Capacity: capacity})
			usual := bitCommands{s.client(), capacity * 96 / 10}
			// Writing every page first keeps the kernel's page faults out of the timings.
			zeros := string(make([]byte, shardPages*4096))
			for shard := range shardsOf(f.view.Load().layers...) {
				ok(b, usual.client.SetRange(ctx, shard.key, 0, zeros[:shard.size]).Err())
			}
			for at := int64(usual.bits / 8); at > 0; at -= int64(len(zeros)) {
				ok(b, usual.client.SetRange(ctx, "bits", max(at-int64(len(zeros)), 0), zeros).Err())
			}
			var next int64
			for _, size := range []int{1, 1000} {
				keys, answers := make([][]byte, size), make([]bool, size)
				for _, c := range []struct {
					name string
					set  bool
					call func() error
				}{
					{"Add", true, func() error { return f.AddBatch(ctx, keys) }},
					{"AddIfNew", true, func() error { return errOf(f.AddIfNewBatch(ctx, answers, keys)) }},
					{"Has", false, func() error { return errOf(f.HasBatch(ctx, answers, keys)) }},
				} {
					b.Run(fmt.Sprintf("batch=%d/%s", size, c.name), func(b *testing.B) {
						// A round trip's time can double from one second to the next, so the two sides take short turns.
						turn := max(100/size, 1)
						timed := func(call func() error) time.Duration {
							start := time.Now()
							for range turn {
								for i := range keys {
									keys[i], next = strconv.AppendInt(keys[i][:0], next, 10), next+1
								}
								ok(b, call())
							}
							return time.Since(start)
						}
						var ours, theirs time.Duration
						for b.Loop() {
							ours += timed(c.call)
							theirs += timed(func() error { return usual.call(keys, c.set) })
						}
						b.ReportMetric(0, "ns/op")
						b.ReportMetric(float64(ours)/float64(b.N*turn*size), "ns/key")
						b.ReportMetric(float64(theirs)/float64(b.N*turn*size), "bits-ns/key")
						b.ReportMetric(float64(theirs)/float64(ours), "x-bits")
					})
				}
			}
		})
	}
}

func BenchmarkCopy(b *testing.B) {
	store := single(b).store()
	local := localFilter(b, filterstore.Config{Capacity: 200e6}, numbered("k", 100_000), nil)
	f, to := must(store.Replace(ctx, "f", local)), localStore(b)
	for _, c := range []struct {
		name string
		call func() error
	}{
		{"Replace", func() error { return errOf(store.Replace(ctx, "f", local)) }},
		{"Union", func() error { return errOf(store.Union(ctx, "f", local)) }},
		{"Pull", func() error { return errOf(f.Pull(ctx, to, idText(format.NewID()))) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.SetBytes(must(f.Stats(ctx)).Bytes)
			for b.Loop() {
				ok(b, c.call())
			}
		})
	}
}
