package main

import (
	"fmt"
	"iter"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/filterstore/filterstore/examples/phones/mobile"
)

// duckRows times the command beside DuckDB, whole process, on jobs that both can do. At 50M lines they have the sizes of their targets.
func (b *bench) duckRows() {
	c := &commands{bench: b}
	row := func(n count, name string, measure func() result) {
		b.row(fmt.Sprintf("duckdb/%v/%s", n, name), measure)
	}
	target := func(ratio float64) float64 { return map[count]float64{50e6: ratio}[b.lines] }

	documents := b.lines * 2 / 5
	jsonFile := func() string {
		return b.writeLines("pages.jsonl", "", repeatedURLs(documents, func(dst []byte, id uint64, url []byte) []byte {
			dst = strconv.AppendUint(append(dst, `{"id":`...), id, 10)
			return append(append(append(dst, `,"url":"`...), url...), `","lang":"en"}`...)
		}))
	}
	row(documents, "dedup-json", func() result {
		file := jsonFile()
		defer os.Remove(file)
		duck := c.timeDuckDB(documents, fmt.Sprintf("copy (select distinct on (url) * from %s) to %s (format json)", sqlText(file), sqlText(os.DevNull)))
		return c.timeDedup(documents, file, "--column", "url").beside(duck.atLeast(target(3)))
	})
	row(documents, "dedup-parquet", func() result {
		installed("duckdb")
		source, file, out := jsonFile(), c.vacant("pages.parquet"), c.vacant("new.parquet")
		defer os.Remove(file)
		defer os.Remove(out)
		execute(duckDB(fmt.Sprintf("copy (from %s) to %s", sqlText(source), sqlText(file))))
		check(os.Remove(source))
		duck := c.timeDuckDB(documents, fmt.Sprintf("copy (select distinct on (url) * from %s) to %s", sqlText(file), sqlText(out)))
		return c.timeDedup(documents, file, "--column", "url", "--output", out, "--overwrite").beside(duck.atLeast(target(1)))
	})
	row(b.lines, "dedup-urls", func() result {
		file := b.writeLines("urls.txt", "", repeatedURLs(b.lines, func(dst []byte, _ uint64, url []byte) []byte { return append(dst, url...) }))
		defer os.Remove(file)
		duck := c.timeDuckDB(b.lines, fmt.Sprintf("copy (select distinct * from read_csv(%s, header = false)) to %s (format csv, header false)",
			sqlText(file), sqlText(os.DevNull)))
		return c.timeDedup(b.lines, file).beside(duck.atLeast(target(4)))
	})
	row(4*b.lines, "scrub", func() result { return c.timeScrub(4*b.lines, target(30)) })
}

// distinctAmong is how many of so many lines have different URLs.
func distinctAmong(lines count) count { return lines * 12 / 25 }

// repeatedURLs yields lines in which each URL comes two or three times, in no order.
func repeatedURLs(lines count, spell func(dst []byte, id uint64, url []byte) []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		f := url(45)
		order, key, line := newWorkload(lines, uint64(lines), f).shuffle, make([]byte, len(f)), []byte(nil)
		for i := range uint64(lines) {
			f.spell(key, order.At(i)%uint64(distinctAmong(lines)))
			line = spell(line[:0], i, key)
			if !yield(line) {
				return
			}
		}
	}
}

// timeDedup times dedup into a new filter with the default settings, and checks that the filter then has every line.
func (c *commands) timeDedup(lines count, file string, flags ...string) result {
	r := timeCommand(lines, func() *exec.Cmd {
		return c.command(slices.Concat([]string{"dedup", c.vacant("seen"), filterName, file}, flags)...)
	})
	sized := &commands{bench: c.bench, workload: &workload{n: lines}}
	sized.requireAll("seen", file, flags[:min(len(flags), 2)]...)
	c.vacant("seen")
	return r
}

func duckDB(sql string, database ...string) *exec.Cmd {
	return exec.Command(installed("duckdb"), append(database, "-bail", "-c", "set threads = 2; "+sql)...)
}

func sqlText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (c *commands) timeDuckDB(lines count, sql string) peer {
	return c.once("DuckDB", func() result { return timeCommand(lines, func() *exec.Cmd { return duckDB(sql) }) })()
}

// timeScrub times a table with two columns of phone numbers and one of addresses against four lists: one of so many numbers,
// and three of a hundredth of that size. Both sides have loaded the lists beforehand. Every tenth row has a listed number.
func (c *commands) timeScrub(numbers count, target float64) result {
	const address = "u" + digits + "@example.com"
	shuffle, rows := mobile.NewShuffle(mobile.Span), min(coldKeys, numbers/10)
	spell := func(f form, index count) []byte {
		key := make([]byte, len(f))
		f.spell(key, shuffle.At(uint64(index)))
		return key
	}
	store, database, clean := c.vacant("lists"), c.vacant("lists.duckdb"), c.vacant("clean.csv")
	defer c.vacant("lists")
	defer c.vacant("lists.duckdb")
	var loads []string
	for _, list := range []struct {
		name, keys, sqlType string
		form                form
		size                count
	}{
		{"dnc", "phone:CN", "bigint", digits, numbers}, {"optout", "phone:CN", "bigint", digits, numbers / 100},
		{"partner", "caseless", "text", address, numbers / 100}, {"bounced", "caseless", "text", address, numbers / 100},
	} {
		file := c.writeLines(list.name, "", newWorkload(list.size, mobile.Span, list.form).spelled(list.form))
		defer os.Remove(file)
		execute(c.command("create", store, list.name, file, "--keys", list.keys))
		loads = append(loads, fmt.Sprintf("create table %s as from read_csv(%s, header = false, columns = {k: %s})", list.name, sqlText(file), list.sqlType))
	}
	leads := c.writeLines("leads.csv", "name,home,cell,email\n", func(yield func([]byte) bool) {
		for i := range rows {
			home, cell := numbers+2*i, numbers+2*i+1
			if i%10 == 0 {
				cell = i * (numbers / rows)
			}
			if !yield(fmt.Appendf(nil, "Ann,%s,%s,%s", spell(digits, home), spell(digits, cell), spell(address, home))) {
				return
			}
		}
	})
	timeClean := func(prepare func() *exec.Cmd) result {
		r := timeCommand(rows, prepare)
		if got, want := count(strings.Count(string(must(os.ReadFile(clean))), "\n")-1), rows-(rows+9)/10; got != want {
			check(fmt.Errorf("%d rows are clean, and not %d", got, want))
		}
		return r
	}
	duck := c.once("DuckDB", func() result {
		execute(duckDB(strings.Join(loads, ";"), database))
		// This reads each list once, and builds its hash tables from the leads.
		query := fmt.Sprintf(`create temp table leads as from %s;
			create temp table numbers as from (from dnc union all from optout) where k in (select unnest([home, cell]) from leads);
			create temp table addresses as from (from partner union all from bounced) where k in (select lower(email) from leads);
			copy (from leads where home not in (from numbers) and cell not in (from numbers) and lower(email) not in (from addresses)) to %s`,
			sqlText(leads), sqlText(clean))
		return timeClean(func() *exec.Cmd { return duckDB(query, database) })
	})()
	return timeClean(func() *exec.Cmd {
		return c.command("scrub", store, leads, "--check", "home,cell=dnc,optout", "--check", "email=partner,bounced", "--output", clean)
	}).beside(duck.atLeast(target))
}
