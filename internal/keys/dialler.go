package keys

// A dialler is a plan with shortcuts for the forms that fill bulk loads: bare
// digits, perhaps after a plus. The shortcuts are learnt from plan.judge, so
// they hold no rules of their own.
type dialler struct {
	plan           *plan
	national, plus [maxUint64Digits + 1]shortcuts // by the count of digits
}

// A shortcut covers the numbers of one length that start with one prefix.
type shortcut struct {
	first  uint64    // the prefix, followed by zeros
	unit   uint64    // the place value of the head: the two digits after the prefix
	offset uint64    // trades the prefix for the calling code, modulo 2^64
	heads  [100]bool // the heads that settle the reading, whatever follows
}

type shortcuts []shortcut

func (all shortcuts) apply(n uint64) (number uint64, ok bool) {
	for i := range all {
		s := &all[i]
		if head := (n - s.first) / s.unit; head < 100 && s.heads[head] {
			return n + s.offset, true
		}
	}
	return 0, false
}

// dialler returns p's dialler, which is built on first use.
func (p *plan) dialler() *dialler {
	p.learnOnce.Do(func() { p.learnt = newDialler(p) })
	return p.learnt
}

func newDialler(p *plan) *dialler {
	d := &dialler{plan: p}
	// Longest first: mobile numbers are the most common, and rarely the shorter.
	for length := p.longest; length >= max(p.shortest, 2); length-- {
		d.learn(false, "", length)
		if len(p.trunks) > 0 && p.trunks[0] != p.codeText {
			d.learn(false, p.trunks[0], length)
		}
		d.learn(false, p.codeText, length)
		d.learn(true, p.codeText, length)
	}
	return d
}

// learn adds the shortcut for national numbers of one length after prefix.
func (d *dialler) learn(plus bool, prefix string, length int) {
	count := len(prefix) + length
	if count > maxE164Digits {
		return
	}
	probe := dialled{plus: plus}
	for _, c := range []byte(prefix) {
		if !isDigit(c) {
			return
		}
		probe.push(c)
	}
	probe.count = count
	s := shortcut{first: probe.appendTo(0, 1, count+1), unit: powersOf10[length-2]}
	s.offset = d.plan.code*powersOf10[length] - s.first
	for head := range s.heads {
		probe.digits[len(prefix)+1], probe.digits[len(prefix)+2] = byte(head/10), byte(head%10)
		probe.seen = 0
		c := d.plan.judge(&probe)
		s.heads[head] = c.won() && probe.seen <= len(prefix)+2 && c.best.number == s.first+uint64(head)*s.unit+s.offset
	}
	if plus {
		d.plus[count] = append(d.plus[count], s)
	} else {
		d.national[count] = append(d.national[count], s)
	}
}

// shortcutsFor takes any plus off key, and returns the shortcuts for what is left.
func (d *dialler) shortcutsFor(key []byte) (digits []byte, byCount *[maxUint64Digits + 1]shortcuts) {
	if len(key) > 0 && key[0] == '+' {
		return key[1:], &d.plus
	}
	return key, &d.national
}

func (d *dialler) number(key []byte) (n uint64, reason string) {
	digits, byCount := d.shortcutsFor(key)
	if n, ok := parseDigits(digits); ok {
		if n, ok = byCount[len(digits)].apply(n); ok {
			return n, ""
		}
	}
	return d.plan.number(key)
}
