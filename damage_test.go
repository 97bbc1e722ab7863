package filterstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/filterstore/filterstore/internal/crashsim"
	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/osfs"
)

var quiet = slog.New(slog.DiscardHandler)

const journalHeader = 512 // bytes

func editFile(path string, edit func([]byte) []byte) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, edit(data), 0o666)
}

func flipped(data []byte, bit int) []byte {
	data = slices.Clone(data)
	data[bit/8] ^= 1 << (bit % 8)
	return data
}

// boundMemory ends the process if heap and stacks grow by far more than small files can explain.
func boundMemory(t testing.TB) {
	used := func() uint64 {
		samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
		metrics.Read(samples)
		return samples[0].Value.Uint64() + samples[1].Value.Uint64()
	}
	runtime.GC()
	limit, ctx := 2*used()+256<<20, t.Context()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if used() > limit {
				stacks := make([]byte, 16<<10)
				panic(fmt.Sprintf("%s uses more than %d bytes\n%s", t.Name(), limit, stacks[:runtime.Stack(stacks, true)]))
			}
		}
	}()
}

// files is the contents of a store, by path within it.
type files map[string][]byte

func filesIn(t testing.TB, dir string) files {
	all := files{}
	must(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[path[len(dir)+1:]], err = os.ReadFile(path)
		}
		return err
	}))
	return all
}

// specimen is a closed store with segments and a journal in a filter of each kind.
type specimen struct {
	files   files
	older   files
	world   crashsim.World
	owners  map[string]string // the filter of each file in the folder
	paths   []string          // in an order that random file names do not change
	names   []string
	options Options
	dir     string // for copies
}

// newSpecimen takes a number of empty filters, which make the catalog's tree deeper.
func newSpecimen(t testing.TB, empty int) *specimen {
	h := newHistory(t, memoryDir(t), 1)
	p := &specimen{options: h.options, dir: filepath.Join(h.dir, "copy"), owners: map[string]string{}, paths: []string{catalogName, head.Name, lockName}}
	keys := h.random.Perm(crashsim.Keys)
	h.open()
	for i, kind := range allKinds {
		name := string(kind)
		_ = h.create(name, modelConfigs[i]) && h.change(name, keys[:1000], 1) && h.merge(name) && h.change(name, keys[1000:1100], 1)
	}
	h.close()
	p.older = filesIn(t, h.storeDir())
	h.open()
	must(t, h.err)
	for i := range empty {
		create(t, h.store, fmt.Sprint(string(rune('a'+i%26)), i, strings.Repeat(".", 200)), Config{})
	}
	for _, name := range h.world.Names() {
		_ = h.change(name, keys[1100:1300], 1) && h.setCursor(name)
		r := h.store.opened(name).record.Load()
		for _, path := range h.store.folder.Paths(r) {
			path = filepath.Join(folder.Name, filepath.Base(path))
			p.owners[path], p.paths = name, append(p.paths, path)
		}
	}
	var err error
	p.names, err = h.store.Filters()
	h.close()
	p.files, p.world = filesIn(t, h.storeDir()), h.world
	must(t, cmp.Or(err, h.end()))
	return p
}

// copyWith writes the store with other contents in one file, or without it if they are nil.
func (p *specimen) copyWith(path string, contents []byte) error {
	err := errors.Join(os.RemoveAll(p.dir), os.MkdirAll(filepath.Join(p.dir, folder.Name), 0o777))
	for name, data := range p.files {
		if name == path {
			data = contents
		}
		if data != nil {
			err = errors.Join(err, os.WriteFile(filepath.Join(p.dir, name), data, 0o666))
		}
	}
	return err
}

// verdict gathers what is wrong with the way that a store takes one damaged file.
type verdict struct {
	path, owner string
	noticed     bool
	wrong       error
}

// ok reports whether a call succeeded. If not, it must have blamed the file.
func (v *verdict) ok(call string, err error) bool {
	var corrupt *CorruptError
	if err != nil && (!errors.Is(err, ErrCorrupt) || !errors.As(err, &corrupt) || !strings.Contains(err.Error(), v.path)) {
		v.want(call, fmt.Errorf("the error does not blame the file: %w", err))
	}
	v.noticed = v.noticed || err != nil
	return err == nil
}

// okIn is ok for a call on a filter, which another filter's damage must not fail.
func (v *verdict) okIn(name, call string, err error) bool {
	if v.owner != "" && v.owner != name {
		v.want(call+" of undamaged "+name, err)
	}
	return v.ok(call+" of "+name, err)
}

func (v *verdict) want(what string, err error) {
	if err != nil {
		v.wrong = errors.Join(v.wrong, fmt.Errorf("%s: %w", what, err))
	}
}

