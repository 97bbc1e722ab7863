package keys

import (
	"strconv"
	"unicode/utf8"
)

// maxExactFloat is where a float64 starts to lose the last digit.
const maxExactFloat = 1 << 53

// parseInt reads an integer that is more than bare digits.
func parseInt(key []byte) (n uint64, reason string) {
	digits, float := cutFloat(unquote(key))
	if n, ok := parseDigits(digits); ok && len(key) <= maxNumberBytes && (!float || n < maxExactFloat) {
		return n, ""
	}
	var buf [maxNumberBytes]byte
	text, reason := tidyNumber(&buf, key)
	if reason != "" {
		return 0, reason
	}
	digits, rest := cutDigits(text)
	switch {
	case text[0] == '-':
		return 0, "negative; int keys start at 0"
	case text[0] == '+':
		return 0, "has a plus sign; phone numbers need the key type phone:REGION"
	case len(rest) > 0 && rest[0] >= utf8.RuneSelf:
		return 0, "has " + nameFirst(rest) + ", which is no part of a whole number"
	case len(digits) == 0 || len(rest) > 0 && !isZeroFraction(rest):
		return 0, "not a whole number in plain decimal digits"
	case len(rest) > len(".00"):
		return 0, "ambiguous: the zeros may be a fraction or thousands"
	}
	n, err := strconv.ParseUint(string(digits), 10, 64)
	switch {
	case err != nil:
		return 0, "above 18446744073709551615, the largest int key"
	case len(rest) > 0 && n >= maxExactFloat:
		return 0, "exported as a floating-point number, which has lost its last digits"
	}
	return n, ""
}
