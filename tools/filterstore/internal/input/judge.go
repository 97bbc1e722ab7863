package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/tools/filterstore/internal/guess"
)

// This file decides from an input's first lines what it is. Taken as whole lines,
// a table or JSON would give keys that never match, so those are refused.

// headBytes is how much text is judged if it has fewer than sampleRows lines.
const headBytes = 1 << 20

var (
	errJSON = errors.New("this is JSON, but not one object a line; pipe it through jq -c '.[]' for an array of objects, " +
		"or jq -r '.FIELD[]' for an array of keys; or take whole lines with --lines and no --column")
	errJSONLines = errors.New("this is JSON Lines; name the key's field with --column FIELD, or take whole lines with --lines")
	errMarkup    = errors.New("this is a web page or XML, perhaps from a download that failed; " +
		"export the keys as text or CSV, or take whole lines with --lines and no --column")
	errColours   = errors.New("the text holds a terminal's colour codes; make it again without them, as with --color=never, or keep them with --lines")
	errTar       = errors.New("this is a tar archive; unpack it, and name the folder")
	errHashCount = errors.New("the lines have the form HASH:count\nAdd --column 1 to take the hash alone")
	errHashPair  = errors.New("the lines have the form HASH:text\n" +
		"Add --column 1 --delimiter : --no-quotes to take the hash alone, or --lines to take whole lines")
	errRangeName = errors.New("this is a range of Have I Been Pwned, whose hashes lack their first five digits; " +
		"those must be the file's name, as in 21BD1.txt, so name the files or their folder")
	errQuotedSecret = errors.New("the lines are in quotes; add --column 1 to take what is inside them, or --lines to keep them")

	markup     = regexp.MustCompile(`(?i)^(?:<\?xml\s|<!doctype\s+html|<html[\s>])`)
	jsonStart  = regexp.MustCompile(`^(?:\[?\s*\{\s*["'][^"']*["']\s*:|\[\s*"[^"]*"\s*,|[\[{]$)`)
	jsonObject = regexp.MustCompile(`^\{\s*(?:"(?:[^"\\]|\\.)*"\s*:.*)?\}$`)
	hashCount  = regexp.MustCompile(`^[[:xdigit:]]+:[0-9]+$`)
	rangeLine  = regexp.MustCompile(`^(?:[[:xdigit:]]{35}|[[:xdigit:]]{27}):[0-9]+$`) // SHA-1 or NTLM
	rangeName  = regexp.MustCompile(`^([[:xdigit:]]{5})(?:\.|$)`)
	hostNames  = regexp.MustCompile(`^[\pL\pN_.*-]*\pL[\pL\pN_.*-]*(?:\s+[\pL\pN_.*-]+)*$`)
)

// judge looks at the text that has come so far, and reports whether it may be split.
// A pipe's first lines are answered at once unless they look wrong. Then they wait,
// as a file's do, for the later lines that settle it, but no longer than suspicionWait.
func (s *splitter) judge(text []byte, final bool) (ready bool, err error) {
	if s.opts.Raw && s.layout == nil || s.opts.Lines && (commentsOf(s.keyType) == noComments || s.opts.Secret) ||
		s.opts.Delimiter != 0 && s.opts.Delimiter != ':' {
		s.judged = true
		return true, nil
	}
	if len(s.head) > 0 {
		text = slices.Concat(s.head, text)
	}
	lines, complete := firstLines(text, final)
	if !complete && (s.opts.Patient || len(lines) == 0 && !s.opts.EveryLine) {
		return false, nil
	}
	switch {
	case len(text) > 262 && string(text[257:262]) == "ustar" && bytes.IndexByte(text[:257], 0) >= 0:
		return false, errTar
	case s.opts.Lines:
		s.list.comments = commentsOf(s.keyType)
	case len(lines) > 0 && jsonObject.Match(lines[0]) && len(s.opts.Columns) == 0:
		return false, errJSONLines
	case len(lines) > 0 && jsonObject.Match(lines[0]):
		s.source.JSON, s.layout, s.judged = true, nil, true
		return true, s.fields.bind(s.opts)
	case isJSON(text, lines), isLooseJSON(lines):
		return false, errJSON
	case len(lines) > 0 && markup.Match(lines[0]):
		return false, errMarkup
	case slices.ContainsFunc(lines, func(line []byte) bool { return bytes.Contains(line, []byte("\x1b[")) }) && s.layout == nil:
		return false, errColours
	case len(lines) > 0 && rangeLine.Match(lines[0]) && s.wantsWholeDigests(lines[0]):
		err = s.readAsRange()
	case s.layout == nil:
		err = s.judgeList(lines)
	default:
		s.layout.form = formOf(uncommented(lines, allComments))
	}
	s.suspicion = err
	if err != nil && !complete {
		return false, nil
	}
	if complete || s.source.Table != nil {
		s.judged, s.head = true, nil
	}
	return err == nil, err
}