func (v *verdict) read(s *Store, world crashsim.World) {
	for name, model := range world {
		if seen, err := seeFilter(s, name); v.okIn(name, "a lookup", err) {
			v.want("a wrong answer from "+name, model.Admits(seen))
		}
	}
}

// write adds the first key to each filter and merges it.
func (v *verdict) write(s *Store, world crashsim.World) {
	for name, model := range world {
		f, err := s.Filter(name)
		if v.okIn(name, "opening", err) && v.okIn(name, "Add", f.Add(modelKeys[0])) {
			model.Commit([]int{0}, 1)
			v.okIn(name, "Merge", f.Merge(context.Background()))
		}
	}
}

// mend drops or rebuilds a damaged filter, after which all must be well.
func (v *verdict) mend(s *Store, world crashsim.World, drop bool) {
	if drop {
		v.want("dropping", s.DeleteFilter(v.owner))
		delete(world, v.owner)
	} else {
		cfg := modelConfigs[slices.Index(allKinds, Kind(v.owner))]
		l, err := s.Rebuild(v.owner, cfg)
		if err == nil {
			err = commit(l, modelKeys[:3])
		}
		v.want("rebuilding", err)
		world[v.owner] = modelOf(cfg)
		world[v.owner].Commit([]int{0, 1, 2}, 1)
		if f, err := s.Filter(v.owner); err == nil {
			cursor, _ := f.Cursor() // it is lost if the filter could not be opened
			world[v.owner].Cursor = string(cursor)
		}
	}
	v.owner = "nobody"
	v.want("Verify after mending", s.Verify(context.Background()))
}

// judge has a reader, a writer and another reader use the store with one file changed.
func (p *specimen) judge(path string, contents []byte, owner string, drop bool) error {
	v := &verdict{path: filepath.Join(p.dir, path), owner: owner}
	v.want("copying", p.copyWith(path, contents))
	world, ctx := p.world.With(), context.Background()
	using := func(readOnly bool, use func(*Store)) {
		o := p.options
		o.ReadOnly = readOnly
		if s, err := Open(p.dir, &o); v.okIn("the store", "Open", err) {
			use(s)
			v.ok("Close", s.Close())
		}
	}
	using(true, func(s *Store) {
		if names, err := s.Filters(); v.ok("Filters", err) && !slices.Equal(names, p.names) {
			v.want("Filters", fmt.Errorf("%d names of %d", len(names), len(p.names)))
		}
		v.read(s, world)
		_, err := s.Filter(p.names[len(p.names)/2])
		v.ok("opening a filter", err)
		mustShow := v.noticed || filepath.Ext(path) == folder.SegmentExt && !bytes.Equal(contents, p.files[path])
		if v.ok("Verify", s.Verify(ctx)) && mustShow {
			v.want("Verify", errors.New("it finds nothing"))
		}
		if f, err := s.Filter(owner); err == nil && v.ok("Export", f.Export(ctx, io.Discard)) && mustShow {
			v.want("Export", errors.New("it passes the damage on"))
		}
	})
	if path == lockName && v.noticed {
		v.want("a reader", errors.New("the lock file holds nothing to be damaged"))
	}
	checkKept := func() {
		for kept := range p.owners {
			if _, err := os.Stat(filepath.Join(p.dir, kept)); kept != path {
				v.want("a file was swept", err)
			}
		}
	}
	opened := false
	using(false, func(s *Store) {
		checkKept()
		v.read(s, world)
		v.write(s, world)
		v.read(s, world)
		if opened = true; owner != "" {
			v.mend(s, world, drop)
		}
	})
	if !opened {
		checkKept()
	}
	using(true, func(s *Store) { v.read(s, world) })
	return v.wrong
}

