package keys

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func TestPhoneForms(t *testing.T) {
	for _, c := range []struct {
		region string
		want   uint64
		forms  []string
	}{
		{"CN", 8613800138000, []string{
			"13800138000", "138 0013 8000", "＋８６\u3000１３８－００１３－８０００", "0086 13800138000", "8613800138000",
			"13800138000.0", "'13800138000", "(+86) 138-0013-8000", "17951 13800138000", "13800138000\r", "\ufeff13800138000",
		}},
		{"CN", 861012345678, []string{"（010）12345678", "1012345678", "010-12345678转801", "010-12345678 分机 8"}},
		{"CN", 8612025550143, []string{"12025550143"}}, // an unassigned range
		{"US", 12025550143, []string{
			"(202) 555-0143", "12025550143", "\u200e+1\u00a0202\u00a0555\u20110143", "202-555-0143 x12", "2025550143.0",
			`="2025550143"`, "202.555.0143", "+1.2025550143", "tel:+1-202-555-0143;ext=7", "202-555-0143, Ext. 12",
			"202 555 0143 (ext 12)", "2025550143.000000", "1 (202) 555-0143 #5",
		}},
		{"US", 442079460123, []string{"011 44 20 7946 0123", "0044 20 7946 0123", "+44 (0)20 7946 0123"}},
		{"GB", 442079460123, []string{"+44 (0)20 7946 0123", "020 7946 0123 ext. 45", "4402079460123"}},
		{"GB", 447700900123, []string{"0044 7700 900123", "7700900123", "07700900123"}},
		{"GB", 441134960123, []string{"0113 496 0123"}},
		{"DE", 493023125123, []string{"+49 (0)30\u202f23125\u202f123", "3023125123,0", "3023125123.0", "030/23125-123"}},
		{"DE", 491713920012, []string{"1713920012", "491713920012"}},
		{"IT", 390212345678, []string{"+39 (0)2 1234 5678", "212345678", "02 1234 5678 int. 12"}},
		{"IT", 393123456789, []string{"393123456789", "312 345 6789"}},
		{"FR", 33123456700, []string{"01.23.45.67.00"}},
		{"RU", 79123456789, []string{"8 (912) 345-67-89", "79123456789", "+7 912 345-67-89 доб. 1"}},
		{"RU", 12025550143, []string{"8~10 1 202 555 0143"}},
		{"HU", 36201234567, []string{"06 20 123 4567", "6201234567"}},
		{"AR", 541123456789, []string{
			"011 15-2345-6789", "+54 9 11 2345-6789", "+54 11 15 2345 6789", "11 2345-6789", "+54 11 2345 6789", "5491123456789",
		}},
		{"US", 5491123456789, []string{"+54 9 11 2345-6789", "+54 11 15 2345 6789"}},
		{"BR", 5511961234567, []string{"(11) 96123-4567", "0 21 11 96123-4567"}},
		{"MX", 522221234567, []string{"+52 1 222 123 4567", "044 222 123 4567", "5212221234567", "01 222 123 4567"}},
		{"EG", 201001234567, []string{"٠١٠٠١٢٣٤٥٦٧"}},
		{"IN", 9118001234567, []string{"1800 123 4567"}},
	} {
		phone := mustNew(t, "phone:"+c.region)
		for _, form := range c.forms {
			if got, err := phone.Number([]byte(form)); got != c.want || err != nil {
				t.Errorf("%s %q = %d, %v; want %d", c.region, form, got, err, c.want)
			}
		}
	}
}

