package catalog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"os"

	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/osfs"
)

// bbolt's layout. A page starts with its ID (8 bytes), flags (2), element count (2)
// and the number of further pages that it spans (4); each element takes 16 bytes.
const (
	headerSize, elementSize = 16, 16
	branchPage, leafPage    = 0x01, 0x02
	freelistPage            = 0x10
	bucketElement           = 0x01
	longCount               = 0xFFFF // the count is in the first entry
	maxDepth                = 32

	// Offsets in a meta page.
	atMagic, atPageSize, atRoot, atFreelist, atPages, atTx, atChecksum, metaSize = 16, 24, 32, 48, 56, 64, 72, 80

	metaMagic = 2<<32 | 0xED0CDAED // with the version
)

var le = binary.LittleEndian

// tree reads one transaction's state of a bbolt file without bbolt, which would
// take a lock that the writer then has to wait for. It trusts nothing in the file.
type tree struct {
	file *osfs.File
	meta
	// visited, if not nil, has the pages that were read. None may be reached twice.
	visited map[uint64]bool
}

type meta struct{ pageSize, root, freelist, pages, tx uint64 }

// readTree passes use the latest state of a database. bbolt leaves the pages of
// a transaction alone until the next one has ended, so a reading during which
// none ended is sound. Any other is thrown away, and use is called again.
func readTree(fs osfs.FS, path string, use func(*tree) error) error {
	file, err := fs.Open(path)
	if err != nil {
		return damage.Classify(path, err)
	}
	defer file.Close()
	latest, err := latestMeta(file)
	for err == nil {
		t := &tree{file: file, meta: latest}
		useErr := t.checkSize()
		if useErr == nil {
			useErr = use(t)
		}
		latest, err = latestMeta(file)
		if err == nil && latest == t.meta {
			return useErr
		}
	}
	return err
}

// latestMeta returns the later of the two meta pages that have their checksum.
func latestMeta(file *osfs.File) (latest meta, err error) {
	for slot := range uint64(2) {
		var b [metaSize]byte
		offset := slot * uint64(os.Getpagesize())
		if latest.pageSize != 0 {
			offset = latest.pageSize
		}
		if _, err := file.ReadAt(b[:], int64(offset)); err != nil {
			return meta{}, damage.Classify(file.Path(), err)
		}
		sum := fnv.New64a()
		sum.Write(b[atMagic:atChecksum])
		m := meta{uint64(le.Uint32(b[atPageSize:])), le.Uint64(b[atRoot:]), le.Uint64(b[atFreelist:]), le.Uint64(b[atPages:]), le.Uint64(b[atTx:])}
		if le.Uint64(b[atMagic:]) == metaMagic && le.Uint64(b[atChecksum:]) == sum.Sum64() && m.pageSize >= 512 && m.tx >= latest.tx {
			latest = m
		}
	}
	if latest.pageSize == 0 {
		return meta{}, damage.In(file.Path(), "both of its meta pages fail their checksum")
	}
	return latest, nil
}

func (t *tree) checkSize() error {
	size, err := t.file.Size()
	if err == nil && uint64(size)/t.pageSize < t.pages {
		return damage.In(t.file.Path(), "it has %d bytes of %d", size, t.pages*t.pageSize)
	}
	return err
}

func (t *tree) broken() error { return damage.In(t.file.Path(), "its pages do not form a tree") }

// claim reports whether a page exists and, where that is tracked, was not reached before.
func (t *tree) claim(id uint64) bool {
	if id < 2 || id >= t.pages || t.visited[id] {
		return false
	}
	if t.visited != nil {
		t.visited[id] = true
	}
	return true
}

// page returns a page with all that it spans.
func (t *tree) page(id uint64) ([]byte, error) {
	if !t.claim(id) {
		return nil, t.broken()
	}
	page := make([]byte, t.pageSize)
	if _, err := t.file.ReadAt(page, int64(id*t.pageSize)); err != nil {
		return nil, damage.Classify(t.file.Path(), err)
	}
	more := uint64(le.Uint32(page[12:]))
	for n := range more {
		if !t.claim(id + 1 + n) {
			return nil, t.broken()
		}
	}
	if le.Uint64(page) != id {
		return nil, t.broken()
	}
	if more == 0 {
		return page, nil
	}
	page = append(page, make([]byte, more*t.pageSize)...)
	_, err := t.file.ReadAt(page[t.pageSize:], int64((id+1)*t.pageSize))
	return page, damage.Classify(t.file.Path(), err)
}

// element is a key with its value, or in a branch page with the page below it.
type element struct {
	key, value []byte
	child      uint64
	isBucket   bool
}