// eachHarm passes on a file damaged in each way.
func (p *specimen) eachHarm(path string, stranger *specimen, r *rand.Rand, flips int, try func(how string, contents []byte)) {
	data := p.files[path]
	try("deleted", nil)
	try("noise", []byte(strings.Repeat("noise", 1+len(data)/5)))
	for _, size := range []int{0, 3, len(data) - 1, len(data) / 2, journalHeader + 100, pageSize, pageSize + 100} {
		if size >= 0 && size < len(data) {
			try(fmt.Sprint("cut to ", size), data[:size])
		}
	}
	for at := 0; at < len(data); at += pageSize {
		page := slices.Clone(data)
		if clear(page[at:min(at+pageSize, len(page))]); !bytes.Equal(page, data) {
			try(fmt.Sprint("zeroed at ", at), page)
		}
	}
	for i := 0; i < flips && len(data) > 0; i++ {
		// Most of a page is padding or keys; what steers a reader is at its start and at the file's end.
		at := []int{r.IntN(len(data)), r.IntN(len(data))&^(pageSize-1) + r.IntN(80), len(data) - 1 - r.IntN(64), journalHeader + r.IntN(64)}[i%4]
		if bit := 8*at + r.IntN(8); at >= 0 && at < len(data) {
			try(fmt.Sprintf("bit %d of byte %d flipped", bit%8, at), flipped(data, bit))
		}
	}
	if older := p.older[path]; older != nil {
		try("older", older)
	}
	i := slices.Index(p.paths, path)
	try("from another store", stranger.files[stranger.paths[min(i, len(stranger.paths)-1)]])
	for _, other := range append(slices.Clone(p.paths[i+1:]), p.paths[:i]...) {
		if filepath.Ext(other) == filepath.Ext(path) {
			try("swapped", p.files[other])
			break
		}
	}
}

func TestDamageToEveryFile(t *testing.T) {
	boundMemory(t)
	r, flips, cases := rand.New(rand.NewPCG(firstSeed(t), 0)), effort(t, "FILTERSTORE_FLIPS", 8), 0
	small, large := newSpecimen(t, 0), newSpecimen(t, 40)
	try := func(p, stranger *specimen, path string, flips int) {
		p.eachHarm(path, stranger, r, flips, func(how string, contents []byte) {
			if cases++; testing.Short() && cases%3 != 0 {
				return
			}
			if err := p.judge(path, contents, p.owners[path], cases%2 == 0); err != nil {
				t.Errorf("%s of %d filters, %s: %v", path, len(p.names), how, err)
			}
		})
	}
	for _, path := range small.paths {
		try(small, large, path, flips)
	}
	try(small, large, catalogName, 8*flips)
	try(large, small, catalogName, 16*flips)
	t.Logf("%d cases", cases)
}

// TestDamagedPagesOfTheCatalog aims at what bbolt trusts: lengths, counts and page numbers.
func TestDamagedPagesOfTheCatalog(t *testing.T) {
	boundMemory(t)
	const flags, count, overflow, firstElement = 8, 10, 12, 16
	p := newSpecimen(t, 40)
	data, size := p.files[catalogName], os.Getpagesize()
	for at := 2 * size; at < len(data); at += size {
		edits := map[string]func(page []byte){}
		switch data[at+flags] {
		case 0x01:
			edits["a branch is its own child"] = func(page []byte) { copy(page[firstElement+8:], page[:8]) }
		case 0x02:
			if testing.Short() || at/size%4 == 0 {
				break
			}
			edits["a huge key"] = func(page []byte) { page[firstElement+11] = 0x40 }
			edits["a huge value"] = func(page []byte) { page[firstElement+15] = 0x40 }
		case 0x10:
			edits["a huge free list"] = func(page []byte) { page[count], page[count+1], page[firstElement+3] = 0xff, 0xff, 0x40 }
			edits["a free page far away"] = func(page []byte) { page[firstElement+3] = 0x40 }
		default:
			continue
		}
		edits["a huge overflow"] = func(page []byte) { page[overflow+3] = 0x40 }
		for name, edit := range edits {
			contents := slices.Clone(data)
			edit(contents[at:])
			if err := p.judge(catalogName, contents, "", false); err != nil {
				t.Errorf("page %d, %s: %v", at/size, name, err)
			}
		}
	}
}

func TestDamagedRecordSparesTheOthers(t *testing.T) {
	for _, empty := range []int{0, 40} {
		p := newSpecimen(t, empty)
		for i, name := range p.world.Names() {
			contents := bytes.ReplaceAll(p.files[catalogName], []byte(`"kind":"`+name), []byte(`"kimd":"`+name))
			if name == string(Bloom) { // the empty filters are of that kind too
				contents = bytes.ReplaceAll(p.files[catalogName], []byte(`"name":"bloom`), []byte(`"mame":"bloom`))
			}
			must(t, p.judge(catalogName, contents, name, (i+empty/40)%2 == 0))
		}
	}
}

func TestVerifyNamesEachBadFile(t *testing.T) {
	p := newSpecimen(t, 0)
	must(t, p.copyWith("", nil))
	for path := range p.owners {
		must(t, editFile(filepath.Join(p.dir, path), func(b []byte) []byte { return flipped(b, 8*journalHeader) }))
	}
	s, err := Open(p.dir, &Options{ReadOnly: true})
	must(t, err)
	defer s.Close()
	err = s.Verify(context.Background())
	wantError(t, err, ErrCorrupt)
	for path := range p.owners {
		if strings.Count(err.Error(), path) != 1 {
			t.Errorf("%s is not named once in: %v", path, err)
		}
	}
	wantError(t, s.Backup(context.Background(), filepath.Join(t.TempDir(), "backup")), ErrCorrupt)
}

