package xlsx

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
)

// maxMerges bounds the memory that a sheet's merged cells take.
const maxMerges = 1 << 21

// A Merge is a block of cells that are shown as one. Only its top left cell holds the value.
type Merge struct {
	Top, Bottom int32 // as in Row.Number
	Left, Right int32 // positions in Row.Cells
}

var mergeTag = regexp.MustCompile(`^(?:[\w.-]+:)?mergeCell\s[^>]*?ref\s*=\s*["']\$?([A-Za-z]+)\$?(\d+):\$?([A-Za-z]+)\$?(\d+)["']`)

// Merges returns a sheet's merged cells from the top down. They are stored after its rows, so this
// takes a pass of its own, which only searches for their tags and leaves it to Rows to check the XML.
func (b *Book) Merges(sheet Sheet) (merges []Merge, err error) {
	part, err := b.open(sheet.part)
	if err != nil {
		return nil, err
	}
	defer part.content.Close()
	pieces := bufio.NewScanner(part.content)
	pieces.Buffer(make([]byte, 64<<10), maxPiece)
	pieces.Split(wholeTags)
	for pieces.Scan() {
		if !bytes.Contains(pieces.Bytes(), []byte("mergeCell")) {
			continue
		}
		for tag := range bytes.SplitSeq(pieces.Bytes(), []byte{'<'}) {
			if m := mergeTag.FindSubmatch(tag); m != nil {
				top, _ := strconv.ParseInt(string(m[2]), 10, 32)
				bottom, _ := strconv.ParseInt(string(m[4]), 10, 32)
				merges = append(merges, Merge{int32(top), int32(bottom), int32(columnNumber(string(m[1])) - 1), int32(columnNumber(string(m[3])) - 1)})
			}
		}
		if len(merges) > maxMerges {
			return nil, errors.New("this sheet has more than two million merged cells; unmerge them, and fill each with its value")
		}
	}
	switch err := pieces.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, errPieceTooLong
	case err != nil:
		return nil, damaged(err)
	}
	slices.SortFunc(merges, func(x, y Merge) int { return cmp.Compare(x.Top, y.Top) })
	return merges, nil
}

// wholeTags is a bufio.SplitFunc that gives all that it can without cutting a tag in two.
func wholeTags(data []byte, atEOF bool) (advance int, piece []byte, err error) {
	end := bytes.LastIndexByte(data, '<')
	if atEOF {
		end = len(data)
	}
	if end <= 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}
