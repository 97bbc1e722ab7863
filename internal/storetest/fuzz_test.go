package storetest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
)

// patched returns data with some bits flipped from an offset on, and less so many last bytes.
func patched(data []byte, at uint32, mask []byte, cut uint16) []byte {
	data = slices.Clone(data)
	for i, b := range mask {
		data[(uint64(at)+uint64(i))%uint64(len(data))] ^= b
	}
	return data[:max(len(data)-int(cut), 0)]
}

// fuzzFiles patches the files of a real store, as noise would not get past their first bytes.
func fuzzFiles(f *testing.F, empty int, pattern string) {
	boundMemory(f)
	p := newSpecimen(f, empty)
	paths := slices.DeleteFunc(slices.Clone(p.paths), func(path string) bool {
		matches, _ := filepath.Match(pattern, filepath.Base(path))
		return !matches
	})
	for i, at := range []uint32{16, 32, journalHeader, 3*format.PageSize + 10} {
		f.Add(uint8(i), at, []byte{1, 0, 0x80}, uint16(i/3))
	}
	f.Fuzz(func(t *testing.T, which uint8, at uint32, mask []byte, cut uint16) {
		path := paths[int(which)%len(paths)]
		Must(t, p.judge(path, patched(p.files[path], at, mask, cut), p.owners[path], which >= 128))
	})
}

func FuzzCatalog(f *testing.F) { fuzzFiles(f, 20, format.CatalogName) }
func FuzzHead(f *testing.F)    { fuzzFiles(f, 0, catalog.HeadName) }
func FuzzSegment(f *testing.F) { fuzzFiles(f, 0, "*"+format.SegmentExt) }
func FuzzJournal(f *testing.F) { fuzzFiles(f, 0, "*"+format.JournalExt) }

// exports returns the streams of small filters of each sort, with segments and a journal.
func exports(f *testing.F) (streams [][]byte) {
	s := OpenStore(f, memoryDir(f), Options{Manual: true})
	for _, cfg := range modelConfigs[:5] {
		filter := Create(f, s, "a", cfg)
		Load(f, filter, modelKeys[:100])
		var stream bytes.Buffer
		Must(f, cmp.Or(filter.AddBatch(modelKeys[100:110]), filter.Export(context.Background(), &stream), s.DeleteFilter("a")))
		streams = append(streams, stream.Bytes())
	}
	return streams
}

func FuzzImport(f *testing.F) {
	boundMemory(f)
	streams := exports(f)
	for i := range streams {
		f.Add(uint8(i), uint32(11*i*i*i), []byte{0x03}, uint16(i/3))
	}
	s := OpenStore(f, memoryDir(f), Options{Manual: true})
	f.Fuzz(func(t *testing.T, which uint8, at uint32, mask []byte, cut uint16) {
		stream := streams[int(which)%len(streams)]
		if changed := patched(stream, at, mask, cut); !bytes.Equal(changed, stream) {
			_, err := s.Import(context.Background(), "a", bytes.NewReader(changed))
			WantError(t, err, filterstore.ErrCorrupt)
			Must(t, noStrayFiles(s))
		}
	})
}

// blockSizes lists the blocks that follow a record in a stream, until they are enough.
func blockSizes(r *format.Filter) (sizes []int) {
	for _, l := range r.AllLayers() {
		for _, s := range l.Segments {
			if s.File != 0 {
				sizes = append(sizes, s.Pages*format.PageSize)
			}
		}
	}
	for _, j := range r.Journals {
		if j.Words > 0 {
			sizes = append(sizes, 8*min(j.Words, format.BlockWords))
		}
	}
	return sizes
}

// FuzzRecord gives any record, pages and journal their right checksums, as a
// faulty program would. What Import takes must then work or be called damaged.
func FuzzRecord(f *testing.F) {
	boundMemory(f)
	for _, stream := range exports(f) {
		in, err := format.NewExportReader(bytes.NewReader(stream))
		Must(f, err)
		var contents []byte
		for _, size := range blockSizes(in.Filter) {
			block := make([]byte, size)
			Must(f, in.Block(block))
			contents = append(contents, block...)
		}
		encoded, err := in.Filter.Encode()
		Must(f, err)
		f.Add(encoded[4:], contents)
	}
	dir, ctx := memoryDir(f), context.Background()
	s, err := Open(dir, &Options{Manual: true, Memory: 16 << 20})
	Must(f, err)
	defer s.Close()
	f.Fuzz(func(t *testing.T, text, contents []byte) {
		usable := func(err error) bool {
			t.Helper()
			if !errors.Is(err, filterstore.ErrCorrupt) && !errors.Is(err, filterstore.ErrVersion) && !errors.Is(err, filterstore.ErrFull) && !errors.Is(err, filterstore.ErrBadKey) {
				Must(t, err)
			}
			return err == nil
		}
		r, err := format.Decode("record", append(binary.LittleEndian.AppendUint32(nil, damage.Sum(text)), text...))
		if !usable(err) {
			return
		}
		var stream bytes.Buffer
		out, err := format.NewExportWriter(&stream, r)
		Must(t, err)
		for _, size := range blockSizes(r) {
			if size <= len(contents) {
				Must(t, out.Block(contents[:size]))
				contents = contents[size:]
			}
		}
		filter, err := s.Import(ctx, "a", &stream)
		if !usable(err) {
			return
		}
		defer func() { Must(t, s.DeleteFilter("a")) }()
		_, err = filter.HasBatch(nil, modelKeys[:200])
		usable(err)
		_, err = filter.Stats()
		usable(err)
		usable(filter.Export(ctx, io.Discard))
		if keys := modelKeys[90:120]; r.Capacity < 1e6 && usable(filter.AddBatch(keys)) { // else a merge may rightly be large
			usable(missing(filter, keys))
			if usable(filter.Merge(ctx)) {
				usable(missing(filter, keys))
			}
		}
	})
}
