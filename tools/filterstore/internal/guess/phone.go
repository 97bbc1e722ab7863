package guess

import (
	"bytes"
	"regexp"
)

var (
	punctuatedNumber = regexp.MustCompile(`^\+?[0-9 ().-]+$`)
	// otherNumber matches dates, decimal fractions and American social security numbers.
	otherNumber = regexp.MustCompile(`^(?:\d{4}[.-]\d\d[.-]\d\d|\d\d[.-]\d\d[.-]\d{4}|-?\d+\.\d+|-\d+|\d{3}-\d\d-\d{4})$`)
)

// Phones reports whether most of the sample is written as phone numbers are, with a "+" or in groups.
// No type is chosen for them, since only their owner knows the region.
func Phones(sample [][]byte) bool {
	phones := 0
	for _, key := range sample {
		if isLongNumber(key) && bytes.ContainsAny(key, "+ ().-") && !IsAddress(key) {
			phones++
		}
	}
	return 2*phones > len(sample)
}

// LongNumbers reports whether most of the sample could be phone numbers, even if they are digits alone.
func LongNumbers(sample [][]byte) bool {
	numbers := 0
	for _, key := range sample {
		if isLongNumber(key) && !IsAddress(key) {
			numbers++
		}
	}
	return 2*numbers > len(sample)
}

// isLongNumber reports whether text could be a phone number, with or without punctuation.
func isLongNumber(text []byte) bool {
	const fewestDigits, mostDigits = 7, 15
	digits := 0
	for _, c := range text {
		if '0' <= c && c <= '9' {
			digits++
		}
	}
	return fewestDigits <= digits && digits <= mostDigits && punctuatedNumber.Match(text) && !otherNumber.Match(text)
}
