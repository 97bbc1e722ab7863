package storetest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/crashsim"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

const lockName = "lock"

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
	Must(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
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
	p := &specimen{options: h.options, dir: filepath.Join(h.dir, "copy"), owners: map[string]string{}, paths: []string{format.CatalogName, catalog.HeadName, lockName}}
	keys := h.random.Perm(crashsim.Keys)
	h.open()
	for i, kind := range AllKinds {
		name := string(kind)
		_ = h.create(name, modelConfigs[i]) && h.change(name, keys[:1000], 1) && h.merge(name) && h.change(name, keys[1000:1100], 1)
	}
	h.close()
	p.older = filesIn(t, h.storeDir())
	h.open()
	Must(t, h.err)
	for i := range empty {
		Create(t, h.store, fmt.Sprint(string(rune('a'+i%26)), i, strings.Repeat(".", 200)), filterstore.Config{})
	}
	for _, name := range h.world.Names() {
		_ = h.change(name, keys[1100:1300], 1) && h.setCursor(name)
		r := h.store.Record(t, name)
		for _, path := range h.store.Folder.Paths(r) {
			path = filepath.Join(format.FolderName, filepath.Base(path))
			p.owners[path], p.paths = name, append(p.paths, path)
		}
	}
	var err error
	p.names, err = h.store.Filters()
	h.close()
	p.files, p.world = filesIn(t, h.storeDir()), h.world
	Must(t, cmp.Or(err, h.end()))
	return p
}

