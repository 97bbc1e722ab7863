package main

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/filterstore/filterstore/examples/phones/mobile"
)

// form spells a number as a key: its 11 digits go in place of the # signs.
type form string

const (
	digits    form = "###########"
	eightByte form = "12345678" // the number in binary
)

// spell writes the key of a number into dst.
func (f form) spell(dst []byte, number uint64) {
	if f == eightByte {
		binary.LittleEndian.PutUint64(dst, number)
		return
	}
	if f == digits {
		spellDigits(dst, number)
		return
	}
	for i := len(f) - 1; i >= 0; i-- {
		if dst[i] = f[i]; f[i] == '#' {
			dst[i] = '0' + byte(number%10)
			number /= 10
		}
	}
}

// spellDigits is spell for the form digits, fast enough to run inside a timing.
func spellDigits(dst []byte, number uint64) {
	*(*[3]byte)(dst) = [3]byte(fourDigits[number/1e8][1:])
	*(*[4]byte)(dst[3:]) = fourDigits[number/1e4%1e4]
	*(*[4]byte)(dst[7:]) = fourDigits[number%1e4]
}

var fourDigits = func() (table [1e4][4]byte) {
	for i := range table {
		copy(table[i][:], fmt.Sprintf("%04d", i))
	}
	return table
}()

// keys spells n numbers.
func (f form) keys(n int, number func(i int) uint64) keyList {
	list := keyList{make([]byte, n*len(f)), len(f)}
	inHalves(n, func(from, to int) {
		for i := from; i < to; i++ {
			f.spell(list.at(i), number(i))
		}
	})
	return list
}

// url returns a form of so many bytes.
func url(length int) form {
	const host = "https://example.com/"
	return form(host+strings.Repeat("p", length-len(host)-len(digits))) + digits
}

// keyList is keys of one length, end to end.
type keyList struct {
	bytes []byte
	width int
}

func (k keyList) len() int        { return len(k.bytes) / k.width }
func (k keyList) at(i int) []byte { return k.bytes[i*k.width:][:k.width] }

func (k keyList) slice(from, to int) keyList {
	return keyList{k.bytes[from*k.width : to*k.width], k.width}
}

func (k keyList) all() [][]byte { return slices.Collect(slices.Chunk(k.bytes, k.width)) }

// batches yields the keys so many at a time, in one reused slice.
func (k keyList) batches(size int) iter.Seq[[][]byte] {
	return func(yield func([][]byte) bool) {
		buffer := make([][]byte, size)
		for from, n := 0, k.len(); from < n; from += size {
			batch := buffer[:min(size, n-from)]
			for i := range batch {
				batch[i] = k.at(from + i)
			}
			if !yield(batch) {
				return
			}
		}
	}
}

// workload is a set of n keys and the lookups to make in it. Its parts are
// made when a row first needs them.
type workload struct {
	n       count
	form    form
	shuffle mobile.Shuffle // the set is its first n numbers
	exact   bool           // whether the filter must have no false positives
	keys    func() keyList
	probes  func() *probes
}

func newWorkload(n count, span uint64, f form) *workload {
	w := &workload{n: n, form: f, shuffle: mobile.NewShuffle(span)}
	w.keys = sync.OnceValue(func() keyList { return w.firstKeys(n) })
	w.probes = sync.OnceValue(func() *probes {
		if n > 1e6 {
			return w.newProbes(4e6)
		}
		return w.newProbes(min(100*int(n), 1e6))
	})
	return w
}

func (w *workload) firstKeys(n count) keyList {
	return w.form.keys(int(n), func(i int) uint64 { return w.shuffle.At(uint64(i)) })
}

// probes is lookups, of which half hit, in random order.
type probes struct {
	numbers []uint64
	keys    [][]byte
	present []bool
	exact   bool   // a false positive is a wrong answer too
	answers []bool // where every side puts its answers
}

func (w *workload) newProbes(size int) *probes {
	return w.drawProbes(size, uint64(w.n), rand.New(rand.NewPCG(1, 2)))
}

// drawProbes returns probes whose hits are among the first keys of the set, so many of which were added.
func (w *workload) drawProbes(size int, added uint64, random *rand.Rand) *probes {
	p := &probes{numbers: make([]uint64, size), present: make([]bool, size), answers: make([]bool, size), exact: w.exact}
	n := uint64(w.n)
	for i := range size {
		if p.present[i] = random.IntN(2) == 0; p.present[i] {
			p.numbers[i] = w.shuffle.At(random.Uint64N(added))
		} else {
			p.numbers[i] = w.shuffle.At(n + random.Uint64N(w.shuffle.Len()-n))
		}
	}
	p.keys = w.form.keys(size, func(i int) uint64 { return p.numbers[i] }).all()
	return p
}

// time measures a pass that answers every probe, once a first pass has warmed
// the filter, and checks the answers.
func (p *probes) time(pass func()) result {
	pass()
	ns := median(len(p.answers), func() time.Duration {
		clear(p.answers)
		return timed(pass)
	})
	return result{value: ns, unit: "ns", note: describeRate(p.rate())}
}

// rate returns the false-positive rate of the answers, and fails on a miss.
func (p *probes) rate() float64 {
	var absent, wrong float64
	for i, found := range p.answers {
		switch {
		case p.present[i] && !found:
			check(fmt.Errorf("the key %q was added and is not found", p.keys[i]))
		case !p.present[i] && found && p.exact:
			check(fmt.Errorf("the key %q was never added and is found", p.keys[i]))
		case !p.present[i] && found:
			wrong++
			fallthrough
		case !p.present[i]:
			absent++
		}
	}
	return wrong / absent
}

func describeRate(rate float64) string { return fmt.Sprintf("fp %.2g%%", 100*rate) }
