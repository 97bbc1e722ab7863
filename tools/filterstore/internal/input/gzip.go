package input

import (
	"bufio"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
)

const gzipMagic = "\x1f\x8b"

// gzipReader reads every member of a gzip file. Like gunzip, it passes over
// the zeros with which tapes and some transfers fill the last block.
type gzipReader struct {
	stored *bufio.Reader
	member gzip.Reader
}

func newGzipReader(stored *bufio.Reader) (*gzipReader, error) {
	g := &gzipReader{stored: stored}
	return g, g.startMember()
}

func (g *gzipReader) startMember() error {
	err := g.member.Reset(g.stored)
	g.member.Multistream(false)
	if errors.Is(err, io.EOF) { // within the member's header
		return io.ErrUnexpectedEOF
	}
	return err
}

func (g *gzipReader) Read(p []byte) (int, error) {
	for {
		n, err := g.member.Read(p)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
		if err := g.skipZeros(); err != nil {
			return 0, err
		}
		if next, _ := g.stored.Peek(1); next[0] != gzipMagic[0] {
			return 0, errors.New("other data follows the gzip archive; if it can be left out, pipe the file through gzip -dc")
		}
		if err := g.startMember(); err != nil {
			return 0, err
		}
	}
}

func (g *gzipReader) skipZeros() error {
	for {
		c, err := g.stored.ReadByte()
		if err != nil {
			return err
		}
		if c != 0 {
			return g.stored.UnreadByte()
		}
	}
}
