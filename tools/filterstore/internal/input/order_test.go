package input

import (
	"cmp"
	"testing"
)

func TestCompareNames(t *testing.T) {
	ordered := []string{
		"09.csv", "9.csv", "10.csv", "2027-1-9.csv", "2027-01-10.csv", "2027-1-11.csv", "2027-2-1.csv",
		"99999999999999999999.csv", "100000000000000000000.csv", "a/9/z", "a/10/a", "a-1", "a.csv", "a2", "a10", "b",
	}
	for i, a := range ordered {
		for j, b := range ordered {
			if got, want := compareNames(a, b), cmp.Compare(i, j); got != want {
				t.Errorf("compareNames(%q, %q) = %d; want %d", a, b, got, want)
			}
		}
	}
}
