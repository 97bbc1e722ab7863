package adoption

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/adoption/dumptest"
	"github.com/filterstore/filterstore/internal/storetest"
)

func adoptFrom(t *testing.T, scan ScanDump) (*filterstore.Filter, error) {
	store, err := filterstore.Open(t.TempDir(), nil)
	storetest.Must(t, err)
	t.Cleanup(func() { store.Close() })
	f, err := FromRedisBloom(t.Context(), store, "f", "a sample", filterstore.Config{}, scan)
	if names, _ := store.Filters(); err != nil && len(names) > 0 {
		t.Errorf("%v left %q behind", err, names)
	}
	return f, err
}

func wantAnswers(t *testing.T, sample dumptest.Sample, scan ScanDump) {
	t.Helper()
	f, err := adoptFrom(t, scan)
	storetest.Must(t, err)
	if got, err := f.HasBatch(nil, sample.Keys); err != nil || !slices.Equal(got, sample.Answers) {
		t.Errorf("the answers are not RedisBloom's; error %v", err)
	}
	history, err := f.History()
	storetest.Must(t, err)
	if want := binary.LittleEndian.Uint64(sample.Chunks[0].Data); history.Loads[0].Added != want {
		t.Errorf("the history has %d keys, and the dump %d", history.Loads[0].Added, want)
	}
}

func TestSameAnswersAsRedisBloom(t *testing.T) {
	for _, name := range dumptest.Names {
		sample := dumptest.Read(t, name)
		wantAnswers(t, sample, sample.ScanDump)

		// A large layer comes in several chunks.
		split := dumptest.Sample{Chunks: sample.Chunks[:1:1]}
		for _, c := range sample.Chunks[1:] {
			for piece := range slices.Chunk(c.Data, 100) {
				cursor := split.Chunks[len(split.Chunks)-1].Cursor + int64(len(piece))
				split.Chunks = append(split.Chunks, dumptest.Chunk{Cursor: cursor, Data: piece})
			}
		}
		wantAnswers(t, sample, split.ScanDump)
	}
}

// changing answers from one source for some calls, and then from another.
func changing(calls int, before, after ScanDump) ScanDump {
	return func(cursor int64) (int64, []byte, error) {
		calls--
		if calls >= 0 {
			return before(cursor)
		}
		return after(cursor)
	}
}

func TestSourceThatChanges(t *testing.T) {
	grown := dumptest.Read(t, "grown")
	larger := dumptest.Read(t, "grown")
	header := larger.Chunks[0].Data
	header[8]++ // one more layer, like the last
	larger.Chunks[0].Data = slices.Concat(header, header[len(header)-binary.Size(dumpLayer{}):])
	wantAnswers(t, grown, changing(1, grown.ScanDump, larger.ScanDump))

	errGone := errors.New("not found")
	gone := func(int64) (int64, []byte, error) { return 0, nil, errGone }
	for calls := 1; calls <= 2*(len(grown.Chunks)-1); calls++ {
		_, err := adoptFrom(t, changing(calls, grown.ScanDump, dumptest.Read(t, "fixed").ScanDump))
		storetest.WantError(t, err, errReplaced)
		_, err = adoptFrom(t, changing(calls, grown.ScanDump, gone))
		storetest.WantError(t, err, errGone)
	}
}

func TestBadDumps(t *testing.T) {
	for name, spoil := range map[string]func(*dumptest.Sample){
		"short header":   func(s *dumptest.Sample) { s.Chunks[0].Data = s.Chunks[0].Data[:30] },
		"long header":    func(s *dumptest.Sample) { s.Chunks[0].Data = append(s.Chunks[0].Data, 0) },
		"32-bit hash":    func(s *dumptest.Sample) { s.Chunks[0].Data[12] = 1 },
		"huge layer":     func(s *dumptest.Sample) { s.Chunks[0].Data[27] = 1 },
		"too many bits":  func(s *dumptest.Sample) { s.Chunks[0].Data[31] = 1 },
		"no last chunk":  func(s *dumptest.Sample) { s.Chunks = s.Chunks[:len(s.Chunks)-1] },
		"no first layer": func(s *dumptest.Sample) { s.Chunks = slices.Delete(s.Chunks, 1, 2) },
	} {
		sample := dumptest.Read(t, "grown")
		spoil(&sample)
		if _, err := adoptFrom(t, sample.ScanDump); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func FuzzParseDump(f *testing.F) {
	for _, name := range dumptest.Names {
		chunks := dumptest.Read(f, name).Chunks
		f.Add(chunks[0].Data, chunks[1].Data)
	}
	f.Fuzz(func(t *testing.T, header, chunk []byte) {
		d, err := ParseDump(header)
		if err != nil {
			return
		}
		if _, err := d.Plan("").Config.Resolve(); err != nil {
			t.Error(err)
		}
		if bits, err := d.Take(HeaderCursor+int64(len(chunk)), chunk); err == nil && !bytes.HasPrefix(chunk, bits) {
			t.Error("the bits are not the start of the chunk")
		}
	})
}
