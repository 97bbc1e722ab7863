package resp

// maxPattern is the most bytes in a pattern.
const maxPattern = 4096

// matchPattern reports whether name fits a pattern of Redis's: * is any bytes, ? is
// one, [a-c] and [^a-c] are one in or not in a set, and \ takes the meaning from the
// next. Every pattern is valid. The time is at most the product of the two lengths.
func matchPattern(pattern, name string) bool {
	// After a mismatch, the last star takes one more byte, and matching starts again behind it.
	var afterStar, afterTaken string
	sawStar := false
	for name != "" || pattern != "" {
		if pattern != "" && pattern[0] == '*' {
			pattern = pattern[1:]
			afterStar, afterTaken, sawStar = pattern, name, true
			continue
		}
		if pattern != "" && name != "" {
			if rest, fits := matchByte(pattern, name[0]); fits {
				pattern, name = rest, name[1:]
				continue
			}
		}
		if !sawStar || afterTaken == "" {
			return false
		}
		afterTaken = afterTaken[1:]
		pattern, name = afterStar, afterTaken
	}
	return true
}

// matchByte compares b with the first element of a pattern, which is not a star.
func matchByte(pattern string, b byte) (rest string, fits bool) {
	switch {
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '[':
		return matchSet(pattern[1:], b)
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == b
	}
	return pattern[1:], pattern[0] == b
}

// matchSet compares b with what follows a [. A set that is not closed ends with the pattern.
func matchSet(set string, b byte) (rest string, fits bool) {
	negated := set != "" && set[0] == '^'
	if negated {
		set = set[1:]
	}
	for set != "" && set[0] != ']' {
		low, high, size := set[0], set[0], 1
		switch {
		case set[0] == '\\' && len(set) > 1:
			low, high, size = set[1], set[1], 2
		case len(set) > 2 && set[1] == '-':
			low, high, size = min(set[0], set[2]), max(set[0], set[2]), 3
		}
		fits = fits || low <= b && b <= high
		set = set[size:]
	}
	return set[min(1, len(set)):], fits != negated
}
