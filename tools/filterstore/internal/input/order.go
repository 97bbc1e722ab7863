package input

import (
	"cmp"
	"strings"
)

// compareNames orders the names of files as people number them: a run of digits counts as its
// number, so 9.csv comes before 10.csv. Paths within an archive come in the order that a folder would give.
func compareNames(a, b string) int {
	for a != "" && b != "" {
		var nameA, nameB string
		nameA, a, _ = strings.Cut(a, "/")
		nameB, b, _ = strings.Cut(b, "/")
		if order := cmp.Or(compareNumbered(nameA, nameB), strings.Compare(nameA, nameB)); order != 0 {
			return order
		}
	}
	return cmp.Compare(len(a), len(b))
}

// compareNumbered compares runs of digits as numbers of any length, and all else byte by byte.
func compareNumbered(a, b string) int {
	for a != "" && b != "" {
		endA, endB := leadingDigits(a), leadingDigits(b)
		if endA == 0 || endB == 0 {
			if a[0] != b[0] {
				return cmp.Compare(a[0], b[0])
			}
			a, b = a[1:], b[1:]
			continue
		}
		numberA, numberB := strings.TrimLeft(a[:endA], "0"), strings.TrimLeft(b[:endB], "0")
		if numberA != numberB {
			return cmp.Or(cmp.Compare(len(numberA), len(numberB)), strings.Compare(numberA, numberB))
		}
		a, b = a[endA:], b[endB:]
	}
	return cmp.Compare(len(a), len(b))
}

func leadingDigits(text string) (n int) {
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	return n
}
