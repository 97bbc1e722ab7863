package main

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/nyaruka/phonenumbers"

	"github.com/filterstore/filterstore/internal/keys"
)

func TestTableIsCurrent(t *testing.T) {
	want, err := table()
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile("../../internal/keys/dialling.txt")
	if err != nil {
		t.Fatal(err)
	}
	if strings.ReplaceAll(string(got), "\r\n", "\n") != want {
		t.Error("dialling.txt is not what this command writes")
	}
}

type example struct {
	*phonenumbers.PhoneNumber
	region string
	e164   uint64
	common bool // a landline or mobile number
}

// examples returns the metadata's example of every kind of number in every region.
func examples(t *testing.T) (all []example) {
	collection, err := phonenumbers.MetadataCollection()
	if err != nil {
		t.Fatal(err)
	}
	for _, region := range collection.GetMetadata() {
		for i, kind := range kinds(region) {
			if kind.GetExampleNumber() == "" {
				continue
			}
			digits := strconv.Itoa(int(region.GetCountryCode())) + kind.GetExampleNumber()
			number, err := phonenumbers.Parse("+"+digits, "")
			if err != nil {
				t.Fatal(err)
			}
			e164, err := strconv.ParseUint(digits, 10, 64)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, example{number, region.GetId(), e164, i < 2})
		}
	}
	return all
}

// A tally reads examples in one form. A wrong key always fails the test.
type tally struct{ total, refused int }

func (c *tally) read(t *testing.T, region, text string, want uint64) {
	t.Helper()
	phone, err := keys.New("phone:" + region)
	if err != nil {
		t.Fatal(err)
	}
	if region == "AR" && want/1e10 == 549 {
		want = 54e10 + want%1e10 // the key has no mobile 9
	}
	c.total++
	if got, err := phone.Number([]byte(text)); err != nil {
		c.refused++
		t.Logf("%s: %v", region, err)
	} else if got != want {
		t.Errorf("%s: %q is %d, want %d", region, text, got, want)
	}
}

func (c *tally) finish(t *testing.T, maxRefused float64) {
	t.Helper()
	t.Logf("refused %d of %d", c.refused, c.total)
	if c.total < 400 || float64(c.refused) > maxRefused*float64(c.total) {
		t.Errorf("want at least 400 examples and at most %g%% refused", 100*maxRefused)
	}
}

func TestExamplesAtHome(t *testing.T) {
	format := func(f phonenumbers.PhoneNumberFormat) func(example) string {
		return func(e example) string { return phonenumbers.Format(e.PhoneNumber, f) }
	}
	national := func(e example) string {
		if e.e164 == 5491123456789 {
			return "011 15-2345-6789" // Format loses this one's area code
		}
		return phonenumbers.Format(e.PhoneNumber, phonenumbers.NATIONAL)
	}
	for _, form := range []struct {
		name       string
		write      func(example) string
		maxRefused float64
	}{
		{"E164", format(phonenumbers.E164), 0},
		{"international", format(phonenumbers.INTERNATIONAL), 0},
		{"RFC3966", format(phonenumbers.RFC3966), 0},
		{"national", national, 0.01},
		{"extension", func(e example) string {
			number, _ := phonenumbers.Parse(phonenumbers.Format(e.PhoneNumber, phonenumbers.E164)+";ext=12", "")
			return phonenumbers.Format(number, phonenumbers.INTERNATIONAL)
		}, 0},
		{"plus lost", func(e example) string {
			if !e.common {
				return "" // a short service number can spell a typical national one, which wins
			}
			return strconv.FormatUint(e.e164, 10)
		}, 0.02},
		{"zero lost", func(e example) string {
			return strings.TrimLeft(phonenumbers.NormalizeDigitsOnly(national(e)), "0")
		}, 0.05},
	} {
		t.Run(form.name, func(t *testing.T) {
			var c tally
			for _, e := range examples(t) {
				if text := form.write(e); text != "" && e.region != phonenumbers.REGION_CODE_FOR_NON_GEO_ENTITY {
					c.read(t, e.region, text, e.e164)
				}
			}
			c.finish(t, form.maxRefused)
		})
	}
}

func TestExamplesFromEveryRegion(t *testing.T) {
	var plus, exit tally
	all := examples(t)
	collection, err := phonenumbers.MetadataCollection()
	if err != nil {
		t.Fatal(err)
	}
	for _, region := range collection.GetMetadata() {
		if region.GetId() == phonenumbers.REGION_CODE_FOR_NON_GEO_ENTITY {
			continue
		}
		prefixes := exits(region)
		_, longest := usualLengths(region)
		for i, e := range all {
			digits := strconv.FormatUint(e.e164, 10)
			plus.read(t, region.GetId(), "+"+digits, e.e164)
			prefix := strings.ReplaceAll(prefixes[i%len(prefixes)], "x", "5")
			// 810 and a tiny island's number can spell a typical national one, which wins.
			if e.common && (prefix[0] == '0' || len(prefix+digits) > longest) {
				exit.read(t, region.GetId(), prefix+" "+digits, e.e164)
			}
		}
	}
	plus.finish(t, 0)
	exit.finish(t, 0.015)
}
