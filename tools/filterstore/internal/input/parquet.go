package input

import (
	"errors"
	"fmt"
	"slices"

	"github.com/filterstore/filterstore/tools/filterstore/internal/columnar"
)

// parquetMagic is the four letters that begin a file, and the first byte of a page or of the footer.
const parquetMagic = "PAR1\x15"

// parquetStep is how many rows are read from one column before the next has its turn.
const parquetStep = 256

// parquetFormat reads only the columns that the options name. A row's line is its number from 1, and it has no text.
type parquetFormat struct {
	stream  *stream
	source  *Source
	opts    *Options
	picker  *picker
	columns []*columnar.Column // for each of picker.used
	row     int64              // how many have been read

	cells [][]byte
	ends  [][]int // for each of the columns, the bounds of a step's cells in the batch's text
}

func newParquet(s *stream, source *Source, opts *Options) (format, error) {
	content, size, err := s.seekable()
	if err != nil {
		return nil, err
	}
	file, err := columnar.Open(content, size)
	if err != nil {
		return nil, err
	}
	var header sampleRow
	for _, name := range file.Names() {
		header.cells = append(header.cells, []byte(name))
	}
	if len(opts.Columns) == 0 && len(header.cells) != 1 {
		return nil, fmt.Errorf("this is a Parquet file with the columns %s; name the key's with --column NAME", header.names(opts))
	}
	p := &parquetFormat{stream: s, source: source, opts: opts, cells: make([][]byte, len(header.cells))}
	p.picker, err = newPicker(opts, header.cells)
	if _, missing := errors.AsType[errNoColumn](err); missing {
		return nil, fmt.Errorf("%w; the columns are %s", err, header.names(opts))
	}
	if err != nil {
		return nil, err
	}
	for _, index := range p.picker.used {
		if index >= len(p.cells) {
			return nil, fmt.Errorf("there is no column %d; the table has %d", index+1, len(p.cells))
		}
		column, err := file.Column(index)
		if err != nil {
			return nil, err
		}
		p.columns = append(p.columns, column)
	}
	p.ends = make([][]int, len(p.columns))
	source.Parquet, source.release = file, s.release
	return p, nil
}

func (p *parquetFormat) read(b *Batch) (end bool, err error) {
	rows := p.source.Parquet.Rows()
	for p.row < rows && b.size() < p.opts.BatchKeys && len(b.buf) < p.opts.BatchBytes {
		if err := p.readStep(b, int(min(parquetStep, rows-p.row))); err != nil {
			return false, &Error{p.source.Name, p.row + 1, err}
		}
	}
	if p.row < rows {
		return false, nil
	}
	return true, p.stream.awaitDigest()
}

func (p *parquetFormat) readStep(b *Batch, n int) (err error) {
	var inexact []int
	for i, column := range p.columns {
		b.buf, p.ends[i], err = column.Append(b.buf, append(p.ends[i][:0], len(b.buf)), n, func(end int) { inexact = append(inexact, end-1) })
		if err != nil {
			return err
		}
	}
	p.picker.reserve(b, n)
	only := p.picker.onlyCell()
	for row := range n {
		p.row++
		for i, cell := range p.picker.used {
			p.cells[cell] = b.buf[p.ends[i][row]:p.ends[i][row+1]]
		}
		switch {
		case len(inexact) > 0 && slices.Contains(inexact, row):
			b.Bad = append(b.Bad, Bad{Line: p.row, Reason: columnar.ErrInexact.Error()})
		case only >= 0 && bare(p.cells[only]):
			b.add(p.cells[only], nil, p.row)
		default:
			p.picker.pick(b, p.row, nil, p.cells)
		}
	}
	return nil
}

// close leaves the file open, for the rows that are still to be copied from it. Batch.Done closes it.
func (p *parquetFormat) close() {}
