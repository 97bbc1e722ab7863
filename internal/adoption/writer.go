package adoption

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/codec/adopted"
	"github.com/filterstore/filterstore/internal/format"
)

// MaxBytes bounds the bits of one filter, so that a bad header cannot claim a huge record.
const MaxBytes = 1 << 40

var (
	errTooLarge = errors.New("a filter of more than 1 TiB cannot be adopted")
	errSettings = errors.New("an adopted filter is a Bloom filter of bytes that grows and has no TTL; only its capacity and rate can be chosen")
)

// Plan describes the filter that is to be made.
type Plan struct {
	// Arrays are valid. A key is present if any of them has it.
	Arrays []adopted.Array
	// Config is for the keys that are added afterwards.
	Config filterstore.Config
	// Keys is an estimate of the keys in the arrays, for the filter's history.
	Keys uint64
	// Source says in the filter's history where the bits came from.
	Source string
}

func (p *Plan) record(name string) (*format.Filter, error) {
	settings, err := build.Config[filterstore.Kind, filterstore.KeyType](p.Config).Settings()
	if err != nil {
		return nil, err
	}
	if settings.Kind != string(filterstore.Bloom) || settings.Keys != "bytes" || settings.TTL != 0 || settings.Fixed {
		return nil, errSettings
	}
	r, size := build.NewRecord(name, settings), uint64(0)
	for _, array := range p.Arrays {
		size += bytesOf(array)
		if size > MaxBytes {
			return nil, errTooLarge
		}
		r.Adopted = append(r.Adopted, format.NewAdoptedLayer(array))
	}
	r.Created = time.Now().UnixNano()
	label := strings.ToValidUTF8(p.Source[:min(len(p.Source), format.MaxLoadText)], "")
	r.Note(format.Load{Time: r.Created, Action: string(filterstore.ActionAdopt), Label: label, Added: p.Keys})
	return r, nil
}

// bytesOf is the number of bytes that hold an array's bits.
func bytesOf(array adopted.Array) uint64 { return (array.Bits + 7) / 8 }

// Writer takes the bytes of a plan's arrays, one array after another, and writes
// an export. Bit i of an array is bit i%8 of its byte i/8. It holds one segment in memory.
type Writer struct {
	out     *format.ExportWriter
	arrays  []adopted.Array // that are not yet whole
	written uint64          // bytes of the first of them, without those in segment
	segment []byte
}

// NewWriter writes the start of the export of a filter with a name.
func NewWriter(w io.Writer, name string, plan Plan) (*Writer, error) {
	record, err := plan.record(name)
	if err != nil {
		return nil, err
	}
	out, err := format.NewExportWriter(w, record)
	if err != nil {
		return nil, err
	}
	return &Writer{out: out, arrays: plan.Arrays}, nil
}

// Write takes the next bytes. The last one completes the export.
func (w *Writer) Write(p []byte) (n int, err error) {
	for n < len(p) {
		if len(w.arrays) == 0 {
			return n, errPastEnd
		}
		left := bytesOf(w.arrays[0]) - w.written
		size := int(min(left, format.MaxPages*format.PageSize))
		padded := (size + format.PageSize - 1) / format.PageSize * format.PageSize
		if cap(w.segment) < padded {
			w.segment = make([]byte, 0, padded)
		}
		take := min(len(p)-n, size-len(w.segment))
		w.segment = append(w.segment, p[n:n+take]...)
		n += take
		if len(w.segment) < size {
			break
		}
		pages := w.segment[:padded]
		clear(pages[size:])
		if err := w.out.Block(pages); err != nil {
			return n, err
		}
		w.segment, w.written = w.segment[:0], w.written+uint64(size)
		if uint64(size) == left {
			w.arrays, w.written = w.arrays[1:], 0
		}
	}
	return n, nil
}

// Adopt creates a filter, atomically and durably, of the bytes that fill writes to a [Writer].
func Adopt(ctx context.Context, store *filterstore.Store, name string, plan Plan, fill func(io.Writer) error) (*filterstore.Filter, error) {
	in := StartImport(ctx, store, name)
	w, err := NewWriter(in, name, plan)
	if err == nil {
		err = fill(w)
	}
	return in.Finish(err)
}

// Reserve creates a filter that stands for one whose contents are still to come.
// Every lookup in it is an error.
func Reserve(ctx context.Context, store *filterstore.Store, name string) (*filterstore.Filter, error) {
	plan := Plan{Arrays: []adopted.Array{{Scheme: adopted.Unloaded}}, Source: "a load that is not finished"}
	return Adopt(ctx, store, name, plan, func(io.Writer) error { return nil })
}

// IsReserved reports whether statistics are those of a filter from [Reserve].
func IsReserved(stats filterstore.Stats) bool { return stats.Adopted == string(adopted.Unloaded) }
