package foreign

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"path/filepath"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/adoption"
	"github.com/filterstore/filterstore/internal/codec/adopted"
)

// maxUnstoredBits bounds the zeros that Adopt writes for bits which a header claims and its file lacks.
const maxUnstoredBits = 1 << 30

// Adopt copies the file's bits into a new filter of a store, atomically and durably,
// or gives [filterstore.ErrExists]. The new filter finds every key that this one does,
// and takes further keys. cfg gives the Capacity and FPRate for those alone, and
// that rate comes on top of the file's own.
func (f *Filter) Adopt(ctx context.Context, store *filterstore.Store, name string, cfg filterstore.Config) (*filterstore.Filter, error) {
	h := &f.header
	if !h.array.Valid() || h.Bits-min(h.Bits, h.stored) > maxUnstoredBits {
		return nil, fmt.Errorf("%s: %w", f.path, corrupt("its header claims %d bits, and it holds %d", h.Bits, h.stored))
	}
	plan := adoption.Plan{Arrays: []adopted.Array{h.array}, Config: cfg, Source: filepath.Base(f.path)}
	return adoption.Adopt(ctx, store, name, plan, func(w io.Writer) error {
		buffer, size := make([]byte, 256<<10), (h.Bits+7)/8
		for at := uint64(0); at < size; at += uint64(len(buffer)) {
			err := f.read(func(words []byte) error {
				h.copyBits(buffer, words, at)
				f.file.leave(at, at+uint64(len(buffer)))
				return nil
			})
			if err != nil {
				return err
			}
			if _, err := w.Write(buffer[:min(size-at, uint64(len(buffer)))]); err != nil {
				return err
			}
		}
		return nil
	})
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
	if last := h.stored / 8; last >= at && last-at < uint64(n) {
		dst[last-at] &= 1<<(h.stored%8) - 1
		clear(dst[last-at+1:])
	}
}
