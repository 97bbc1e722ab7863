package input

import (
	"fmt"
	"net/netip"
	"regexp"
)

var rangeEndName = regexp.MustCompile(`(?i)(^|[^a-z]|ip)(end|last|to|stop)($|[^a-z]|ip)`)

// refuseRangeTable refuses a key column of addresses beside which the next column has the ends of
// their ranges, as in lists of countries. Every address but the first of each range would be missed.
func (s *splitter) refuseRangeTable(rows sample, header *sampleRow) error {
	keys := s.layout.picker.keys
	if s.opts.Raw || len(keys) == 0 || len(keys[0]) != 1 {
		return nil
	}
	column := keys[0][0]
	var (
		ranges, wide int
		previous     netip.Addr
		inOrder      = true
	)
	for _, row := range rows.rows {
		if len(row.cells) < column+2 {
			continue
		}
		first, err := netip.ParseAddr(string(trim(unquote(row.cells[column]))))
		if err != nil {
			continue
		}
		last, err := netip.ParseAddr(string(trim(unquote(row.cells[column+1]))))
		if err != nil || last.Less(first) {
			return nil
		}
		ranges, inOrder, previous = ranges+1, inOrder && previous.Less(first), last
		if first != last {
			wide++
		}
	}
	// A log of connections has two addresses in a row too, but is not in order and has other names.
	named := header != nil && len(header.cells) > column+1 && rangeEndName.Match(header.cells[column+1])
	if wide == 0 || !named && (!inOrder || ranges < 2) {
		return nil
	}
	return fmt.Errorf("columns %d and %d look like the first and the last address of ranges, and the addresses between them would be missed\n"+
		"Write each range as FIRST-LAST in one column, or add --raw to take the addresses in column %[1]d alone", column+1, column+2)
}
