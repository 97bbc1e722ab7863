package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxRecord is the length of the longest line or table row.
	MaxRecord = 16 << 20

	// readSize keeps the bytes of one read in the processor's cache until they are split.
	readSize = 256 << 10

	// suspicionWait is how long a pipe may be silent after first lines that look like a table.
	suspicionWait = 2 * time.Second
)

var (
	errTooLong = errors.New("the line is longer than 16 MiB; is this a list with one key a line?")
	errNUL     = errors.New("there is a NUL byte, as in a binary file or in UTF-16 without a byte-order mark; " +
		"add --encoding utf-16le (or utf-16be), or --raw if such bytes belong in it")
	errEncoding = errors.New("this line is not in the encoding that --encoding names; name another, or correct the line")
)

// unreadable lists formats that would otherwise pass for lines of text.
var unreadable = []struct{ magic, advice string }{
	{"\xd0\xcf\x11\xe0", "an old Excel workbook (.xls), or one with a password; save it as .xlsx without one, or as CSV"},
	{"\xfd7zXZ\x00", "an xz archive; pipe it through xzcat"},
	{"BZh91AY&SY", "a bzip2 archive; pipe it through bzcat"},
	{"7z\xbc\xaf\x27\x1c", "a 7-Zip archive; unpack it first"},
	{"Rar!\x1a\x07", "a RAR archive; unpack it first"},
	{"%PDF-1.", "a PDF document; export the list as text or CSV"},
}

// marks gives the encoding in which a table with each byte-order mark is written back.
var marks = map[string]encoding.Encoding{
	"\xef\xbb\xbf": nil,
	"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
}

// text is the format of lists and tables. Its keys point into the read buffer.
type text struct {
	splitter
	stream  *stream
	decoded io.Reader
	pump    *pump  // nil unless the input is a pipe
	rest    []byte // what was read but is not yet a whole record
}

// A splitter cuts the text of one input into records.
type splitter struct {
	opts    *Options
	keyType string
	source  *Source
	line    int64 // the number of the line at which the next text begins

	layout    *layout // nil for a list
	list      list
	fields    jsonFields
	judged    bool   // later lines can no longer change what the input is taken for
	head      []byte // until then, the text that has been split
	suspicion error  // what is wrong with the lines so far, unless later ones show otherwise
}

func newText(s *stream, split splitter) (format, error) {
	opts, source := split.opts, split.source
	for _, format := range unreadable {
		if startsWith(s.content, format.magic) {
			return nil, fmt.Errorf("this is %s", format.advice)
		}
	}
	t := &text{splitter: split, stream: s, decoded: s.content}
	if opts.isTable() {
		t.layout = &layout{}
	}
	if opts.Encoding != nil && opts.Encoding != unicode.UTF8 {
		guarded := transform.NewReader(s.content, &utf8Guard{})
		source.Encoding, t.decoded = opts.Encoding, opts.Encoding.NewDecoder().Reader(guarded)
	}
	for mark, marked := range marks {
		if (!opts.Raw || opts.isTable() || opts.Encoding != nil) && startsWith(s.content, mark) {
			source.Mark, source.Encoding = mark, marked
			t.decoded = transform.NewReader(s.content, unicode.BOMOverride(transform.Nop))
		}
	}
	if s.isPipe {
		t.pump = startPump(t.decoded, s.release)
	}
	return t, nil
}

