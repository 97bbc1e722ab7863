package boltfile

import (
	"bytes"
	"encoding/binary"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/filterstore/filterstore/internal/damage"
)

// bbolt's layout. A page starts with its ID (8 bytes), flags (2), element count (2)
// and the number of further pages that it spans (4); each element takes 16 bytes.
const (
	headerSize, elementSize = 16, 16
	branchPage, leafPage    = 0x01, 0x02
	freelistPage            = 0x10
	bucketElement           = 0x01
	longCount               = 0xFFFF // the count is in the first entry
	// Offsets in a meta page.
	atRoot, atFreelist = 32, 48
	maxDepth           = 32
)

var le = binary.LittleEndian

// Vet checks that the pages of a database form a tree and a list of free pages.
// Only meta pages have a checksum, and one flipped bit in another can send bbolt
// into a loop or an allocation that no recover survives.
func Vet(path string) error {
	return With(path, false, nil, func(db *bolt.DB) error {
		return db.View(func(tx *bolt.Tx) error {
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			size := db.Info().PageSize
			if !sound(data[:tx.Size()], size, tx.ID()%2) {
				return damage.In(path, "its pages do not form a tree")
			}
			return nil
		})
	})
}

type file struct {
	data     []byte
	pageSize uint64
	used     []bool
}

func sound(data []byte, pageSize, metaPage int) bool {
	f := file{data: data, pageSize: uint64(pageSize), used: make([]bool, len(data)/pageSize)}
	if len(f.used) < 2 {
		return false
	}
	meta := data[metaPage*pageSize:]
	return f.tree(f.page(le.Uint64(meta[atRoot:])), nil, nil, 0) && f.freelist(f.page(le.Uint64(meta[atFreelist:])))
}

// claim marks a page, which nothing else may have claimed.
func (f *file) claim(id uint64) bool {
	if id < 2 || id >= uint64(len(f.used)) || f.used[id] {
		return false
	}
	f.used[id] = true
	return true
}

// page claims a page and returns it with all that it spans, or nil.
func (f *file) page(id uint64) []byte {
	if !f.claim(id) || le.Uint64(f.data[id*f.pageSize:]) != id {
		return nil
	}
	end := id + 1 + uint64(le.Uint32(f.data[id*f.pageSize+12:]))
	for more := id + 1; more < end; more++ {
		if !f.claim(more) {
			return nil
		}
	}
	return f.data[id*f.pageSize : end*f.pageSize]
}

// tree checks a page whose keys ascend from low to below high; nil is no bound.
func (f *file) tree(page, low, high []byte, depth int) bool {
	if len(page) < headerSize || depth > maxDepth {
		return false
	}
	flags, count := le.Uint16(page[8:]), int(le.Uint16(page[10:]))
	if flags != leafPage && (flags != branchPage || count == 0) || headerSize+count*elementSize > len(page) {
		return false
	}
	for i := count - 1; i >= 0; i-- {
		element := page[headerSize+i*elementSize:]
		at, keySize, valueSize := le.Uint32(element), le.Uint32(element[4:]), uint32(0)
		if flags == leafPage {
			at, keySize, valueSize = keySize, le.Uint32(element[8:]), le.Uint32(element[12:])
		}
		if keySize == 0 || uint64(at)+uint64(keySize)+uint64(valueSize) > uint64(len(element)) {
			return false
		}
		key, value := element[at:][:keySize], element[at:][keySize:][:valueSize]
		if bytes.Compare(key, low) < 0 || high != nil && bytes.Compare(key, high) >= 0 {
			return false
		}
		switch kind := le.Uint32(element); {
		case flags == branchPage:
			if !f.tree(f.page(le.Uint64(element[8:])), key, high, depth+1) {
				return false
			}
		case kind != 0 && (kind != bucketElement || !f.bucket(value, depth+1)):
			return false
		}
		high = key
	}
	return true
}

// bucket checks a root's ID and a sequence number, which a small bucket's only page follows.
func (f *file) bucket(value []byte, depth int) bool {
	if len(value) < 16 {
		return false
	}
	if root := le.Uint64(value); root != 0 {
		return f.tree(f.page(root), nil, nil, depth)
	}
	inline := value[16:]
	return len(inline) >= headerSize && le.Uint16(inline[8:]) == leafPage && f.tree(inline, nil, nil, depth)
}

func (f *file) freelist(page []byte) bool {
	if page == nil || le.Uint16(page[8:]) != freelistPage {
		return false
	}
	count, ids := uint64(le.Uint16(page[10:])), page[headerSize:]
	if count == longCount {
		count, ids = le.Uint64(ids), ids[8:]
	}
	if count > uint64(len(ids)/8) {
		return false
	}
	for i := range count {
		if !f.claim(le.Uint64(ids[8*i:])) {
			return false
		}
	}
	return true
}
