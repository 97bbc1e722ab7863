package adoption

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/codec/adopted"
)

// HeaderCursor is the cursor of the first chunk of a dump.
const HeaderCursor = 1

var (
	// ErrBadHeader means that the first chunk of a dump is not the header of a RedisBloom filter.
	ErrBadHeader = errors.New("the dump does not begin with the header of a RedisBloom Bloom filter")

	errNarrowHash = errors.New("the filter uses the 32-bit hash of early versions of RedisBloom, which is not supported")
	errReplaced   = errors.New("the key was replaced while it was being copied; copy it again")
)

// dumpHeader and dumpLayer are the first chunk of BF.SCANDUMP: little-endian, with no padding.
type dumpHeader struct {
	Items                      uint64
	Layers, Options, Expansion uint32
}

type dumpLayer struct {
	Bytes, Bits, Items uint64
	Rate, BitsPerItem  float64
	Probes             uint32
	Capacity           uint64
	Log2Bits           uint8 // unless it is 0, it stands in for Bits
}

const (
	optionWideHash = 4
	maxDumpLayers  = 4096
)

func (l dumpLayer) array() adopted.Array {
	array := adopted.Array{Scheme: adopted.RedisBloom, Bits: l.Bits, Probes: int(min(l.Probes, adopted.MaxProbes+1))}
	if l.Log2Bits != 0 {
		array.Bits = 1 << l.Log2Bits
	}
	return array
}

// Dump follows the chunks of one dump of a RedisBloom filter.
type Dump struct {
	layers []dumpLayer
	layer  int    // that the next byte belongs to
	offset uint64 // of that byte in its layer
	cursor int64  // of the last chunk
}

// ParseDump reads the first chunk of a dump.
func ParseDump(chunk []byte) (*Dump, error) {
	var header dumpHeader
	n, err := binary.Decode(chunk, binary.LittleEndian, &header)
	if err != nil || header.Layers < 1 || header.Layers > maxDumpLayers {
		return nil, ErrBadHeader
	}
	d := &Dump{layers: make([]dumpLayer, header.Layers), cursor: HeaderCursor}
	rest, err := binary.Decode(chunk[n:], binary.LittleEndian, d.layers)
	if err != nil || n+rest != len(chunk) {
		return nil, ErrBadHeader
	}
	var size uint64
	for _, l := range d.layers {
		if !l.array().Valid() || l.Bytes < bytesOf(l.array()) {
			return nil, ErrBadHeader
		}
		size += l.Bytes
		if l.Bytes > MaxBytes || size > MaxBytes {
			return nil, errTooLarge
		}
	}
	if header.Options&optionWideHash == 0 {
		return nil, errNarrowHash
	}
	return d, nil
}

// Plan returns the plan of the dumped filter. RedisBloom halves the rate with each
// layer, so new keys get the newest layer's rate: the sum of those that would have followed.
func (d *Dump) Plan(source string) Plan {
	const lowestStated = 1e-9 // a lower rate would limit the number of keys
	plan := Plan{Source: source, Config: filterstore.Config{FPRate: filterstore.LowRate}}
	if rate := d.layers[len(d.layers)-1].Rate; rate > lowestStated && rate <= 0.25 {
		plan.Config.FPRate = rate
	}
	for _, l := range d.layers {
		plan.Arrays, plan.Keys = append(plan.Arrays, l.array()), plan.Keys+l.Items
	}
	return plan
}

// Done reports whether all chunks have been taken.
func (d *Dump) Done() bool { return d.layer == len(d.layers) }

// Take checks that a chunk is the next one, and returns the part of it that holds bits, for a [Writer].
func (d *Dump) Take(cursor int64, chunk []byte) ([]byte, error) {
	size := uint64(len(chunk))
	if d.Done() || size == 0 || cursor != d.cursor+int64(size) || size > d.layers[d.layer].Bytes-d.offset {
		return nil, fmt.Errorf("a chunk of %d bytes with cursor %d does not follow the one with cursor %d", size, cursor, d.cursor)
	}
	l := d.layers[d.layer]
	used := bytesOf(l.array())
	bits := chunk[:min(size, used-min(used, d.offset))]
	d.cursor, d.offset = cursor, d.offset+size
	if d.offset == l.Bytes {
		d.layer, d.offset = d.layer+1, 0
	}
	return bits, nil
}

// grewInto reports whether a later header can be that of the same filter.
func (d *Dump) grewInto(later *Dump) bool {
	return len(later.layers) >= len(d.layers) && slices.EqualFunc(d.layers, later.layers[:len(d.layers)], func(before, after dumpLayer) bool {
		return before.array() == after.array() && before.Bytes == after.Bytes && before.Items <= after.Items
	})
}

// ScanDump is BF.SCANDUMP on one key.
type ScanDump func(cursor int64) (next int64, chunk []byte, err error)

func (scan ScanDump) header() (*Dump, error) {
	_, chunk, err := scan(0)
	if err != nil {
		return nil, err
	}
	return ParseDump(chunk)
}

// FromRedisBloom adopts a filter that may be taking adds. Those only set bits and
// append layers, so the copy has every key that was there at the start. The settings
// of cfg that are not zero take the place of those of [Dump.Plan].
func FromRedisBloom(ctx context.Context, store *filterstore.Store, name, source string, cfg filterstore.Config, scan ScanDump) (*filterstore.Filter, error) {
	d, err := scan.header()
	if err != nil {
		return nil, err
	}
	plan := d.Plan(source)
	if cfg.FPRate == 0 {
		cfg.FPRate = plan.Config.FPRate
	}
	plan.Config = cfg
	return Adopt(ctx, store, name, plan, func(w io.Writer) error {
		for !d.Done() {
			bits, err := d.fetch(scan)
			if err != nil {
				return err
			}
			if _, err := w.Write(bits); err != nil {
				return err
			}
		}
		return nil
	})
}

// fetch takes the next chunk, and checks that the key still holds the same filter.
func (d *Dump) fetch(scan ScanDump) ([]byte, error) {
	cursor, chunk, err := scan(d.cursor)
	if err != nil {
		return nil, err
	}
	now, err := scan.header()
	if err != nil {
		return nil, err
	}
	if !d.grewInto(now) {
		return nil, errReplaced
	}
	return d.Take(cursor, chunk)
}
