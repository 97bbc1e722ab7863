package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/filterstore/filterstore/examples/phones/mobile"
	"github.com/filterstore/filterstore/resp"
)

// This file measures what changes cost when they come through the command or the server.

// commandAddRows measures "filterstore add" of a list that is small against its filter.
func (b *bench) commandAddRows(n count) {
	x, added := b.nearlyEmpty("add/"+n.String(), n), min(n/10, 5e6)
	defer x.close()
	target := func(limit float64) float64 { return map[count]float64{5e9: limit}[n] }
	add := sync.OnceValue(func() usage {
		s, keys := x.built(), x.unheld(added)
		check(s.store.Close())
		file := b.writeLines("added.txt", "", slices.Chunk(keys.bytes, keys.width))
		defer os.Remove(file)
		u := execute(b.command("add", s.dir, filterName, file))
		requireFound(b.command("check", s.dir, filterName, file, "--count"), added)
		return u
	})
	note := fmt.Sprintf("in all, for %v keys", added)
	x.row("time", func() result { return result{value: add().wall.Seconds(), unit: "s", limit: target(1), note: note} })
	x.row("written", func() result {
		return reported(add().written, result{value: float64(add().written) / 1e6, unit: "MB", limit: target(100), note: note})
	})
}

// guestRows measures "filterstore add" while this process is the store's writer.
func (b *bench) guestRows(n count) {
	x := b.nearlyEmpty("guest/"+n.String(), n)
	defer x.close()
	x.row("add-one", func() result {
		s := x.built()
		ns := median(1, func() time.Duration {
			cmd := b.command("add", s.dir, filterName, "-")
			cmd.Stdin = strings.NewReader("13000000000\n")
			return execute(cmd).wall
		})
		return result{value: ns / 1e6, unit: "ms", limit: 100}
	})
	x.row("load-longest-add", func() result {
		const perPause = 100
		s, own := x.built(), x.firstKeys(perPause)
		cmd, lines := b.command("add", s.dir, filterName, "-"), newWorkload(n*9/10, mobile.Span, digits)
		pipe := must(cmd.StdinPipe())
		defer inBackground(func(context.Context) {
			putLines(pipe, "", lines.spelled(digits))
			check(pipe.Close())
		})()
		var (
			longest    time.Duration
			adds, peak int64
		)
		before := ownHoldings().Anonymous
		stop := inBackground(func(ctx context.Context) {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				for i := range perPause {
					longest = max(longest, timed(func() { check(s.Add(own.at(i))) }))
				}
				adds += perPause
				if adds%(50*perPause) == 0 {
					peak = max(peak, ownHoldings().Anonymous)
				}
			}
		})
		u := execute(cmd)
		stop()
		if held := must(s.Stats()).Count; held < uint64(lines.n)*9/10 { // it is an estimate
			check(fmt.Errorf("the filter has %d of %v keys", held, lines.n))
		}
		return result{value: 1e3 * longest.Seconds(), unit: "ms", note: fmt.Sprintf("of %v adds by the writer in the %.1f s of loading %v keys; its memory grew by %.0f MiB",
			count(adds), u.wall.Seconds(), lines.n, mebibytes(max(peak-before, 0)))}
	})
}

// dedupRow compares the bytes that dedup writes for n lines with those for a tenth of them.
func (b *bench) dedupRow(n count) {
	dedup := func(lines count) usage {
		c := &commands{bench: b, workload: newWorkload(lines, mobile.Span, digits)}
		file := b.writeLines("dedup.txt", "", c.spelled(digits))
		defer os.Remove(file)
		defer c.vacant("dedup")
		u := execute(c.command("dedup", c.vacant("dedup"), filterName, file, "--capacity", fmt.Sprint(uint64(lines))))
		c.requireAll("dedup", file)
		return u
	}
	b.row(fmt.Sprintf("dedup/%v/written-growth", n), func() result {
		tenth, all := dedup(n/10), dedup(n)
		return reported(tenth.written, result{
			value: float64(all.written) / float64(tenth.written), unit: "x", limit: map[count]float64{300e6: 13}[n],
			note: fmt.Sprintf("%.0f MiB in %.1f s, against %.0f MiB in %.1f s for %v lines",
				mebibytes(all.written), all.wall.Seconds(), mebibytes(tenth.written), tenth.wall.Seconds(), n/10),
		})
	})
}

// maddRow has redis-benchmark add 15% of a filter's capacity, 200 keys a
// command from each of 50 connections, and reports the slowest reply.
func (b *bench) maddRow(n count) {
	const batch = 200
	x := b.nearlyEmpty("serve/"+n.String(), n)
	defer x.close()
	x.row("madd-longest", func() result {
		program, s := installed("redis-benchmark"), x.built()
		server := must(resp.Listen("127.0.0.1:0", nil))
		defer server.Close()
		stop := inBackground(func(ctx context.Context) { check(server.Serve(ctx, s.store)) })
		defer stop()
		host, port, err := net.SplitHostPort(server.Addr().String())
		check(err)

		before, requests := must(s.Stats()), max(uint64(n)*15/100/batch, 100)
		args := []string{"-h", host, "-p", port, "--csv", "-r", "2000000000", "-n", fmt.Sprint(requests), "BF.MADD", filterName}
		printed, _ := output(exec.Command(program, append(args, slices.Repeat([]string{"1__rand_int__"}, batch)...)...))
		records := must(csv.NewReader(strings.NewReader(printed)).ReadAll())
		column := func(name string) float64 {
			if len(records) != 2 || !slices.Contains(records[0], name) {
				skip("this redis-benchmark does not report " + name)
			}
			return must(strconv.ParseFloat(records[1][slices.Index(records[0], name)], 64))
		}
		after := must(s.Stats())
		return result{
			value: column("max_latency_ms"), unit: "ms", limit: map[count]float64{200e6: 25}[n],
			note: fmt.Sprintf("p99 %s; %sM keys a second; %d merges, %d stalls", figure(column("p99_latency_ms")),
				figure(column("rps")*batch/1e6), after.Merges-before.Merges, after.Stalls-before.Stalls),
		}
	})
}
