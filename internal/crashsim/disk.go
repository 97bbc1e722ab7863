// Package crashsim is for tests of durability. A [Disk] works out what a real
// directory could hold after a crash, and a [World] what a store must then answer.
package crashsim

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/filterstore/filterstore/internal/osfs"
)

const (
	sectorSize = 512
	pageSize   = 4096
)

// Disk shadows a directory, and knows which of its contents are durable. It
// assumes no more than POSIX promises: a sector is written whole, a rename is
// atomic, and all else that was not synced may be lost in any order.
//
// The zero value is an empty directory. The caller serialises all calls.
type Disk struct {
	root    string
	top     node
	renamed osfs.Event // the last rename that was announced
}

// node is a file or a directory. Its byte slices are never changed.
type node struct {
	isFile     bool
	versions   [][]byte // the durable contents, then all seen since
	database   bool     // changed by atomic transactions alone
	committing bool

	entries map[string]*node
	durable map[string]*node
	changes []change // that lead from durable to entries
}

// change unlinks one name, links one, or both at once.
type change struct {
	unlink, link string
	node         *node
}

func (c change) apply(entries map[string]*node) {
	if delete(entries, c.unlink); c.link != "" {
		entries[c.link] = c.node
	}
}

func (n *node) latest() []byte { return n.versions[len(n.versions)-1] }

func (n *node) names() []string { return slices.Sorted(maps.Keys(n.entries)) }

// Mount writes the disk's files into a new directory, and shadows that from now on.
func (d *Disk) Mount(root string) error {
	d.root = root
	return d.top.write(root)
}

func (n *node) write(path string) error {
	if n.isFile {
		return os.WriteFile(path, n.latest(), 0o666)
	}
	err := os.Mkdir(path, 0o777)
	for name, child := range n.entries {
		err = errors.Join(err, child.write(filepath.Join(path, name)))
	}
	return err
}

// Observe notes all that has changed in the directory, also through mappings.
func (d *Disk) Observe() error { return d.observe(&d.top, d.root) }

func (d *Disk) observe(n *node, path string) error {
	if n.committing {
		return nil
	}
	if n.isFile {
		data, err := os.ReadFile(path)
		if err == nil && !bytes.Equal(data, n.latest()) {
			n.versions = append(n.versions, data)
		}
		return err
	}
	found, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, name := range n.names() {
		if slices.ContainsFunc(found, func(e fs.DirEntry) bool { return e.Name() == name }) {
			continue
		}
		c := change{unlink: name}
		if filepath.Join(path, name) == d.renamed.Path {
			c.link, c.node, d.renamed = filepath.Base(d.renamed.To), n.entries[name], osfs.Event{}
		}
		n.record(c)
	}
	for _, e := range found {
		if n.entries[e.Name()] == nil {
			n.record(change{link: e.Name(), node: &node{isFile: !e.IsDir(), versions: [][]byte{nil}}})
		}
		// Another goroutine may be deleting the file.
		if err := d.observe(n.entries[e.Name()], filepath.Join(path, e.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (n *node) record(c change) {
	if n.entries == nil {
		n.entries = map[string]*node{}
	}
	c.apply(n.entries)
	n.changes = append(n.changes, c)
}

// Before is told of each call that is announced, and observes the directory.
func (d *Disk) Before(e osfs.Event) error {
	n := d.find(e.Path)
	if n != nil && e.Op == osfs.OpCommitted {
		n.committing = false
	}
	return d.Observe()
}

// Succeed takes the effect of a call that [Disk.Before] has seen, unless that
// call is to fail. A rename stays within one directory.
func (d *Disk) Succeed(e osfs.Event) {
	n := d.find(e.Path)
	if n == nil {
		return
	}
	switch e.Op {
	case osfs.OpRename:
		d.renamed = e
	case osfs.OpCommit:
		n.database, n.committing = true, true
	case osfs.OpSync, osfs.OpCommitted:
		n.versions = [][]byte{n.latest()}
	case osfs.OpSyncDir:
		n.durable, n.changes = maps.Clone(n.entries), nil
	}
}

func (d *Disk) find(path string) *node {
	rest, inside := strings.CutPrefix(path, d.root)
	if !inside {
		return nil
	}
	n := &d.top
	for _, name := range strings.Split(rest, string(filepath.Separator))[1:] {
		if n = n.entries[name]; n == nil {
			break
		}
	}
	return n
}

// Kill returns the disk as the next process finds it if this one dies now:
// nothing is lost, and nothing has become durable.
func (d *Disk) Kill() *Disk { return &Disk{top: *d.top.clone(map[*node]*node{})} }

func (n *node) clone(done map[*node]*node) *node {
	if n == nil || done[n] != nil {
		return done[n]
	}
	all := func(entries map[string]*node) map[string]*node {
		copied := map[string]*node{}
		for name, child := range entries {
			copied[name] = child.clone(done)
		}
		return copied
	}
	c := &node{isFile: n.isFile, database: n.database, versions: slices.Clone(n.versions), entries: all(n.entries), durable: all(n.durable)}
	for _, old := range n.changes {
		c.changes = append(c.changes, change{old.unlink, old.link, old.node.clone(done)})
	}
	done[n] = c
	return c
}

// Luck is the chance that something which was not synced has reached the disk.
type Luck struct{ Data, Names float64 }

// Lucks are the extremes and some mixtures. The first loses all that it may.
var Lucks = []Luck{{0, 0}, {0, 1}, {1, 0}, {0.5, 0.5}, {0.5, 1}, {0.9, 0.9}}

// PowerLoss returns one of the states that the disk could be in if the power failed now.
func (d *Disk) PowerLoss(r *rand.Rand, luck Luck) *Disk { return &Disk{top: *d.top.survivor(r, luck)} }

func (n *node) survivor(r *rand.Rand, luck Luck) *node {
	if n.isFile {
		return &node{isFile: true, database: n.database, versions: [][]byte{n.survivingBytes(r, luck.Data)}}
	}
	s := &node{entries: map[string]*node{}}
	maps.Copy(s.entries, n.durable)
	for _, c := range n.changes {
		if r.Float64() < luck.Names {
			c.apply(s.entries)
		}
	}
	for _, name := range s.names() {
		s.entries[name] = s.entries[name].survivor(r, luck)
	}
	s.durable = maps.Clone(s.entries)
	return s
}

func (n *node) survivingBytes(r *rand.Rand, luck float64) []byte {
	draw := func() []byte {
		switch {
		case r.Float64() >= luck:
			return n.versions[0]
		case r.Float64() < luck:
			return n.latest()
		}
		return n.versions[r.IntN(len(n.versions))]
	}
	if n.database || len(n.versions) == 1 {
		return draw()
	}
	data := make([]byte, len(draw()))
	var (
		from []byte
		torn bool
	)
	for at := 0; at < len(data); at += sectorSize {
		if at%pageSize == 0 {
			from, torn = draw(), r.IntN(2) == 0
		} else if torn {
			from = draw()
		}
		copy(data[at:min(at+sectorSize, len(data))], from[min(at, len(from)):])
	}
	return data
}