// firstLines returns the first whole lines that are not blank, trimmed,
// and whether they are as many as are needed. A banner does not count, and a Markdown fence is left out.
func firstLines(text []byte, final bool) (lines [][]byte, complete bool) {
	ends := newLineEnds(text, final)
	counted := 0
	for pos := 0; pos < min(len(text), headBytes) && counted < sampleRows; {
		end, next := ends.find(pos)
		if next < 0 {
			break
		}
		if line := trim(text[pos:end]); len(line) > 0 && !bytes.HasPrefix(line, []byte("```")) {
			lines = append(lines, line)
			if line[0] != '#' {
				counted++
			}
		}
		pos = next
	}
	return lines, final || counted == sampleRows || len(text) >= headBytes && (len(lines) > 0 || len(text) >= MaxRecord/2)
}

// isJSON reports whether text begins with an object or an array, whole or not, or has a string with escapes on each line.
func isJSON(text []byte, lines [][]byte) bool {
	const enough = 64 << 10
	text = trim(text[:min(len(text), enough)])
	if len(text) > 0 && text[0] == '"' {
		isString := func(line []byte) bool { return line[0] == '"' && json.Valid(line) }
		return count(lines, isString) == len(lines) && slices.ContainsFunc(lines, func(line []byte) bool { return bytes.IndexByte(line, '\\') >= 0 })
	}
	opens := func(line []byte) bool { return len(line) > 0 && (line[0] == '{' || line[0] == '[') }
	if !opens(text) {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&json.RawMessage{})
	if err != nil {
		return errors.Is(err, io.ErrUnexpectedEOF) && len(text) > 1
	}
	rest := trim(text[decoder.InputOffset():])
	return len(rest) == 0 || opens(rest)
}

// isLooseJSON knows JSON that a parser would not take: below a comment, with a comma too many, or as Python prints it.
func isLooseJSON(lines [][]byte) bool {
	first := slices.IndexFunc(lines, func(line []byte) bool { return line[0] != '#' && line[0] != '/' })
	if first < 0 || !jsonStart.Match(lines[first]) {
		return false
	}
	isJSONLine := func(line []byte) bool { return strings.IndexByte(`{}[]"'`, line[0]) >= 0 }
	return len(lines[first]) > 1 || len(lines) > first+1 && isJSONLine(lines[first+1])
}

// wantsWholeDigests reports that the hashes of a password range are to get their first digits.
func (s *splitter) wantsWholeDigests(line []byte) bool {
	onlyFirstColumn := slices.Equal(s.opts.references(), []string{"1"}) && !s.opts.Header && !s.opts.Optional
	return (s.layout == nil || onlyFirstColumn) && !s.opts.Secret && s.keyType != fmt.Sprint("hex:", bytes.IndexByte(line, ':'))
}

func (s *splitter) readAsRange() error {
	name := rangeName.FindStringSubmatch(filepath.Base(s.source.Name))
	if name == nil {
		return errRangeName
	}
	s.layout, s.list.form, s.list.prefix = nil, passwordRange, strings.ToUpper(name[1])
	return nil
}