// copyWith writes the store with other contents in one file, or without it if they are nil.
func (p *specimen) copyWith(path string, contents []byte) error {
	err := errors.Join(os.RemoveAll(p.dir), os.MkdirAll(filepath.Join(p.dir, format.FolderName), 0o777))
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
	var corrupt *filterstore.CorruptError
	if err != nil && (!errors.Is(err, filterstore.ErrCorrupt) || !errors.As(err, &corrupt) || !strings.Contains(err.Error(), v.path)) {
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
		cfg := modelConfigs[slices.Index(AllKinds, filterstore.Kind(v.owner))]
		l, err := s.Rebuild(v.owner, cfg)
		if err == nil {
			err = Commit(l, modelKeys[:3])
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
		mustShow := v.noticed || filepath.Ext(path) == format.SegmentExt && !bytes.Equal(contents, p.files[path])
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
	for _, size := range []int{0, 3, len(data) - 1, len(data) / 2, journalHeader + 100, format.PageSize, format.PageSize + 100} {
		if size >= 0 && size < len(data) {
			try(fmt.Sprint("cut to ", size), data[:size])
		}
	}
	for at := 0; at < len(data); at += format.PageSize {
		page := slices.Clone(data)
		if clear(page[at:min(at+format.PageSize, len(page))]); !bytes.Equal(page, data) {
			try(fmt.Sprint("zeroed at ", at), page)
		}
	}
	for i := 0; i < flips && len(data) > 0; i++ {
		// Most of a page is padding or keys; what steers a reader is at its start and at the file's end.
		at := []int{r.IntN(len(data)), r.IntN(len(data))&^(format.PageSize-1) + r.IntN(80), len(data) - 1 - r.IntN(64), journalHeader + r.IntN(64)}[i%4]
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
	t.Parallel()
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
	try(small, large, format.CatalogName, 8*flips)
	try(large, small, format.CatalogName, 16*flips)
	t.Logf("%d cases", cases)
}

// TestDamagedPagesOfTheCatalog aims at what bbolt trusts: lengths, counts and page numbers.
func TestDamagedPagesOfTheCatalog(t *testing.T) {
	boundMemory(t)
	const flags, count, overflow, firstElement = 8, 10, 12, 16
	p := newSpecimen(t, 40)
	data, size := p.files[format.CatalogName], os.Getpagesize()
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
			if err := p.judge(format.CatalogName, contents, "", false); err != nil {
				t.Errorf("page %d, %s: %v", at/size, name, err)
			}
		}
	}
}

func TestDamagedRecordSparesTheOthers(t *testing.T) {
	for _, empty := range []int{0, 40} {
		p := newSpecimen(t, empty)
		for i, name := range p.world.Names() {
			contents := bytes.ReplaceAll(p.files[format.CatalogName], []byte(`"kind":"`+name), []byte(`"kimd":"`+name))
			if name == string(filterstore.Bloom) { // the empty filters are of that kind too
				contents = bytes.ReplaceAll(p.files[format.CatalogName], []byte(`"name":"bloom`), []byte(`"mame":"bloom`))
			}
			Must(t, p.judge(format.CatalogName, contents, name, (i+empty/40)%2 == 0))
		}
	}
}

func TestVerifyNamesEachBadFile(t *testing.T) {
	p := newSpecimen(t, 0)
	Must(t, p.copyWith("", nil))
	for path := range p.owners {
		Must(t, editFile(filepath.Join(p.dir, path), func(b []byte) []byte { return flipped(b, 8*journalHeader) }))
	}
	s, err := Open(p.dir, &Options{ReadOnly: true})
	Must(t, err)
	defer s.Close()
	err = s.Verify(context.Background())
	WantError(t, err, filterstore.ErrCorrupt)
	for path := range p.owners {
		if strings.Count(err.Error(), path) != 1 {
			t.Errorf("%s is not named once in: %v", path, err)
		}
	}
	WantError(t, s.Backup(context.Background(), filepath.Join(t.TempDir(), "backup")), filterstore.ErrCorrupt)
}

// harmsInPlace are the ways to damage a file that is in use. A verified page of
// a segment is trusted for a while, so only journals have a bit flipped.
func harmsInPlace(path string, data []byte) map[string]func() error {
	harms := map[string]func() error{}
	for i, size := range []int{0, 3, journalHeader + 100, format.PageSize + 100, len(data) - 1} {
		if size >= 0 && size < len(data) && (i%2 == 0 || !testing.Short()) {
			harms[fmt.Sprint("cut to ", size)] = func() error { return os.Truncate(path, int64(size)) }
		}
	}
	if filepath.Ext(path) == format.JournalExt {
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
	Must(t, os.WriteFile(path, make([]byte, format.PageSize), 0o666))
	m, err := osfs.FS{}.Map(path, false)
	Must(t, err)
	defer m.Close()
	Must(t, os.Truncate(path, 0))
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
			Must(t, p.copyWith("", nil))
			v, world, o := &verdict{path: filepath.Join(p.dir, path), owner: p.owners[path]}, p.world.With(), p.options
			writer, err := Open(p.dir, &o)
			Must(t, err)
			o.ReadOnly = true
			reader, err := Open(p.dir, &o)
			Must(t, err)
			v.read(writer, world)
			v.read(reader, world)
			for name, model := range world {
				fresh := slices.IndexFunc(model.Keys[1:], func(k crashsim.Key) bool { return k.Now == 0 }) + 1
				Must(t, FilterOf(t, writer, name).Add(modelKeys[fresh]))
				model.Commit([]int{fresh}, 1)
			}
			Must(t, harm())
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

func TestBusyFilterIsVerifiedAgainInPlace(t *testing.T) {
	EachKind(t, func(t *testing.T, kind filterstore.Kind) {
		s, err := Open(t.TempDir(), &Options{Manual: true})
		Must(t, err)
		defer s.Close()
		f, keys := Create(t, s, "f", filterstore.Config{Kind: kind}), KeyRange(0, 30_000)
		Load(t, f, keys)
		for range 2 {
			WantAll(t, f, keys)
			s.Tick()
		}
		file, err := os.OpenFile(s.Folder.Paths(s.Record(t, "f"))[0], os.O_WRONLY, 0)
		Must(t, err)
		WantAll(t, f, keys)
		info, err := file.Stat()
		Must(t, err)
		_, err = file.WriteAt([]byte("tail"), info.Size()-format.FooterSize-format.SumSize)
		Must(t, errors.Join(err, file.Close()))
		s.Tick()
		_, err = f.HasBatch(nil, keys)
		WantError(t, err, filterstore.ErrCorrupt)
	})
}

func TestLookupsMeetDamageToVerifiedPages(t *testing.T) {
	for how, notice := range map[string]func(*Store, *filterstore.Filter){
		"Verify": func(s *Store, _ *filterstore.Filter) { WantError(t, s.Verify(t.Context()), filterstore.ErrCorrupt) },
		"Export": func(_ *Store, f *filterstore.Filter) {
			WantError(t, f.Export(t.Context(), io.Discard), filterstore.ErrCorrupt)
		},
		"time": func(s *Store, _ *filterstore.Filter) { s.Tick() },
	} {
		for _, kind := range AllKinds {
			s, err := Open(t.TempDir(), &Options{Manual: true})
			Must(t, err)
			f, keys := Create(t, s, "f", filterstore.Config{Kind: kind}), KeyRange(0, 30_000)
			Load(t, f, keys)
			WantAll(t, f, keys)
			file, err := os.OpenFile(s.Folder.Paths(s.Record(t, "f"))[0], os.O_WRONLY, 0)
			Must(t, err)
			_, err = file.WriteAt(make([]byte, format.PageSize), 0)
			Must(t, errors.Join(err, file.Close()))
			notice(s, f)
			if _, err = f.HasBatch(nil, keys); !errors.Is(err, filterstore.ErrCorrupt) {
				t.Errorf("%s, after %s: %v", kind, how, err)
			}
			Must(t, s.Close())
		}
	}
}