// elements takes a page apart. Its keys must ascend from low to below high; nil is no bound.
func (t *tree) elements(page, low, high []byte) (elements []element, isLeaf bool, err error) {
	if len(page) < headerSize {
		return nil, false, t.broken()
	}
	flags, count := le.Uint16(page[8:]), int(le.Uint16(page[10:]))
	isLeaf = flags == leafPage
	if !isLeaf && (flags != branchPage || count == 0) || headerSize+count*elementSize > len(page) {
		return nil, false, t.broken()
	}
	elements = make([]element, count)
	for i := count - 1; i >= 0; i-- {
		raw := page[headerSize+i*elementSize:]
		kind, at, keySize, valueSize := uint32(0), le.Uint32(raw), le.Uint32(raw[4:]), uint32(0)
		if isLeaf {
			kind, at, keySize, valueSize = at, keySize, le.Uint32(raw[8:]), le.Uint32(raw[12:])
		}
		if kind > bucketElement || keySize == 0 || uint64(at)+uint64(keySize)+uint64(valueSize) > uint64(len(raw)) {
			return nil, false, t.broken()
		}
		e := element{key: raw[at:][:keySize], value: raw[at:][keySize:][:valueSize], child: le.Uint64(raw[8:]), isBucket: kind == bucketElement}
		if bytes.Compare(e.key, low) < 0 || high != nil && bytes.Compare(e.key, high) >= 0 {
			return nil, false, t.broken()
		}
		elements[i], high = e, e.key
	}
	return elements, isLeaf, nil
}

// errStop ends a walk early.
var errStop = errors.New("the walk has gone far enough")

// walk visits the entries below a page in order, starting at the key from.
func (t *tree) walk(page, from []byte, visit func(element) error) error {
	err := t.walkBetween(page, from, nil, nil, 0, visit)
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

func (t *tree) walkBetween(page, from, low, high []byte, depth int, visit func(element) error) error {
	if depth > maxDepth {
		return t.broken()
	}
	elements, isLeaf, err := t.elements(page, low, high)
	for i := 0; i < len(elements) && err == nil; i++ {
		e, next := elements[i], high
		if i+1 < len(elements) {
			next = elements[i+1].key
		}
		switch {
		case isLeaf && bytes.Compare(e.key, from) >= 0:
			err = visit(e)
		case !isLeaf && (next == nil || bytes.Compare(next, from) > 0):
			var child []byte
			if child, err = t.page(e.child); err == nil {
				err = t.walkBetween(child, from, e.key, next, depth+1, visit)
			}
		}
	}
	return err
}

// get returns the entry of a key below a page. Its value is nil if there is none.
func (t *tree) get(page, key []byte) (found element, err error) {
	err = t.walk(page, key, func(e element) error {
		if bytes.Equal(e.key, key) {
			found = e
		}
		return errStop
	})
	return found, err
}

// open returns the root page of a bucket. Its entry holds the page's ID and a
// sequence number, which in a small bucket the page itself follows.
func (t *tree) open(bucket element) ([]byte, error) {
	switch {
	case !bucket.isBucket || len(bucket.value) < 16:
		return nil, t.broken()
	case le.Uint64(bucket.value) != 0:
		return t.page(le.Uint64(bucket.value))
	case len(bucket.value) < 16+headerSize || le.Uint16(bucket.value[16+8:]) != leafPage:
		return nil, t.broken()
	}
	return bucket.value[16:], nil
}

// vet checks that the pages form a tree and a list of free pages. Only meta pages
// have a checksum, and one flipped bit in another can send bbolt into a loop or an
// allocation that no recover survives.
func (t *tree) vet() error {
	t.visited = map[uint64]bool{}
	root, err := t.page(t.root)
	if err != nil {
		return err
	}
	err = t.walk(root, nil, func(bucket element) error {
		page, err := t.open(bucket)
		if err != nil {
			return err
		}
		return t.walk(page, nil, func(e element) error {
			if e.isBucket {
				return t.broken()
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	return t.vetFreelist()
}

func (t *tree) vetFreelist() error {
	page, err := t.page(t.freelist)
	if err != nil {
		return err
	}
	count, ids := uint64(le.Uint16(page[10:])), page[headerSize:]
	if count == longCount {
		count, ids = le.Uint64(ids), ids[8:]
	}
	sound := le.Uint16(page[8:]) == freelistPage && count <= uint64(len(ids)/8)
	for i := uint64(0); sound && i < count; i++ {
		sound = t.claim(le.Uint64(ids[8*i:]))
	}
	if !sound {
		return t.broken()
	}
	return nil
}
