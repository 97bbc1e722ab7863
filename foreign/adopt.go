package foreign

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"path/filepath"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/adoption"
	"github.com/filterstore/filterstore/internal/codec/adopted"
	"github.com/filterstore/filterstore/internal/codec/bloom"
)

// maxUnstoredBits bounds the zeros that Adopt writes for bits which a header claims and its file lacks.
const maxUnstoredBits = 1 << 30

// pieceSize is how many bytes of the bits are read at a time.
const pieceSize = 256 << 10

// Adopt copies the file's bits into a new filter of a store, atomically and durably,
// or gives [filterstore.ErrExists]. The new filter finds every key that this one does,
// and takes further keys. cfg gives the Capacity and FPRate for those alone, and
// that rate comes on top of the file's own. A file that was written to since [Open] gives [ErrCorrupt].
func (f *Filter) Adopt(ctx context.Context, store *filterstore.Store, name string, cfg filterstore.Config) (*filterstore.Filter, error) {
	h := &f.header
	if !h.array.Valid() || h.Bits-min(h.Bits, h.stored) > maxUnstoredBits {
		return nil, fmt.Errorf("%s: %w", f.path, corrupt("its header claims %d bits, and it holds %d", h.Bits, h.stored))
	}
	buffer := make([]byte, pieceSize)
	keys, err := f.estimateKeys(buffer)
	if err != nil {
		return nil, err
	}
	plan := adoption.Plan{Arrays: []adopted.Array{h.array}, Config: cfg, Keys: keys, Source: filepath.Base(f.path)}
	return adoption.Adopt(ctx, store, name, plan, func(w io.Writer) error {
		for n := range h.pieces() {
			piece, err := f.readPiece(buffer, n)
			if err != nil {
				return err
			}
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		return nil
	})
}

func (h *header) pieces() uint64 { return (h.Bits + 8*pieceSize - 1) / (8 * pieceSize) }

// readPiece fills buffer from the start of a piece on, and returns the part of it that is the piece.
func (f *Filter) readPiece(buffer []byte, n uint64) ([]byte, error) {
	at := n * pieceSize
	err := f.read(func(words []byte) error {
		f.header.copyBits(buffer, words, at)
		f.file.leave(at, at+pieceSize)
		return f.file.checkUnwritten()
	})
	return buffer[:min((f.header.Bits+7)/8-at, pieceSize)], err
}

// estimateKeys judges from the set bits in some pieces, which are spread evenly over a large file.
func (f *Filter) estimateKeys(buffer []byte) (uint64, error) {
	const mostPieces = 32
	h := &f.header
	var seen, set uint64
	for n := uint64(0); n < h.pieces(); n += (h.pieces() + mostPieces - 1) / mostPieces {
		if _, err := f.readPiece(buffer, n); err != nil {
			return 0, err
		}
		seen, set = seen+min(h.Bits-8*pieceSize*n, 8*pieceSize), set+bloom.SetBits(buffer)
	}
	keys, _ := h.array.Measure(uint64(math.Round(float64(set) / float64(seen) * float64(h.Bits))))
	return keys, nil
}

// copyBits fills dst with the bits from a byte on, the lowest first. Both are at whole words.
func (h *header) copyBits(dst, words []byte, at uint64) {
	n := copy(dst, words[min(at, uint64(len(words))):])
	clear(dst[n:])
	if h.swap != 0 {
		for i := 0; i < n; i += 8 {
			binary.LittleEndian.PutUint64(dst[i:], binary.BigEndian.Uint64(dst[i:]))
		}
	}
	used := min(h.stored, h.Bits)
	if last := used / 8; last >= at && last-at < uint64(n) {
		dst[last-at] &= 1<<(used%8) - 1
		clear(dst[last-at+1:])
	}
}
