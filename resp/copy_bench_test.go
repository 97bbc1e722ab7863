package resp

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/foreign"
	"github.com/filterstore/filterstore/internal/adoption"
)

// BenchmarkCopy moves a filter of 192 MiB into a store in each of the three ways, until
// it is durable. The client is go-redis, which sends one command at a time.
func BenchmarkCopy(b *testing.B) {
	const chunkSize, chunks = 16 << 20, 12 // RedisBloom's chunks have this size
	const size, probes = chunks * chunkSize, 7
	ctx, bits := b.Context(), make([]byte, chunkSize)
	_, err := rand.NewChaCha8([32]byte{}).Read(bits)
	ok(b, err)

	path := filepath.Join(b.TempDir(), "guava")
	guavaHeader := binary.BigEndian.AppendUint32([]byte{1, probes}, size/8)
	ok(b, os.WriteFile(path, slices.Concat(append([][]byte{guavaHeader}, slices.Repeat([][]byte{bits}, chunks)...)...), 0o600))
	file, err := foreign.Open(path, &foreign.Options{Funnel: foreign.FunnelBytes})
	ok(b, err)
	defer file.Close()
	adoptFile := func(b *testing.B, into *fixture) {
		_, err := file.Adopt(ctx, into.store, "f", filterstore.Config{})
		ok(b, err)
	}
	dumpHeader, err := binary.Append(nil, binary.LittleEndian, struct {
		Items                      uint64
		Layers, Options, Expansion uint32
		Bytes, Bits                uint64
		_                          [24]byte
		Probes                     uint32
		_                          [9]byte
	}{Layers: 1, Options: 5, Bytes: size, Bits: 8 * size, Probes: probes})
	ok(b, err)

	from, to := start(b, Options{}), start(b, Options{})
	adoptFile(b, from)
	source, target := redis.NewClient(&redis.Options{Addr: from.Addr().String()}), redis.NewClient(&redis.Options{Addr: to.Addr().String()})
	defer source.Close()
	defer target.Close()
	measure := func(name string, copyOnce func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(size)
			b.ReportAllocs()
			for b.Loop() {
				copyOnce(b)
				b.StopTimer()
				ok(b, target.BFCard(ctx, "f").Err()) // which fails unless the load is whole
				ok(b, to.store.DeleteFilter("f"))
				b.StartTimer()
			}
		})
	}
	measure("file", func(b *testing.B) { adoptFile(b, to) })
	measure("RedisBloom-dump", func(b *testing.B) {
		ok(b, target.BFLoadChunk(ctx, "f", adoption.HeaderCursor, dumpHeader).Err())
		for end := int64(chunkSize); end <= size; end += chunkSize {
			ok(b, target.BFLoadChunk(ctx, "f", adoption.HeaderCursor+end, bits).Err())
		}
	})
	measure("server-to-server", func(b *testing.B) { copyKey(b, source, "f", target, "f") })
}
