package resp

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/redistest"
)

const (
	benchKeys  = 200_000_000
	benchAdds  = 30_000_000 // enough to pay for merges; they fill the filter
	benchBatch = 200
	// redis-benchmark puts twelve digits in place of __rand_int__, so an item is
	// a number from firstItem on. The filter starts with one in ten of them.
	randomItem = "1__rand_int__"
	firstItem  = 1_000_000_000_000
	itemValues = 10 * benchKeys
)

// BenchmarkServer has redis-benchmark send 200 items a round trip from each of
// its 50 connections, to a filter of 200 million keys and to redis-server.
func BenchmarkServer(b *testing.B) {
	redis := redistest.Start(b)
	tool(b, "redis-benchmark", redis.Addr) // skips before the load if it is missing
	f := start(b, Options{})
	fill(b, f.create("f", filterstore.Config{Capacity: benchKeys}))
	ok(b, redis.Admin.SetBit(b.Context(), "bits", itemValues, 1).Err())

	ours, batch := f.Addr().String(), slices.Repeat([]string{randomItem}, benchBatch)
	var getbit float64
	for _, c := range []struct {
		name, addr      string
		items, pipeline int
		command         []string
	}{
		// Redis refuses an offset with leading zeros, so this reads one cached bit: GETBIT at its fastest.
		{"GETBIT-pipelined", redis.Addr, 4e6, benchBatch, []string{"GETBIT", "bits", "1000000000"}},
		{"BF.EXISTS-pipelined", ours, 4e6, benchBatch, []string{"BF.EXISTS", "f", randomItem}},
		{"BF.MEXISTS", ours, 20e6, 1, append([]string{"BF.MEXISTS", "f"}, batch...)},
		{"BF.MADD", ours, benchAdds, 1, append([]string{"BF.MADD", "f"}, batch...)},
	} {
		b.Run(c.name, func(b *testing.B) {
			args := append([]string{
				"-q", "-r", strconv.Itoa(itemValues), "-P", strconv.Itoa(c.pipeline),
				"-n", strconv.Itoa(c.items / benchBatch * c.pipeline),
			}, c.command...)
			var client time.Duration
			for b.Loop() {
				// An error reply ends it with a failure.
				cmd := tool(b, "redis-benchmark", c.addr, args...)
				if out, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%v\n%s", err, out)
				}
				client += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			rate := float64(b.N) * float64(c.items) / b.Elapsed().Seconds()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(rate/1e6, "Mitems/s")
			// Near 100, the rate is the limit of redis-benchmark's one thread.
			b.ReportMetric(100*client.Seconds()/b.Elapsed().Seconds(), "%client-busy")
			if c.addr != ours {
				getbit = rate
			} else if getbit > 0 {
				b.ReportMetric(rate/getbit, "x-GETBIT")
			}
		})
	}
}

// BenchmarkRoundTrips has 50 connections send one lookup at a time, to a filter and
// to redis-server in turns. It reports the medians of the turns.
func BenchmarkRoundTrips(b *testing.B) {
	redis := redistest.Start(b)
	f := start(b, Options{})
	filter := f.create("f", filterstore.Config{Capacity: 1_000_000})
	ok(b, filter.AddString("a"))
	ok(b, filter.Merge(b.Context()))
	ok(b, redis.Admin.SetBit(b.Context(), "bits", 1000, 1).Err())
	measure := func(addr string, command ...string) (rate, p99 float64) {
		out, err := tool(b, "redis-benchmark", addr, append([]string{"--csv", "-n", "50000", "-r", "1000000"}, command...)...).Output()
		ok(b, err)
		// The last line ends with the rate, and the mean, least, p50, p95, p99 and most latency.
		fields := strings.Split(strings.Trim(string(out), "\"\n"), `","`)
		rate, err = strconv.ParseFloat(fields[len(fields)-7], 64)
		ok(b, err)
		p99, err = strconv.ParseFloat(fields[len(fields)-2], 64)
		ok(b, err)
		return rate, p99
	}
	turns := map[string][]float64{}
	for b.Loop() {
		theirRate, theirP99 := measure(redis.Addr, "GETBIT", "bits", "1000")
		rate, p99 := measure(f.Addr().String(), "BF.EXISTS", "f", randomItem)
		for unit, value := range map[string]float64{"lookups/s": rate, "x-GETBIT": rate / theirRate, "p99-ms": p99, "GETBIT-p99-ms": theirP99} {
			turns[unit] = append(turns[unit], value)
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range turns {
		slices.Sort(values)
		b.ReportMetric(values[len(values)/2], unit)
	}
}

func fill(b *testing.B, f *filterstore.Filter) {
	loader, err := f.NewLoader()
	ok(b, err)
	defer loader.Close()
	numbers := make([]uint64, 100_000)
	for at := 0; at < benchKeys-benchAdds; at += len(numbers) {
		for i := range numbers {
			numbers[i] = firstItem + uint64(at+i)*(itemValues/benchKeys)
		}
		ok(b, loader.AddUint64Batch(numbers))
	}
	ok(b, loader.Commit())
}
