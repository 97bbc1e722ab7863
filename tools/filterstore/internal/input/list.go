package input

import (
	"bytes"
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// A listForm says where in a list's line the key is.
type listForm int

const (
	wholeLines    listForm = iota
	plainList              // the line, without the quotes around an e-mail address, or that a spreadsheet had to put there
	quotedList             // the line, without any quotes around it
	nameList               // as plainList, but some lines may be those of a hosts file
	hostsFile              // "0.0.0.0 name name"
	checksumList           // "digest  file", or "SHA256 (file) = digest"
	passwordRange          // "digest:count", where the digest's first five digits are the file's name
)

// A list takes the keys out of lines.
type list struct {
	form     listForm
	comments commentRule
	prefix   string // of a passwordRange

	lines   [][]byte // space for extract
	numbers []int64
}

// concerns reports whether some line of text may be other than its key.
func (l *list) concerns(text []byte) bool {
	if l.form == nameList {
		return slices.ContainsFunc([]byte(" \t#\""), func(c byte) bool { return bytes.IndexByte(text, c) >= 0 })
	}
	if l.form != plainList && l.form != wholeLines {
		return true
	}
	return l.comments != noComments && bytes.IndexByte(text, '#') >= 0 || l.form == plainList && beginsLine(text, '"')
}

// beginsLine reports whether c comes first in some line of text, or after a space.
func beginsLine(text []byte, c byte) bool {
	for at := indexFrom(text, 0, c); at < len(text); at = indexFrom(text, at+1, c) {
		if at == 0 || text[at-1] <= ' ' {
			return true
		}
	}
	return false
}

// extract replaces b's keys from first on, which are whole lines, with the keys in them.
// Its keyless records from firstKeyless on are the blank lines among those.
func (l *list) extract(b *Batch, opts *Options, first, firstKeyless int) {
	l.lines, l.numbers = append(l.lines[:0], b.Keys[first:]...), append(l.numbers[:0], b.lines[first:]...)
	b.Keys, b.lines = b.Keys[:first], b.lines[:first]
	b.fillRows()
	for i, line := range l.lines {
		number, before := l.numbers[i], len(b.Keys)
		switch content := l.comments.strip(line); {
		case len(content) == 0:
			b.Tally.Comments++
		case l.form == hostsFile, l.form == nameList && isHostsLine(content):
			addHosts(b, content, line, number)
		default:
			if key := l.keyOf(b, content); len(key) > 0 {
				b.add(key, line, number)
			}
		}
		if len(b.Keys) == before {
			b.skip(opts, line, number)
		}
	}
	slices.SortFunc(b.Keyless[firstKeyless:], func(x, y Keyless) int { return cmp.Compare(x.Line, y.Line) })
}

// keyOf returns the key in a line, or nil if it has none. A line of another form is its own key.
func (l *list) keyOf(b *Batch, line []byte) []byte {
	switch l.form {
	case plainList, nameList:
		if line[0] == '"' && bytes.ContainsAny(bytes.TrimSuffix(line[1:], []byte{'"'}), "\",;\t@") {
			return trim(unquote(line))
		}
	case quotedList:
		return trim(unquote(line))
	case checksumList:
		if digest := checksumIn(line); digest != nil {
			return digest
		}
	case passwordRange:
		suffix, count, _ := bytes.Cut(line, []byte{':'})
		if string(count) == "0" { // padding, which the service adds on request
			return nil
		}
		start := len(b.made)
		b.made = append(append(b.made, l.prefix...), suffix...)
		return b.made[start:]
	}
	return line
}

// addHosts adds the names in a line of a hosts file, except those of the machine itself.
func addHosts(b *Batch, content, line []byte, number int64) {
	address, names := cutField(content)
	if len(names) == 0 || string(address) != "0.0.0.0" && !isAddress(address) {
		b.add(content, line, number)
		return
	}
	for len(names) > 0 {
		var name []byte
		name, names = cutField(names)
		name, _, commented := bytes.Cut(name, []byte{'#'})
		if len(name) > 0 && !isOwnName(name) {
			b.shared = b.shared || len(b.lines) > 0 && b.lines[len(b.lines)-1] == number
			b.add(name, line, number)
		}
		if commented {
			return
		}
	}
}

var ownNames = []string{
	"localhost", "localhost.localdomain", "localhost4", "localhost4.localdomain4", "localhost6", "localhost6.localdomain6",
	"local", "broadcasthost", "0.0.0.0",
	"ip6-localhost", "ip6-loopback", "ip6-localnet", "ip6-mcastprefix", "ip6-allnodes", "ip6-allrouters", "ip6-allhosts",
}

func isOwnName(name []byte) bool {
	return slices.ContainsFunc(ownNames, func(own string) bool { return len(own) == len(name) && strings.EqualFold(own, string(name)) })
}

func isAddress(text []byte) bool {
	_, err := netip.ParseAddr(string(text))
	return err == nil
}

// cutField parts a trimmed line at its first run of spaces and tabs.
func cutField(line []byte) (field, rest []byte) {
	at := min(indexFrom(line, 0, ' '), indexFrom(line, 0, '\t'))
	return line[:at], bytes.TrimLeft(line[at:], " \t")
}

// checksumIn returns the digest in a line that sha256sum, shasum, openssl or their like has printed, or nil.
func checksumIn(line []byte) []byte {
	line = bytes.TrimPrefix(line, []byte{'\\'}) // it says that the file's name has escapes
	if digest, _, found := bytes.Cut(line, []byte{' '}); found && isDigest(digest) {
		return digest
	}
	if at := bytes.LastIndex(line, []byte("= ")); at > 0 && bytes.HasSuffix(bytes.TrimRight(line[:at], " "), []byte{')'}) && isDigest(line[at+2:]) {
		return line[at+2:]
	}
	return nil
}

func isDigest(text []byte) bool {
	return slices.Contains([]int{32, 40, 56, 64, 96, 128}, len(text)) && isHex(text)
}

func isHex(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c-'0' > 9 && c|0x20-'a' > 'f'-'a' })
}
