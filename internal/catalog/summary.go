package catalog

import (
	"github.com/cespare/xxhash/v2"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
)

var (
	filterBucket = []byte("filters")
	storeBucket  = []byte("store")
	summaryKey   = []byte("summary")
)

// summarySize is without the checksum that follows.
const summarySize = 36

// stamp identifies one state of one store's catalog.
type stamp struct{ store, generation uint64 }

// summary vouches for the set of records, as each one's checksum does for its
// bytes: bbolt would not notice a record that is lost, or a stale one.
type summary struct {
	stamp
	names uint64 // the sum of the XXH64 of all names
	sums  uint64 // the sum of all records' checksums
}

// count adds a record, or with a sign of -1 takes it out. It reports whether the record has its checksum.
func (s *summary) count(name, data []byte, sign int64) (intact bool) {
	sum, intact := format.Checksum(data)
	s.names += uint64(sign) * xxhash.Sum64(name)
	s.sums += uint64(sign) * uint64(sum)
	return intact
}

func (s *summary) encode() []byte {
	b := le.AppendUint32(nil, damage.Format)
	for _, n := range []uint64{s.store, s.generation, s.names, s.sums} {
		b = le.AppendUint64(b, n)
	}
	return le.AppendUint32(b, damage.Sum(b))
}

// decodeSummary also checks the catalog against a stamp that was known before it was read, if any.
func decodeSummary(path string, b []byte, known stamp) (summary, error) {
	body := len(b) - 4
	if body < 4 || body > format.PageSize || le.Uint32(b[body:]) != damage.Sum(b[:body]) {
		return summary{}, damage.In(path, "its summary is missing or fails its checksum")
	}
	if err := damage.CheckVersion(path, "format", int(le.Uint32(b)&(1<<31-1)), damage.Format); err != nil {
		return summary{}, err
	}
	if body != summarySize {
		return summary{}, damage.In(path, "its summary has %d bytes", body)
	}
	s := summary{stamp{le.Uint64(b[4:]), le.Uint64(b[12:])}, le.Uint64(b[20:]), le.Uint64(b[28:])}
	if known != (stamp{}) && (s.store != known.store || s.generation < known.generation) {
		return summary{}, damage.In(path, "it is older than %s, or from another store", headPathBeside(path))
	}
	return s, nil
}
