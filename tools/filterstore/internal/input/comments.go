package input

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A commentRule says what after a "#" makes a comment. The "#" must begin the line or follow a space.
type commentRule int

const (
	noComments     commentRule = iota // any line may be a key
	spacedComments                    // a space, another "#" or nothing: "#tag" and "#ff0000" may be meant as keys
	wordComments                      // anything but a number: "#1042" may be meant as a key
	allComments                       // anything
)

// otherBanner matches the comments and rules of other customs. They count only among the first lines.
var otherBanner = regexp.MustCompile(`^(?:(?:;+|!+|//+|--+)(?:\s|$)|[-=*_~]{4,}$)`)

// commentsOf returns the rule for a key type. It is noComments for the types that take any text.
func commentsOf(keyType string) commentRule {
	const shortestDigest = 32
	name, detail, _ := strings.Cut(keyType, ":")
	switch name {
	case "", "bytes", "caseless":
		return noComments
	case "int", "phone":
		return wordComments
	case "email": // an address may begin with "#"
		return spacedComments
	case "hex":
		if digits, _ := strconv.Atoi(detail); digits < shortestDigest {
			return spacedComments
		}
	}
	return allComments
}

// strip returns a trimmed line without its comment.
func (c commentRule) strip(line []byte) []byte {
	if c == noComments {
		return line
	}
	if len(line) > 0 && strings.IndexByte(";!/-=*_~", line[0]) >= 0 && otherBanner.Match(line) {
		return nil
	}
	for at := indexFrom(line, 0, '#'); at < len(line); at = indexFrom(line, at+1, '#') {
		if before := trim(line[:at]); (at == 0 || len(before) < at) && c.begins(line[at+1:]) {
			return before
		}
	}
	return line
}

func (c commentRule) begins(afterMark []byte) bool {
	switch {
	case c == allComments, len(afterMark) == 0:
		return true
	case c == wordComments:
		return strings.IndexByte("0123456789+(", afterMark[0]) < 0
	}
	next, _ := utf8.DecodeRune(afterMark)
	return unicode.IsSpace(next) || next == '#'
}