// harmsInPlace are the ways to damage a file that is in use. A verified page of
// a segment is trusted for a while, so only journals have a bit flipped.
func harmsInPlace(path string, data []byte) map[string]func() error {
	harms := map[string]func() error{}
	for i, size := range []int{0, 3, journalHeader + 100, pageSize + 100, len(data) - 1} {
		if size >= 0 && size < len(data) && (i%2 == 0 || !testing.Short()) {
			harms[fmt.Sprint("cut to ", size)] = func() error { return os.Truncate(path, int64(size)) }
		}
	}
	if filepath.Ext(path) == folder.JournalExt {
		harms["flipped"] = func() error {
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			_, err = file.WriteAt(flipped(data[journalHeader+8:][:1], 0), journalHeader+8)
			return errors.Join(err, file.Close())
		}
	}
	return harms
}

// skipIfFaultsLackAddress is for emulators, where a fault in a mapping looks like a nil pointer.
func skipIfFaultsLackAddress(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, make([]byte, pageSize), 0o666))
	m, err := osfs.FS{}.Map(path, false)
	must(t, err)
	defer m.Close()
	must(t, os.Truncate(path, 0))
	defer func() {
		if cause := recover(); cause != nil {
			t.Skipf("this system does not tell where a mapping faulted: %v", cause)
		}
	}()
	osfs.Guard(func() { atomic.LoadUint64(&osfs.Words(m.Data)[2]) })
}

// TestDamageWhileMapped harms a file under a writer and a reader that have used
// it, just after an add that only the journal holds.
func TestDamageWhileMapped(t *testing.T) {
	p := newSpecimen(t, 0)
	skipIfFaultsLackAddress(t)
	for _, path := range p.paths[1:] {
		for how, harm := range harmsInPlace(filepath.Join(p.dir, path), p.files[path]) {
			must(t, p.copyWith("", nil))
			v, world, o := &verdict{path: filepath.Join(p.dir, path), owner: p.owners[path]}, p.world.With(), p.options
			writer, err := Open(p.dir, &o)
			must(t, err)
			o.ReadOnly = true
			reader, err := Open(p.dir, &o)
			must(t, err)
			v.read(writer, world)
			v.read(reader, world)
			for name, model := range world {
				fresh := slices.IndexFunc(model.Keys[1:], func(k crashsim.Key) bool { return k.Now == 0 }) + 1
				f := writer.opened(name)
				f.eager = 0 // else the add goes to the table at once
				must(t, f.handle.Add(modelKeys[fresh]))
				model.Commit([]int{fresh}, 1)
			}
			must(t, harm())
			for _, s := range []*Store{reader, writer} {
				v.read(s, world)
			}
			v.write(writer, world)
			for _, s := range []*Store{reader, writer} {
				v.read(s, world)
				v.ok("Close", s.Close())
			}
			if reader, err = Open(p.dir, &o); v.ok("Open", err) {
				v.read(reader, world)
				v.ok("Close", reader.Close())
			}
			if v.wrong != nil {
				t.Errorf("%s %s: %v", path, how, v.wrong)
			}
		}
	}
}

func TestLookupsMeetDamageToVerifiedPages(t *testing.T) {
	for how, notice := range map[string]func(*Store, *Filter){
		"Verify": func(s *Store, _ *Filter) { wantError(t, s.Verify(t.Context()), ErrCorrupt) },
		"Export": func(_ *Store, f *Filter) { wantError(t, f.Export(t.Context(), io.Discard), ErrCorrupt) },
		"time":   func(s *Store, _ *Filter) { s.trust.tick(s.mappedSegments()) },
	} {
		for _, kind := range allKinds {
			s, err := Open(t.TempDir(), &Options{manual: true})
			must(t, err)
			f, keys := create(t, s, "f", Config{Kind: kind}), keyRange(0, 30_000)
			load(t, f, keys)
			wantAll(t, f, keys)
			file, err := os.OpenFile(s.folder.Paths(f.record.Load())[0], os.O_WRONLY, 0)
			must(t, err)
			_, err = file.WriteAt(make([]byte, pageSize), 0)
			must(t, errors.Join(err, file.Close()))
			notice(s, f)
			if _, err = f.HasBatch(nil, keys); !errors.Is(err, ErrCorrupt) {
				t.Errorf("%s, after %s: %v", kind, how, err)
			}
			must(t, s.Close())
		}
	}
}