// judgeList sets s.list, or says why the lines are no list.
func (s *splitter) judgeList(lines [][]byte) error {
	mostlyQuoted := func(lines [][]byte) bool {
		return !s.opts.NoQuotes && 2*count(lines, func(line []byte) bool { return len(unquote(line)) < len(line) }) > len(lines)
	}
	if s.opts.Secret {
		if len(lines) < 2 { // one password may look like anything
			return nil
		}
		if mostlyQuoted(lines) {
			return errQuotedSecret
		}
		return s.refuseTable(lines)
	}

	bare := uncommented(lines, allComments)
	s.list.form, s.list.comments = formOf(bare), commentsOf(s.keyType)
	isNames := !s.opts.OneKey && (s.keyType == "domain" || s.keyType == "" && mostlyNames(lines, bare))
	switch {
	case s.list.form == hostsFile && !s.opts.OneKey && !strings.HasPrefix(s.keyType, "ip"):
		s.list.comments = allComments
		if s.opts.Patient {
			s.source.Hosts = true
		}
		return nil
	case s.list.form == checksumList:
		s.list.comments = allComments
		return nil
	case isNames:
		s.list.comments = allComments
	case s.list.comments == noComments:
		s.list.comments = s.commentsByContent(lines, bare)
	}
	if len(bare) > 0 {
		hash, _, isPair := bytes.Cut(bare[0], []byte{':'})
		if hashCount.Match(bare[0]) && (isDigest(hash) || strings.HasPrefix(s.keyType, "hex")) {
			return errHashCount
		}
		if isPair && isDigest(hash) {
			return errHashPair
		}
	}
	rows := uncommented(lines, max(s.list.comments, spacedComments))
	switch {
	case s.opts.NoQuotes:
		s.list.form = wholeLines
	case mostlyQuoted(rows):
		s.list.form = quotedList
	case isNames:
		s.list.form = nameList
	default:
		s.list.form = plainList
	}
	return s.refuseTable(rows)
}

// mostlyNames reports that the lines are a list of domain names. Lines such as "#tag" count against that.
func mostlyNames(lines, bare [][]byte) bool {
	return 2*len(bare) >= len(uncommented(lines, spacedComments)) && guess.KeyType(bare) == "domain"
}

// commentsByContent finds the rule for a filter whose keys could be any text. Comments are
// skipped only among keys that are all of one sort, such as addresses, digests or host names.
func (s *splitter) commentsByContent(lines, bare [][]byte) commentRule {
	spaced := uncommented(lines, spacedComments)
	detected := keys.Detect(bare)
	isName := func(line []byte) bool { return bytes.IndexByte(line, '.') > 0 && !bytes.ContainsAny(line, " \t/") }
	switch {
	case s.keyType == "" && commentsOf(detected) == allComments && 2*len(bare) > len(spaced):
		return allComments
	case detected != "", len(bare) > 0 && count(bare, isName) == len(bare):
		return spacedComments
	}
	return noComments
}

// formOf knows hosts files and checksum lists by most of their lines, and returns plainList for any other.
func formOf(lines [][]byte) listForm {
	checksums := count(lines, func(line []byte) bool { return checksumIn(line) != nil })
	switch {
	case 2*count(lines, isHostsLine) > len(lines):
		return hostsFile
	case checksums > 0 && 2*(checksums+count(lines, isDigest)) > len(lines):
		return checksumList
	}
	return plainList
}

// isHostsLine reports whether a line is an address and then host names.
func isHostsLine(line []byte) bool {
	line, _, _ = bytes.Cut(line, []byte{'#'})
	address, names := cutField(line)
	if len(names) == 0 || !isAddress(address) || !hostNames.Match(names) {
		return false
	}
	// "192.0.2.7 scanner" is an address with a remark.
	name, _ := cutField(names)
	return bytes.IndexByte(name, '.') > 0 || isOwnName(name) || string(address) == "0.0.0.0" || bytes.HasPrefix(address, []byte("127."))
}

// uncommented returns what is left of lines without their comments.
func uncommented(lines [][]byte, rule commentRule) (left [][]byte) {
	for _, line := range lines {
		if line = rule.strip(line); len(line) > 0 {
			left = append(left, line)
		}
	}
	return left
}

func count[T []byte | sampleRow](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}