func TestPhoneRefusals(t *testing.T) {
	for _, c := range []struct{ region, key, reason string }{
		{"CN", "1.38E+10", "scientific"},
		{"GB", "4.47701E+11", "scientific"},
		{"DE", "4,91714E+11", "scientific"},
		{"CN", "138****8000", "masked"},
		{"CN", "138xxxx8000", "masked"},
		{"CN", "62345678", "too short"},
		{"CN", "13800138000/13900139000", "not a usual number"},
		{"CN", "\xa3\xab8613800138000", "UTF-8"},
		{"US", "442079460123", "country code"},
		{"DE", "442079460123", "country code"},
		{"US", "555-0143", "too short"},
		{"US", "+1 555-0143", "not a whole number"},
		{"US", "1202555014", "this start and length"},
		{"US", "-899", "formula"},
		{"US", "", "empty"},
		{"US", " ", "empty"},
		{"US", "()", "no digits"},
		{"US", "phone", "characters"},
		{"US", "1-800-FLOWERS", "characters"},
		{"US", "2025550143,12", "comma"},
		{"US", "+999 1234 5678", "known country code"},
		{"US", strings.Repeat("1", 40), "too many digits"},
		{"US", strings.Repeat(" ", 1<<20), "too long"},
		{"DE", "3023125123.5", "fraction"},
		{"CO", "+57 1 234 5678", "not a whole number"}, // these three were renumbered
		{"BJ", "+229 97 12 34 56", "not a whole number"},
		{"CI", "+225 07 12 34 56", "not a whole number"},
		{"IT", "331123456", "+39331123456 or +390331123456"},
	} {
		checkRefused(t, mustNew(t, "phone:"+c.region), c.key, c.reason)
	}
}

func TestOldFormsAreRefused(t *testing.T) {
	for _, c := range []struct{ region, old, current, neighbour string }{
		{"BR", "+55 31 9000 0003", "+55 31 99000 0003", "+55 31 3000 0003"},
		{"BR", "(31) 8000-0003", "(31) 98000-0003", "(31) 4000-0003"},
		{"BR", "0 21 11 7100 0003", "0 21 11 97100 0003", "0 21 11 7700 0003"},
		{"BR", "553190000003", "5531990000003", "0800 900 0003"},
		{"US", "+55 31 9000 0003", "+55 31 99000 0003", "+55 31 3000 0003"},
		{"VN", "0168 234 5678", "038 234 5678", "028 2345 6789"},
		{"VN", "+84 186 234 5678", "+84 56 234 5678", "+84 1800 123456"},
	} {
		phone := mustNew(t, "phone:"+c.region)
		for _, key := range []string{c.neighbour, c.current} { // first, so that the memo has met them
			if _, err := phone.Number([]byte(key)); err != nil {
				t.Errorf("%s: %v", c.region, err)
			}
		}
		checkRefused(t, phone, c.old, "old form")
	}
}

func TestArgentineFiltersKeepTheirRule(t *testing.T) {
	line := mustNew(t, "phone:AR").home.line
	for rule, want := range map[string]uint64{"\x01" + line: 5491123456789, "\x02" + line: 541123456789} {
		stored, err := Restore("phone:AR", []byte(rule))
		if err != nil {
			t.Fatal(err)
		}
		abroad, err := stored.InRegion("US")
		if err != nil {
			t.Fatal(err)
		}
		for _, phone := range []*Type{stored, abroad} {
			key := []byte("+54 9 11 2345-6789")
			if got, err := phone.Number(key); got != want || err != nil || string(phone.Rule()) != rule {
				t.Errorf("version %d: got %d, %v", rule[0], got, err)
			}
			checkAllCallsAgree(t, phone, key)
		}
	}
}

func TestInRegion(t *testing.T) {
	us := mustNew(t, "phone:US")
	gb, err := us.InRegion("gb")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := gb.Number([]byte("020 7946 0123")); got != 442079460123 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	if gb.Spec() != us.Spec() || string(gb.Rule()) != string(us.Rule()) {
		t.Error("the stored type changed")
	}
	checkRefused(t, us, "020 7946 0123", "country code")
	if _, err := us.InRegion("UK"); err == nil {
		t.Error("UK is no region")
	}
	if _, err := mustNew(t, "int").InRegion("GB"); err == nil {
		t.Error("int keys took a region")
	}
}

// eachSample calls visit with seeded digit strings that look like p's numbers.
func eachSample(p *plan, count int, visit func(key []byte)) {
	random := rand.New(rand.NewPCG(1, p.code))
	prefixes := append([]string{"", "", "0", p.codeText, "+" + p.codeText, "+"}, p.exits[0])
	if len(p.trunks) > 0 {
		prefixes = append(prefixes, p.trunks[0], p.trunks[len(p.trunks)-1], "+"+p.codeText+p.trunks[0])
	}
	for range count {
		key := []byte(strings.ReplaceAll(prefixes[random.Uint64()%uint64(len(prefixes))], "x", "5"))
		for range p.shortest - 1 + int(random.Uint64()%uint64(p.longest-p.shortest+3)) {
			key = append(key, '0'+byte(random.Uint64()%10))
		}
		visit(key)
	}
}

