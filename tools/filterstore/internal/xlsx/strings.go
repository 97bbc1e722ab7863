package xlsx

import (
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
)

const (
	// stringsInMemory is how many bytes of shared strings are held before they move to a temporary file.
	stringsInMemory = 16 << 20
	// maxStrings bounds their index, which takes four bytes for each.
	maxStrings = 32 << 20
)

// sharedStrings is the table of the different texts in a workbook, to which cells refer by number.
type sharedStrings struct {
	ends    []uint32 // of each string, in all their bytes
	file    *os.File // the first bytes, or nil
	written uint32   // how many those are
	rest    []byte
}

func (b *Book) readStrings(part string) error {
	p, err := b.open(part)
	if err != nil {
		return err
	}
	defer p.content.Close()
	var text []byte
	for {
		p.allowPiece()
		token, err := p.RawToken()
		if err != nil {
			return p.explain(err)
		}
		if end, ok := token.(xml.EndElement); ok && end.Name.Local == "sst" {
			return p.finish()
		}
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == "si" {
			if text, _, err = p.readText(text[:0]); err != nil {
				return err
			}
			if err := b.strings.add(text); err != nil {
				return err
			}
		}
	}
}

func (s *sharedStrings) add(text []byte) (err error) {
	if len(s.ends) == maxStrings {
		return errors.New("this workbook has more than 33 million different texts; save the sheet as CSV")
	}
	s.rest = append(s.rest, text...)
	s.ends = append(s.ends, s.written+uint32(len(s.rest)))
	if len(s.rest) < stringsInMemory {
		return nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "filterstore-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // so that even a kill leaves nothing; Windows allows it only after Close
	}
	_, err = s.file.Write(s.rest)
	s.written, s.rest = s.written+uint32(len(s.rest)), s.rest[:0]
	return err
}

func (s *sharedStrings) get(number string) (string, error) {
	index, err := strconv.Atoi(strings.TrimSpace(number))
	if err != nil || index < 0 || index >= len(s.ends) {
		return "", damaged(fmt.Errorf("it has no shared string %.20q", number))
	}
	start, end := uint32(0), s.ends[index]
	if index > 0 {
		start = s.ends[index-1]
	}
	if start >= s.written {
		return string(s.rest[start-s.written : end-s.written]), nil
	}
	text := make([]byte, end-start)
	_, err = s.file.ReadAt(text, int64(start))
	return string(text), err
}

func (s *sharedStrings) close() {
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}

// A workbook spells the characters that XML cannot hold, and an underscore that would look like one of those, as _xHHHH_.
var (
	escapedCharacter = regexp.MustCompile(`_x[[:xdigit:]]{4}_`)
	needsEscape      = regexp.MustCompile(`_x[[:xdigit:]]{4}|[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]`)
)

func unescape(text string) string {
	if !strings.Contains(text, "_x") {
		return text
	}
	return escapedCharacter.ReplaceAllStringFunc(text, func(escape string) string {
		code, _ := strconv.ParseUint(escape[2:6], 16, 16)
		return string(rune(code))
	})
}

func escape(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '_' || r >= 0xfffe }) {
		return text
	}
	return needsEscape.ReplaceAllStringFunc(text, func(found string) string {
		characters := []rune(found)
		return fmt.Sprintf("_x%04X_%s", characters[0], string(characters[1:]))
	})
}
