package keys

import "fmt"

// Digits with no plus sign can be read in several ways: after an exit prefix,
// after a trunk prefix, or as a spreadsheet leaves them, without their plus or
// their leading zero. Each reading is scored against the numbering plan. The
// best one is the key; a tie is refused.

// A reading is one way to understand the digits.
type reading struct {
	number   uint64
	score    int
	doubtful bool // it can stand against a rival, but cannot be the key
}

// Scores. A possible reading gains a point for a usual length and a point for
// an assigned range.
const (
	impossible = iota
	possible
	plausible
	typical
)

func (p *plan) usual(length int) bool { return p.shortest <= length && length <= p.longest }

func (p *plan) allows(length int) bool { return length > 0 && p.lengths>>length&1 != 0 }

// read takes the digits from position i on as a national number with no prefix.
func (p *plan) read(d *dialled, i int) reading {
	length := d.left(i)
	if p.code == argentina && length == 12 {
		return readArgentineMobile(d, i)
	}
	if !p.allows(length) || !p.starts[d.at(i)] {
		return reading{}
	}
	score := possible
	switch {
	case p.assigned.has(d.head(i), length):
		score++
	case length < p.shortest:
		return reading{} // a local number
	case len(p.trunks) > 0 && (d.at(i) == 0 || length > p.longest && d.matches(i, p.trunks[0])):
		return reading{} // the trunk prefix is still there
	}
	if p.usual(length) {
		score++
	}
	return reading{number: d.appendTo(p.code, i, d.count+1), score: score}
}

const argentina = 54

// readArgentineMobile turns AREA 15 NUMBER, as dialled at home, into 9 AREA
// NUMBER. The area code is 11, or three or four digits that start with 2 or 3.
func readArgentineMobile(d *dialled, i int) reading {
	for area := 2; area <= 4; area++ {
		head := d.head(i)
		if (area == 2 && head == 11 || area > 2 && head >= 20 && head < 40) && d.matches(i+area, "15") {
			n := d.appendTo(10*argentina+9, i, i+area)
			return reading{number: d.appendTo(n, i+area+2, d.count+1), score: typical}
		}
	}
	return reading{}
}

// dropsMobileNine reports whether a phone type takes the 9 off Argentine mobile
// numbers. The ten digits after it name one phone, and people write them with or
// without the 9 or the 15. Since they do not tell a mobile from a landline, the
// 9 cannot be added. Filters of the first rule version hold numbers with the 9.
func (t *Type) dropsMobileNine() bool { return t.version > firstRuleVersion }

// withoutMobileNine returns the number that a phone type stores for E.164 digits.
func (t *Type) withoutMobileNine(number uint64) uint64 {
	const tenDigits = 1e10
	if t.dropsMobileNine() && number/tenDigits == 10*argentina+9 {
		return argentina*tenDigits + number%tenDigits
	}
	return number
}

// readTrunk improves on best by skipping one of trunks at position i.
func (p *plan) readTrunk(d *dialled, i int, trunks []string, best reading) reading {
	for _, trunk := range trunks {
		length := d.left(i + len(trunk))
		if best.score < typical && (p.allows(length) || p.code == argentina) && d.matches(i, trunk) {
			if r := p.read(d, i+len(trunk)); r.score > best.score {
				best = r
			}
		}
	}
	return best
}

// readAfterCode reads what follows the calling code, where people often leave
// the common trunk prefix in: +44 (0)20.
func (p *plan) readAfterCode(d *dialled, i int) reading {
	r := p.read(d, i)
	if r.score >= plausible || len(p.trunks) == 0 {
		return r
	}
	return p.readTrunk(d, i, p.trunks[:1], r)
}

// minInternationalDigits is the shortest calling code and number.
const minInternationalDigits = 6

// readInternational reads a calling code at position i, and the number after
// it. The plan is nil if there is no such code.
func (p *plan) readInternational(d *dialled, i int) (reading, *plan) {
	if d.matches(i, p.codeText) {
		return p.readAfterCode(d, i+len(p.codeText)), p
	}
	code := 0
	for n := 1; n <= min(3, d.left(i)) && d.at(i) != 0; n++ {
		code = 10*code + d.at(i+n-1)
		if other := plans()[code]; other != nil {
			return other.readAfterCode(d, i+n), other
		}
	}
	return reading{}, nil
}

