package resp

import (
	"strings"
	"testing"
)

// matchByTrying is the plain twin of matchPattern: it tries every length for each star.
func matchByTrying(pattern, name string) bool {
	switch {
	case pattern == "":
		return name == ""
	case pattern[0] == '*':
		return matchByTrying(pattern[1:], name) || name != "" && matchByTrying(pattern, name[1:])
	case name == "":
		return false
	}
	rest, fits := matchByte(pattern, name[0])
	return fits && matchByTrying(rest, name[1:])
}

func FuzzPattern(f *testing.F) {
	f.Add("*a?[^b-d]*\\*", "xxaye*")
	f.Add("*[a-", "b-")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		pattern, name = pattern[:min(len(pattern), 14)], name[:min(len(name), 10)]
		if got := matchPattern(pattern, name); got != matchByTrying(pattern, name) {
			t.Fatalf("%q on %q gave %v", pattern, name, got)
		}
	})
}

func TestPatternWithManyStarsEnds(t *testing.T) {
	if matchPattern(strings.Repeat("a*", 500)+"b", strings.Repeat("a", 1024)) {
		t.Error("it matched")
	}
}
