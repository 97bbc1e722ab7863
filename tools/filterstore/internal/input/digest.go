package input

import (
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"sync"
)

// A Digest is the SHA-256 of a file, or of standard input, as it is stored.
type Digest struct {
	Name   string
	SHA256 [sha256.Size]byte
}

// Digests returns a Digest for each file, in order. It needs Options.Digests, and Read must have returned io.EOF.
func (r *Reader) Digests() []Digest { return r.digests }

// A digestReader hashes the very bytes that it passes on. Each read is hashed in the background, while its caller splits it.
type digestReader struct {
	stored  io.Reader
	state   hash.Hash
	copied  []byte
	hashing sync.WaitGroup
	result  *Digest // its SHA256 is set at the end of the input
}

func (d *digestReader) Read(p []byte) (int, error) {
	n, err := d.stored.Read(p)
	d.hashing.Wait()
	if errors.Is(err, io.EOF) {
		d.state.Write(p[:n])
		d.state.Sum(d.result.SHA256[:0])
	} else {
		d.copied = append(d.copied[:0], p[:n]...)
		d.hashing.Go(func() { d.state.Write(d.copied) })
	}
	return n, err
}

// digestInBackground reads a plain file from start to end for its digest, while its format reads parts of it.
func (s *stream) digestInBackground() {
	done := make(chan error, 1)
	go func() {
		_, err := s.content.WriteTo(struct{ io.Writer }{io.Discard}) // in this form it reads a whole buffer at a time
		done <- err
	}()
	s.digested = done
}

// awaitDigest returns once the digest is set. Call it once, when the format has read all that it needs.
func (s *stream) awaitDigest() error {
	if s.digested == nil {
		return nil
	}
	return <-s.digested
}