// A contest keeps the best reading, and a different one that is as good.
type contest struct{ best, rival reading }

func (c *contest) enter(r reading) {
	switch {
	case r.score > c.best.score:
		*c = contest{best: r}
	case r.score < c.best.score:
	case r.number != c.best.number:
		c.rival = r
	case !r.doubtful:
		c.best = r
	}
}

func (c *contest) won() bool {
	return c.best.score != impossible && !c.best.doubtful && c.rival.score == impossible
}

// judge enters every reading of d.
func (p *plan) judge(d *dialled) (c contest) {
	if d.plus {
		c.best, _ = p.readInternational(d, 1)
		return c
	}
	for _, exit := range p.exits {
		if i := 1 + len(exit); d.left(i) >= minInternationalDigits && d.matches(1, exit) {
			// Length alone does not tell 001 65... from 00 1 65...
			r, _ := p.readInternational(d, i)
			r.score = min(r.score, plausible)
			c.enter(r)
		}
	}
	if c.best.score == plausible && (d.at(1) == 0 || !p.usual(d.count)) {
		return c // as the network would route it
	}
	if d.at(1) == 0 { // a trunk prefix, or the number's own first digit
		c.enter(p.readTrunk(d, 1, p.trunks, p.read(d, 1)))
		return c
	}
	c.enter(p.readTrunk(d, 1, p.trunks, reading{}))

	// With no prefix at all, an unusual length may be a local or a foreign number.
	r := p.read(d, 1)
	if r.score == possible || r.score == plausible && !p.usual(d.count) {
		r.doubtful = !p.bare.has(d.head(1), d.count)
	}
	c.enter(r)

	if d.matches(1, p.codeText) { // the plus was lost
		r = p.readAfterCode(d, 1+len(p.codeText))
		r.doubtful = r.score < plausible
		c.enter(r)
	}

	// A zero was lost: of Hungary's 06, or of the number itself, as in Italy.
	if len(p.trunks) > 0 && len(p.trunks[0]) > 1 && d.matches(0, p.trunks[0]) {
		r = p.read(d, len(p.trunks[0]))
	} else if r = p.read(d, 0); !p.assigned.has(d.head(0), d.count+1) {
		return c
	}
	r.doubtful = r.score < typical
	c.enter(r)
	return c
}

// explain says why a contest has no winner.
func (p *plan) explain(d *dialled, c contest) (reason string) {
	const advice = "; write it with + and the country code"
	switch {
	case d.count == 0:
		return "has no digits"
	case c.rival.score != impossible && (!c.best.doubtful || !c.rival.doubtful):
		return fmt.Sprintf("ambiguous: it may be +%d or +%d%s", c.best.number, c.rival.number, advice)
	case d.plus:
		if _, p = p.readInternational(d, 1); p == nil {
			return "does not start with a known country code"
		}
		return fmt.Sprintf("not a whole number of country code +%d, where %s digits usually follow it",
			p.code, p.usualText())
	case d.count < p.shortest:
		return fmt.Sprintf("too short for country code +%d, where numbers usually have %s digits with any area code",
			p.code, p.usualText())
	case p.usual(d.count):
		return fmt.Sprintf("no number of country code +%d has this start and length%s", p.code, advice)
	}
	return fmt.Sprintf("not a usual number of country code +%d, which has %s digits%s", p.code, p.usualText(), advice)
}

func (p *plan) usualText() string {
	if p.shortest == p.longest {
		return fmt.Sprint(p.shortest)
	}
	return fmt.Sprintf("%d to %d", p.shortest, p.longest)
}

// number returns the E.164 digits of a number in any form.
func (p *plan) number(key []byte) (n uint64, reason string) {
	var d dialled
	if reason := d.scan(key); reason != "" {
		return 0, reason
	}
	w := d.written()
	if n, ok := p.memo.path(w).recall(); ok {
		return n, ""
	}
	c := p.judge(&d)
	if !c.won() {
		return 0, p.explain(&d, c)
	}
	if reason := explainOldForm(&d, c.best.number); reason != "" {
		return 0, reason
	}
	p.memo.learn(w, min(d.seen, d.count), c.best.number)
	return c.best.number, ""
}
