package keys

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
)

// checkSkim holds skim to scan, and reports whether it took the key.
func checkSkim(t *testing.T, key []byte) (quick bool) {
	w := skim(key)
	if w.count == 0 {
		return false
	}
	var d dialled
	if reason := d.scan(key); reason != "" || d.written() != w {
		t.Fatalf("%+q is skimmed as %v, and scanned as %v %s", key, w, d.written(), reason)
	}
	return true
}

func TestSkimTakesCommonForms(t *testing.T) {
	for _, key := range []string{
		"+86 138 0013 8000", "(202) 555-0143", "＋８６\u3000１３８－００１３－８０００", "（010）12345678", "(+86) 138-0013-8000",
		"010-12345678转801", "020 7946 0123 Ext. 45", "202-555-0143 x12", "13800138000.0", "3023125123,0", "'13800138000",
		`="2025550143"`, "\u200e+1\u00a0202\u00a0555\u20110143", "01.23.45.67.00", "tel:+1-202-555-0143;ext=7", " 030/23125-123\r",
	} {
		if !checkSkim(t, []byte(key)) {
			t.Errorf("%q took the slow way", key)
		}
	}
}

func TestSkimAgreesWithScan(t *testing.T) {
	pieces := []string{
		"", "0", "5", "00", "2025550", "+", "-", ".", ",", " ", "(", ")", "'", `"`, "=", "tel:", "x", "E", "#", "\t",
		"\u200e", "０", "．", "＋", "－", "’", "\xe2",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500_000 {
		var key []byte
		for range 1 + random.IntN(7) {
			key = append(key, pieces[random.IntN(1+random.IntN(len(pieces)))]...)
		}
		checkSkim(t, key)
	}
	for r := range rune(0x12000) {
		checkSkim(t, []byte(string(r)+"-1"))
		checkSkim(t, []byte("2025550"+string(r)+"0"))
	}
}

// The digits that a path follows are exact even where a fraction is about to carry.
func TestPathSpellsItsDigits(t *testing.T) {
	for count := 1; count <= maxMemoDigits; count++ {
		for _, unit := range powersOf10[:count] {
			var m memo
			numbers := []uint64{0, unit - 1, unit, 7*unit - 1, 7 * unit, 10*unit - 1}
			for _, n := range numbers {
				m.learn(written{digits: n, count: count}, count, n/2)
			}
			for _, n := range numbers {
				at := m.roots[0][count].Load()
				for text := fmt.Sprintf("%0*d0", count, n); at != nil && !at.leaf; text = text[2:] {
					pair, _ := strconv.Atoi(text[:2])
					at = at.next[pair].Load()
				}
				if at == nil || n+at.offset != n/2 {
					t.Fatalf("%0*d is not under its digits", count, n)
				}
			}
		}
	}
}

func TestMemoIsBoundedAndShared(t *testing.T) {
	p, err := parsePlan(mustNew(t, "phone:CN").home.line)
	if err != nil {
		t.Fatal(err)
	}
	typ := &Type{form: formPhone, home: p, local: p}
	keys := sampleKeys("11###13#########|12###0044207#######|11###0033#########|+###########|+############")
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for _, key := range keys {
				if got, _ := typ.Number(key); got != unlessOldForm(byTheRules(p, key)) {
					t.Errorf("%s = %d", key, got)
				}
			}
		})
	}
	readers.Wait()
	if p.memo.nodes < maxNodes || p.memo.nodes > maxNodes+maxMemoDigits {
		t.Errorf("%d nodes", p.memo.nodes)
	}
}