func (t *text) read(b *Batch) (end bool, err error) {
	buf := append(b.buf, t.rest...)
	start, total := 0, 0 // buf[start:] is not yet split
	for {
		// Reads that grow with what is held keep the rescans of a long record linear.
		size := max(readSize, (len(buf)-start)/4)
		if cap(buf)-len(buf) < size {
			// Keys that were split already keep the old buffer alive.
			buf, start = append(make([]byte, 0, 2*(total+len(buf)-start+size)), buf[start:]...), 0
		}
		if t.suspicion != nil && t.pump != nil && b.size() == 0 && !t.pump.await(suspicionWait) {
			return false, &Error{t.source.Name, t.line, t.suspicion}
		}
		n, readErr := t.fill(buf[len(buf):len(buf)+size], b.size() == 0)
		buf = buf[:len(buf)+n]
		final := errors.Is(readErr, io.EOF)

		used, err := t.splitChecked(b, buf[start:], final)
		start += used
		total += used
		switch {
		case readErr != nil && !final:
			return false, &Error{t.source.Name, t.line, explain(readErr)}
		case err == nil && len(buf)-start > MaxRecord+len("\r"):
			err = t.tooLong()
		}
		if err != nil {
			return false, &Error{t.source.Name, t.line, err}
		}
		if final {
			if err := t.fields.checkAllFound(); err != nil {
				return false, fmt.Errorf("%s: %w", t.source.Name, err)
			}
		}
		full := n < size || b.size() >= t.opts.BatchKeys || total >= t.opts.BatchBytes
		if final || full && b.size() > 0 {
			b.buf, t.rest = buf, append(t.rest[:0], buf[start:]...)
			b.Oversize = total > t.opts.BatchBytes+2*readSize
			return final, nil
		}
		if b.size() == 0 && start > 0 { // only skipped lines so far, which need not be kept
			buf, start, total = buf[:copy(buf, buf[start:])], 0, 0
		}
	}
}

// fill reads until p is full or a pipe pauses. With wait it does not return empty-handed.
func (t *text) fill(p []byte, wait bool) (n int, err error) {
	if t.pump != nil {
		return t.pump.fill(p, wait)
	}
	// Not io.ReadFull, which reports a short last read as a cut-off archive does.
	for n < len(p) && err == nil {
		var got int
		got, err = t.decoded.Read(p[n:])
		n += got
	}
	return n, err
}

func (t *text) close() {
	if t.pump != nil {
		close(t.pump.stop) // it releases the stream once its read returns
	} else {
		t.stream.release()
	}
}

// splitChecked is split, with a look at bytes that would make keys which never match.
func (s *splitter) splitChecked(b *Batch, text []byte, final bool) (int, error) {
	if s.source.Encoding != nil && s.source.Mark == "" {
		// A decoder puts U+FFFD for what it cannot read.
		if at := bytes.IndexRune(text, utf8.RuneError); at >= 0 {
			s.line += int64(bytes.Count(text[:at], []byte{'\n'}))
			return 0, errEncoding
		}
	}
	first := len(b.Keys)
	used, err := s.split(b, text, final)
	hasNUL := func(text []byte) bool { return bytes.IndexByte(text, 0) >= 0 }
	switch {
	case s.opts.Raw, errors.Is(err, errTar):
	case err != nil && s.source.Table == nil && hasNUL(text):
		return used, errNUL
	case hasNUL(text[:used]) || !utf8.Valid(text[:used]): // a table's other cells may hold anything
		for i, key := range b.Keys[first:] {
			if hasNUL(key) {
				s.line = b.lines[first+i]
				return used, errNUL
			}
			if !utf8.Valid(key) {
				b.Tally.NotUTF8++
			}
		}
	}
	return used, err
}

// split adds the whole records of text to b and returns their length.
func (s *splitter) split(b *Batch, text []byte, final bool) (used int, err error) {
	inHead := !s.judged
	if inHead {
		if ready, err := s.judge(text, final); !ready {
			return 0, err
		}
	}
	if s.source.JSON {
		return s.splitJSON(b, text, final)
	}
	if s.layout != nil {
		return s.splitRows(b, text, final)
	}
	first, firstKeyless := len(b.Keys), len(b.Keyless)
	used, err = s.splitLines(b, text, final)
	if inHead && s.list.comments != noComments || s.list.concerns(text[:used]) {
		s.list.extract(b, s.opts, first, firstKeyless)
	} else if len(b.Rows) > 0 {
		b.fillRows()
	}
	if !s.judged {
		s.head = append(s.head, text[:used]...)
	}
	return used, err
}

func (s *splitter) tooLong() error {
	if s.layout != nil {
		return errRowTooLong
	}
	return errTooLong
}
