package guess

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"
)

var (
	domainName = regexp.MustCompile(`^(?:[\pL\pM\pN_-]+\.)+(\pL[\pL\pM\pN-]+)\.?$`)
	// blockRule finds the name in a rule of an ad blocker or of dnsmasq, in a pattern for subdomains, and in a line of a hosts file.
	blockRule = regexp.MustCompile(`^(?:(?:@@)?\|\||(?:address|server|local)=/|\*?\.|(?:0\.0\.0\.0|127\.0\.0\.1|::1?)\s+)([^\s/^$]+)`)

	// otherEndings are in use, but the public suffix list has no rule for them alone.
	otherEndings = []string{"za", "example", "test", "invalid", "local", "internal", "lan"}
)

// isDomain wants a real top-level domain, which most file names and user names with a dot lack.
func isDomain(key []byte) bool {
	match := domainName.FindSubmatch(bytes.ReplaceAll(key, []byte("[.]"), []byte(".")))
	if match == nil {
		return false
	}
	ending, err := idna.ToASCII(strings.ToLower(string(match[1])))
	if err != nil {
		return false
	}
	_, isPublic := publicsuffix.PublicSuffix("unlisted-name." + ending)
	return isPublic || slices.Contains(otherEndings, ending)
}
