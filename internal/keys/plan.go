package keys

import (
	_ "embed" // for dialling.txt
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

//go:embed dialling.txt
var diallingTable string

// maxE164Digits is past the standard's 15, as some countries are, and fits a uint64.
const maxE164Digits = 19

// A plan holds the dialling rules of one calling code.
type plan struct {
	line              string // what it was parsed from
	code              uint64
	codeText          string
	regions           []string
	exits             []string // prefixes for calling abroad; x is any digit
	trunks            []string // prefixes of a national call, the common one first
	shortest, longest int      // the usual lengths of a national number
	assigned          shapes   // the numbers in use
	bare              shapes   // those of unusual length that are written with no trunk prefix

	lengths uint32   // a bit for each length in use
	starts  [10]bool // the digits that a national number may start with

	memo memo // the only part that changes
}

// shapes has, for the first two digits of a national number, a bit for each length.
type shapes [100]uint32

func (s *shapes) has(head, length int) bool { return s[head]>>length&1 != 0 }

var errBadPlan = errors.New("the stored dialling rule is damaged")

// parsePlan reads a line of dialling.txt:
//
//	CODE REGIONS EXITS TRUNKS SHORTEST-LONGEST ASSIGNED BARE
//
// Lists have commas, and "-" is an empty one. A shape is LENGTH:FIRST-LAST: the
// numbers of that length whose first two digits lie in that range.
func parsePlan(line string) (*plan, error) {
	fields := strings.Fields(line)
	if len(fields) != 7 {
		return nil, errBadPlan
	}
	p := &plan{
		line: line, codeText: fields[0],
		regions: splitList(fields[1]), exits: splitList(fields[2]), trunks: splitList(fields[3]),
	}
	var err error
	if p.code, err = strconv.ParseUint(p.codeText, 10, 64); err != nil || len(p.codeText) > 3 {
		return nil, errBadPlan
	}
	maxLength := maxE164Digits - len(p.codeText)
	var ok bool
	p.shortest, p.longest, ok = parseRange(fields[4], maxLength)
	if !ok || !p.assigned.parse(fields[5], maxLength) || !p.bare.parse(fields[6], maxLength) {
		return nil, errBadPlan
	}
	// An unassigned range is accepted, unless it looks like a prefix.
	for digit := 1; digit <= 9; digit++ {
		p.starts[digit] = len(p.trunks) == 0 || p.trunks[0] != strconv.Itoa(digit)
	}
	for head, lengths := range p.assigned {
		p.lengths |= lengths
		p.starts[head/10] = p.starts[head/10] || lengths != 0
	}
	return p, nil
}

func splitList(list string) []string {
	if list == "-" {
		return nil
	}
	return strings.Split(list, ",")
}

func parseRange(text string, limit int) (first, last int, ok bool) {
	from, to, _ := strings.Cut(text, "-")
	first, err1 := strconv.Atoi(from)
	last, err2 := strconv.Atoi(to)
	return first, last, err1 == nil && err2 == nil && first <= last && last <= limit
}

func (s *shapes) parse(list string, maxLength int) (ok bool) {
	for _, shape := range splitList(list) {
		lengthText, heads, _ := strings.Cut(shape, ":")
		length, err := strconv.Atoi(lengthText)
		first, last, ok := parseRange(heads, len(s)-1)
		if err != nil || !ok || length < 2 || length > maxLength {
			return false
		}
		for head := first; head <= last; head++ {
			s[head] |= 1 << length
		}
	}
	return true
}

// plans returns the table, indexed by calling code.
var plans = sync.OnceValue(func() *[1000]*plan {
	var byCode [1000]*plan
	for line := range strings.Lines(diallingTable) {
		if line[0] == '#' {
			continue
		}
		p, err := parsePlan(strings.TrimSpace(line))
		if err != nil {
			panic("keys: bad line in dialling.txt: " + line)
		}
		byCode[p.code] = p
	}
	return &byCode
})

func regionPlan(region string) (*plan, error) {
	for _, p := range plans() {
		if p != nil && slices.Contains(p.regions, region) {
			return p, nil
		}
	}
	return nil, fmt.Errorf("unknown region %q: give a two-letter ISO 3166 country code, such as US, GB or CN", region)
}

// storedPlan returns the plan of a stored line. Filters share the table's own
// copy where it is the same.
func storedPlan(region, line string) (*plan, error) {
	if p, err := regionPlan(region); err == nil && p.line == line {
		return p, nil
	}
	p, err := parsePlan(line)
	if err != nil || !slices.Contains(p.regions, region) {
		return nil, errBadPlan
	}
	return p, nil
}