// byTheRules reads key with neither skim nor memo, and returns 0 if it is bad.
func byTheRules(p *plan, key []byte) uint64 {
	var d dialled
	if d.scan(key) != "" {
		return 0
	}
	if c := p.judge(&d); c.won() {
		return c.best.number
	}
	return 0
}

// unlessOldForm returns number, or 0 if it is refused as an old form.
func unlessOldForm(number uint64) uint64 {
	if explainOldForm(new(dialled), number) != "" {
		return 0
	}
	return number
}

func TestMemoAgreesWithTheRules(t *testing.T) {
	for _, p := range plans() {
		if p == nil || p.regions == nil {
			continue
		}
		phone := mustNew(t, "phone:"+p.regions[0])
		if size := len(phone.Rule()); size > 2048 {
			t.Errorf("%s: a rule of %d bytes", phone.Spec(), size)
		}
		eachSample(p, 1000, func(key []byte) {
			want := phone.withoutMobileNine(unlessOldForm(byTheRules(p, key)))
			got, err := phone.Number(key)
			if got != want || (err == nil) != (want != 0) {
				t.Fatalf("%s %s = %d, %v; the rules give %d", phone.Spec(), key, got, err, want)
			}
			checkAllCallsAgree(t, phone, key)
			if again, _ := phone.Number(strconv.AppendUint([]byte("+"), got, 10)); again != got {
				t.Errorf("%s %s is %d, which with a plus is %d", phone.Spec(), key, got, again)
			}
		})
	}
}

// Stored filters depend on the table and on how it is applied: see ruleVersion.
func TestPhoneKeysArePinned(t *testing.T) {
	table, results := sha256.New(), sha256.New()
	for _, p := range plans() {
		if p != nil {
			fmt.Fprintln(table, p.line)
			eachSample(p, 300, func(key []byte) {
				fmt.Fprintln(results, byTheRules(p, key))
			})
		}
	}
	if got := fmt.Sprintf("%.8x %.8x", table.Sum(nil), results.Sum(nil)); got != "2b87cb6e19a1397b 6bedbdb50f59e8c3" {
		t.Errorf("digests of table and keys: %s", got)
	}
}

func TestStoredRuleOutranksTheTable(t *testing.T) {
	phone, err := Restore("phone:FR", []byte("\x0133 FR 19 16 8-8 8:10-99 -"))
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"16 42 34 56 78", "+33 42345678", "19 33 42345678"} {
		if got, err := phone.Number([]byte(key)); got != 3342345678 || err != nil {
			t.Errorf("%q = %d, %v", key, got, err)
		}
	}
}

func FuzzPhone(f *testing.F) {
	f.Add(uint16(86), "＋８６ 138-0013-8000 转 1")
	f.Add(uint16(86), "0110002000000") // 11000 is a carrier's prefix only at home
	f.Add(uint16(1), "\u200e+1 (202) 555.0143 Ext. 7")
	f.Add(uint16(54), "0111523456789")
	f.Add(uint16(39), `="212345678.0"`)
	f.Fuzz(func(t *testing.T, code uint16, key string) {
		p := plans()[code%1000]
		if p == nil || p.regions == nil {
			return
		}
		phone := mustNew(t, "phone:"+p.regions[0])
		checkAllCallsAgree(t, phone, []byte(key))
		n, err := phone.Number([]byte(key))
		checkSkim(t, []byte(key))
		if want := phone.withoutMobileNine(unlessOldForm(byTheRules(p, []byte(key)))); n != want || err != nil && !errors.Is(err, ErrBadKey) {
			t.Fatalf("got %d, %v; the rules give %d", n, err, want)
		}
		if err != nil {
			return
		}
		if again, err := phone.Number(strconv.AppendUint([]byte("+"), n, 10)); again != n {
			t.Fatalf("%q is %d, which with a plus is %d, %v", key, n, again, err)
		}
	})
}
