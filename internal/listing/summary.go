package listing

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
	bolt "go.etcd.io/bbolt"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/record"
)

var (
	storeBucket = []byte("store")
	summaryKey  = []byte("summary")
)

// summarySize is without the checksum that follows.
const summarySize = 36

// summary vouches for the set of records, as each one's checksum does for its
// bytes: bbolt would not notice a record that is lost, or a stale one.
type summary struct {
	head.Stamp
	names uint64 // the sum of the XXH64 of all names
	sums  uint64 // the sum of all records' checksums
}

func (s *summary) count(name, data []byte, sign int64) (intact bool) {
	sum, intact := record.Checksum(data)
	s.names += uint64(sign) * xxhash.Sum64(name)
	s.sums += uint64(sign) * uint64(sum)
	return intact
}

func (s *summary) write(tx *bolt.Tx) error {
	b := binary.LittleEndian.AppendUint32(nil, damage.Format)
	for _, n := range []uint64{s.Store, s.Generation, s.names, s.sums} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	bucket, err := tx.CreateBucketIfNotExists(storeBucket)
	if err != nil {
		return err
	}
	return bucket.Put(summaryKey, binary.LittleEndian.AppendUint32(b, damage.Sum(b)))
}

func (s *summary) read(tx *bolt.Tx) error {
	var b []byte
	if bucket := tx.Bucket(storeBucket); bucket != nil {
		b = bucket.Get(summaryKey)
	}
	le, body, path := binary.LittleEndian, len(b)-4, tx.DB().Path()
	if body < 4 || body > record.PageSize || le.Uint32(b[body:]) != damage.Sum(b[:body]) {
		return damage.In(path, "its summary is missing or fails its checksum")
	}
	if err := damage.CheckVersion(path, "format", int(le.Uint32(b)&(1<<31-1)), damage.Format); err != nil {
		return err
	}
	if body != summarySize {
		return damage.In(path, "its summary has %d bytes", body)
	}
	*s = summary{head.Stamp{Store: le.Uint64(b[4:]), Generation: le.Uint64(b[12:])}, le.Uint64(b[20:]), le.Uint64(b[28:])}
	return nil
}
