package xlsx

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Type is what a cell holds. A formula has the type of its last result.
type Type byte

// The types of cell.
const (
	Text    Type = iota // the zero Cell is empty
	Number              // also a date or a time, by its Format
	Boolean             // "1" or "0"
	Date                // in ISO 8601, which few programs write
	Failure             // such as "#N/A"
	Unknown             // a formula that has never been calculated
)

// A Cell is a value as the workbook stores it.
type Cell struct {
	Type   Type
	Value  string
	Format *Format // nil for the general one
}

// A Format says how a number is shown.
type Format struct {
	id     int    // of a format that is built into Excel
	code   string // of any other
	isDate bool
	digits int // a whole number is filled with zeros to this length, as a postal code is
}

var (
	// literals matches the parts of a format's code that are shown as they are, or set a colour or a language.
	literals  = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]|(?i)general`)
	zerosOnly = regexp.MustCompile(`^[0 ()+/-]+$`)
)

func newFormat(id int, code string) *Format {
	if code == "" {
		return &Format{id: id, isDate: id >= 14 && id <= 22 || id >= 27 && id <= 36 || id >= 45 && id <= 47 || id >= 50 && id <= 58}
	}
	bare := literals.ReplaceAllString(code, "")
	f := &Format{code: code, isDate: strings.ContainsAny(bare, "ymdhsYMDHS")}
	if zerosOnly.MatchString(bare) {
		f.digits = min(strings.Count(bare, "0"), 64)
	}
	return f
}

func (b *Book) readFormats(part string) error {
	type numberFormat struct {
		ID   int    `xml:"numFmtId,attr"`
		Code string `xml:"formatCode,attr"`
	}
	var styles struct {
		Custom []numberFormat `xml:"numFmts>numFmt"`
		Styles []numberFormat `xml:"cellXfs>xf"`
	}
	if err := b.decode(part, &styles); err != nil {
		return err
	}
	formats := map[int]*Format{}
	for _, custom := range styles.Custom {
		formats[custom.ID] = newFormat(custom.ID, custom.Code)
	}
	for _, style := range styles.Styles {
		if formats[style.ID] == nil && style.ID != 0 {
			formats[style.ID] = newFormat(style.ID, "")
		}
		b.formats = append(b.formats, formats[style.ID])
	}
	return nil
}

// excelDigits is how many digits of a number Excel keeps.
const excelDigits = 15

// String returns the cell as a key or in a CSV file: a number with all its digits and no separators, and a date in ISO 8601.
func (c Cell) String() string {
	switch {
	case c.Type == Boolean && c.Value == "1":
		return "TRUE"
	case c.Type == Boolean:
		return "FALSE"
	case c.Type != Number:
		return c.Value
	case c.Format != nil && c.Format.isDate:
		return dateText(c.Value)
	}
	text := plainNumber(c.Value)
	if c.Format != nil && len(text) < c.Format.digits && isDigits(text) {
		return strings.Repeat("0", c.Format.digits-len(text)) + text
	}
	return text
}

// Fault says why the cell cannot be a key, or returns "" if it can.
func (c Cell) Fault() string {
	switch c.Type {
	case Failure:
		return "the cell holds the error " + c.Value
	case Unknown:
		return "the cell holds a formula that has never been calculated; open the workbook and save it"
	case Number:
		digits := strings.TrimPrefix(plainNumber(c.Value), "-")
		if len(digits) > excelDigits && isDigits(digits) && (!strings.HasSuffix(c.Value, digits) || strings.Trim(digits[excelDigits:], "0") == "") {
			return "the cell holds a number of more than 15 digits, which Excel has rounded; export the column again as text"
		}
	}
	return ""
}

func isDigits(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// plainNumber spells a number without an exponent, and with no more digits than it needs.
func plainNumber(stored string) string {
	if isDigits(strings.TrimPrefix(stored, "-")) {
		return stored
	}
	value, err := strconv.ParseFloat(stored, 64)
	if err != nil {
		return stored
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}

// dateText spells a number of days from the end of 1899.
func dateText(stored string) string {
	const secondsInDay, firstOf1970, firstOf10000, march1900 = 86400, 25569, 2958466, 61
	days, err := strconv.ParseFloat(stored, 64)
	if err != nil || !(days >= 0 && days < firstOf10000) {
		return stored
	}
	layout := time.DateTime
	switch {
	case days < 1:
		layout = time.TimeOnly
	case days == math.Floor(days):
		layout = time.DateOnly
	}
	if days < march1900-1 { // Excel counts a 29 February in 1900
		days++
	}
	return time.Unix(int64(math.Round((days-firstOf1970)*secondsInDay)), 0).UTC().Format(layout)
}
