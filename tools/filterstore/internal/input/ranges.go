package input

import (
	"bytes"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
)

var (
	rangeEndName = regexp.MustCompile(`(?i)(^|[^a-z]|ip)(end|last|to|stop)($|[^a-z]|ip)`)
	maskName     = regexp.MustCompile(`(?i)^"?\s*(prefix([ _]?len(gth)?)?|cidr|((sub)?net[ _]?)?mask)\s*"?$`)
)

// refuseRangeTable refuses a key column of addresses if one of the next two columns makes ranges
// of them, as in lists of countries. Every address but the first of each range would be missed.
func (s *splitter) refuseRangeTable(rows sample, header *sampleRow) error {
	keys := s.layout.picker.keys
	if s.opts.Raw || len(keys) == 0 || len(keys[0]) != 1 {
		return nil
	}
	first := keys[0][0]
	for _, other := range []int{first + 1, first + 2} {
		var name []byte
		if header != nil && other < len(header.cells) {
			name = header.cells[other]
		}
		if rows.hasRanges(first, other, name) {
			return fmt.Errorf("columns %d and %d look like ranges of addresses, and those inside the ranges would be missed\n"+
				"Write each range in one column, as FIRST-LAST or ADDRESS/BITS, or add --raw to take each cell as one key", first+1, other+1)
		}
	}
	return nil
}

// hasRanges reports whether most addresses in one column are the start of a range that another column, of this name or of none, ends.
func (s sample) hasRanges(column, other int, name []byte) bool {
	named := rangeEndName.Match(name)
	numeric := named && bytes.Contains(bytes.ToLower(name), []byte("ip"))
	var (
		starts, ranges, wide, inOrder int
		previous                      netip.Addr
	)
	for _, row := range s.rows {
		first := row.address(column, numeric)
		if !first.IsValid() {
			continue
		}
		starts++
		last := row.address(other, numeric)
		if !last.IsValid() || last.Less(first) {
			continue
		}
		if first != last {
			wide++
		}
		if previous.Less(first) {
			inOrder++
		}
		ranges, previous = ranges+1, last
	}
	// A log of connections has two addresses in a row too, but is not in order for long.
	least := 2
	if name != nil {
		least = 8
	}
	isOrdered := ranges >= least && 10*inOrder >= 9*starts
	return starts > 0 && maskName.Match(name) || wide > 0 && (named && 2*ranges > starts || isOrdered)
}

// address returns the address in a cell, which with numeric may be written as a number, or the zero address.
func (row sampleRow) address(column int, numeric bool) netip.Addr {
	if column >= len(row.cells) {
		return netip.Addr{}
	}
	text := string(trim(unquote(row.cells[column])))
	if n, err := strconv.ParseUint(text, 10, 32); err == nil && numeric {
		return netip.AddrFrom4([4]byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)})
	}
	address, _ := netip.ParseAddr(text)
	return address
}
