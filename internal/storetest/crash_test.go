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
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/crashsim"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
	"github.com/filterstore/filterstore/internal/window"
)

// effort is how much a test does: what a variable says, else the usual amount, or a fifth with -short.
func effort(t testing.TB, variable string, usual int) int {
	if text := os.Getenv(variable); text != "" {
		n, err := strconv.Atoi(text)
		Must(t, err)
		return n
	}
	if testing.Short() {
		return usual / 5
	}
	return usual
}

// firstSeed lets a long run go in pieces, and a failure be run again.
func firstSeed(t testing.TB) uint64 { return uint64(effort(t, "FILTERSTORE_SEED", 0)) }

// memoryDir is t.TempDir where syncs cost nothing, if there is such a place.
func memoryDir(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "filterstore-test-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { Must(t, os.RemoveAll(dir)) })
	return dir
}

const (
	modelRate = 1e-11 // no false positive turns up, even in a long run
	modelTTL  = time.Hour
)

var (
	modelKeys = KeyRange(0, crashsim.Keys)
	// ballast makes a load spill and stage. No model follows these keys.
	ballast = KeyRange(crashsim.Keys, 20_000)

	modelConfigs = []filterstore.Config{
		{Kind: filterstore.Bloom, FPRate: modelRate, Capacity: 200}, // it grows
		{Kind: filterstore.Counting, FPRate: modelRate, Capacity: 200},
		{Kind: filterstore.Exact},
		{Kind: filterstore.Static, FPRate: modelRate},
		{Kind: filterstore.Bloom, FPRate: modelRate, TTL: modelTTL},
		{Kind: filterstore.Bloom, FPRate: modelRate, Capacity: 25_000},
		{Kind: filterstore.Bloom, FPRate: modelRate, Capacity: 3000, Fixed: true},
		{Kind: filterstore.Counting, FPRate: modelRate},
	}
)

func modelOf(cfg filterstore.Config) *crashsim.Filter {
	cfg, _ = cfg.Resolve()
	return &crashsim.Filter{Settings: fmt.Sprint(cfg), Counting: cfg.Kind == filterstore.Counting, Expiring: cfg.TTL > 0}
}

// fullLife is how many half TTLs a key is found for. In a filter with a TTL, the
// model's count of a key is how many it has left, so a lost renewal shows at once.
const fullLife = window.LiveEpochs

func modelChange(f *crashsim.Filter, keys []int, by int16) {
	if !f.Expiring {
		f.Change(keys, by)
		return
	}
	for _, i := range keys {
		f.Keys[i].Now, f.Keys[i].Most = fullLife, fullLife
	}
}

func modelLoad(f *crashsim.Filter, keys []int) {
	if !f.Expiring {
		f.Commit(keys, 1)
		return
	}
	for _, i := range keys {
		prolong(&f.Keys[i], fullLife)
	}
}

func modelUnion(f, source *crashsim.Filter) {
	if !f.Expiring {
		f.Union(source)
		return
	}
	for i, k := range source.Keys {
		prolong(&f.Keys[i], k.Now)
	}
}

func prolong(k *crashsim.Key, life int16) {
	k.Now, k.Least, k.Most = max(k.Now, life), max(k.Least, life), max(k.Most, life)
}

// seeLives counts each key once more for each further half TTL that it is found for.
// Nothing else may be using the store.
func seeLives(s *Store, f *filterstore.Filter, seen *crashsim.Filter) error {
	defer s.ahead.Store(0)
	for halves := time.Duration(1); halves <= fullLife; halves++ {
		s.ahead.Store(int64(halves * modelTTL / 2))
		found, err := f.HasBatch(nil, modelKeys)
		if err != nil {
			return err
		}
		for i := range found {
			if found[i] {
				seen.Keys[i].Now++
			}
		}
	}
	return nil
}

func keysAt(indexes []int) (keys [][]byte) {
	for _, i := range indexes {
		keys = append(keys, modelKeys[i])
	}
	return keys
}

// seeFilter asks a filter for all that its model follows.
func seeFilter(s *Store, name string) (*crashsim.Filter, error) {
	f, err := s.Filter(name)
	if err != nil {
		return nil, err
	}
	found, err := f.HasBatch(nil, modelKeys)
	seen := modelOf(f.Config())
	for i := 0; i < len(found) && err == nil; i++ {
		var count uint64
		if found[i] {
			if count, err = f.Count(modelKeys[i]); count == 0 && err == nil {
				err = fmt.Errorf("HasBatch finds key %d, and Count does not", i)
			}
		}
		seen.Keys[i].Now = int16(count)
	}
	if seen.Expiring && err == nil {
		err = seeLives(s, f, seen)
	}
	cursor, cursorErr := f.Cursor()
	seen.Cursor = string(cursor)
	return seen, cmp.Or(err, cursorErr)
}

// seeStore opens a store, reads and verifies all of it, and closes it.
func seeStore(dir string, o Options) (seen crashsim.World, err error) {
	s, err := Open(dir, &o)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	names, err := s.Filters()
	seen = crashsim.World{}
	for i := 0; i < len(names) && err == nil; i++ {
		seen[names[i]], err = seeFilter(s, names[i])
	}
	if err == nil && o.ReadOnly {
		err = s.Verify(context.Background())
	} else if err == nil {
		err = noStrayFiles(s)
	}
	return seen, err
}

// noStrayFiles needs a store that is at rest.
func noStrayFiles(s *Store) error {
	paths, err := s.Folder.List()
	records, listErr := catalog.New(osfs.FS{}, s.Dir).Records()
	err = errors.Join(err, listErr)
	for _, r := range records {
		named := s.Folder.Paths(r)
		paths = slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(named, path) })
	}
	if len(paths) > 0 {
		return fmt.Errorf("no filter needs %q", paths)
	}
	return err
}

// firstAdmitting returns the index of the first world that admits what was seen.
func firstAdmitting(seen crashsim.World, worlds ...crashsim.World) (int, error) {
	var reasons error
	for i, w := range worlds {
		err := w.Admits(seen)
		if err == nil {
			return i, nil
		}
		reasons = errors.Join(reasons, err)
	}
	return 0, reasons
}

// fate is what becomes of a file operation.
type fate struct {
	kill, powerLoss bool
	err             error
}

// history drives a store on a simulated disk and its model, a step at a time.
// Its first error ends it.
type history struct {
	dir     string
	place   string // of the store on its disk
	random  *rand.Rand
	options Options
	halves  int // of the TTL, that have passed
	log     []string
	err     error

	store   *Store // or nil
	world   crashsim.World
	earlier []crashsim.World // that a power loss may bring back until the store is opened
	exists  bool             // an Open has returned

	lucks  func(e osfs.Event) []crashsim.Luck // the power losses to try at a call, or with no call at a step's end
	fateOf func(e osfs.Event) fate
	ignore func(e osfs.Event) bool // syncs that do nothing
	points int                     // power losses tried

	mu    sync.Mutex // guards what the hook uses
	disk  *crashsim.Disk
	dice  *rand.Rand
	steps *stepping // or nil
}

// stepping is what has happened within one step.
type stepping struct {
	images []image
	ended  *crashsim.Disk // as a kill or power loss left it
	fate   fate           // the last that was not the usual
	failed []osfs.Event
	err    error
}

type image struct {
	*crashsim.Disk
	when string
}

func newHistory(t testing.TB, dir string, seed uint64) *history {
	if runtime.GOOS == "windows" {
		t.Skip("the simulator must read locked files, and Windows does not sync directories")
	}
	h := &history{
		dir: dir, place: "store", random: rand.New(rand.NewPCG(seed, 1)), dice: rand.New(rand.NewPCG(seed, 2)), world: crashsim.World{},
		lucks:  func(osfs.Event) []crashsim.Luck { return nil },
		fateOf: func(osfs.Event) fate { return fate{} },
		ignore: func(osfs.Event) bool { return false },
	}
	h.options = Options{
		Memory: []int64{512 << 10, 16 << 20}[seed%2], SegmentPages: 4, Manual: true, Logger: quiet,
		Clock: func() time.Time { return time.Unix(1.7e9, 0).Add(time.Duration(h.halves) * modelTTL / 2) },
	}
	h.mount(new(crashsim.Disk))
	return h
}

func (h *history) fail(when string, err error) {
	if err != nil && h.err == nil {
		h.err = fmt.Errorf("%s: %w\nafter: %s", when, err, strings.Join(h.log, "; "))
	}
}

func (h *history) root() string { return filepath.Join(h.dir, "disk") }

func (h *history) storeDir() string { return filepath.Join(h.root(), h.place) }

// end gives up the store and its disk, and returns the history's error.
func (h *history) end() error {
	h.mu.Lock()
	h.disk = nil
	h.mu.Unlock()
	if h.store != nil {
		_ = h.store.Close() // as good as killed: nobody looks at its files
		h.store = nil
	}
	h.fail("cleaning up", os.RemoveAll(h.root()))
	return h.err
}

func (h *history) mount(disk *crashsim.Disk) {
	_ = h.end()
	h.fail("mounting", disk.Mount(h.root()))
	h.disk = disk
}

func (h *history) hook(e osfs.Event) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.steps
	if h.disk == nil || s == nil || s.ended != nil {
		return nil
	}
	changes := e.Op != osfs.OpOpen && e.Op != osfs.OpRead && e.Op != osfs.OpMap
	if changes {
		s.err = cmp.Or(s.err, h.disk.Before(e))
		s.images = append(s.images, h.images(e)...)
	}
	f := h.fateOf(e)
	switch {
	case f.err != nil:
		s.fate, s.failed = f, append(s.failed, e)
	case f.kill && changes:
		s.fate, s.ended = f, h.disk.Kill()
	case f.powerLoss && changes:
		s.fate, s.ended = f, h.disk.PowerLoss(h.dice, crashsim.Lucks[h.dice.IntN(len(crashsim.Lucks))])
	case !h.ignore(e):
		h.disk.Succeed(e)
	}
	return f.err
}

func (h *history) images(e osfs.Event) (images []image) {
	for _, luck := range h.lucks(e) {
		when := fmt.Sprintf("power loss %+v before %s %s", luck, cmp.Or(e.Op, "the next step"), filepath.Base(e.Path))
		images = append(images, image{h.disk.PowerLoss(h.dice, luck), when})
	}
	return images
}

// watch runs calls on the store, and returns what happened and the disks that a power loss could leave afterwards.
func (h *history) watch(name string, run func() error) (s *stepping, afterwards []image, err error) {
	h.log, s = append(h.log, name), new(stepping)
	h.mu.Lock()
	h.steps = s
	h.mu.Unlock()
	err = run()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.steps = nil
	h.fail("observing", cmp.Or(s.err, h.disk.Observe()))
	return s, h.images(osfs.Event{}), err
}

// errRefused is for a step that the store may decline, and that then changes nothing.
var errRefused = errors.New("refused")

// step makes a change to the store and to the model. Whatever cuts it short, the
// store must be as the model was before or after. It reports whether all went well.
func (h *history) step(name string, run func() error, change func(crashsim.World)) bool {
	if h.err != nil {
		return false
	}
	s, afterwards, err := h.watch(name, run)
	if errors.Is(err, errRefused) {
		err, change = nil, func(crashsim.World) {}
	}
	after := h.world.With(change)
	either := append([]crashsim.World{h.world, after}, h.earlier...)
	for _, im := range s.images {
		h.recovers(im, either...)
	}
	switch {
	case s.fate.powerLoss:
		h.log = append(h.log, "POWER LOSS")
		h.mount(s.ended)
		seen := h.read(h.storeDir())
		i, err := firstAdmitting(seen, either...)
		if h.fail("after a power loss", err); h.err == nil {
			h.world, h.earlier = either[i].With(func(w crashsim.World) { w.Adopt(seen) }, crashsim.World.Sync), nil
		}
	case s.fate.kill:
		h.log = append(h.log, "KILL")
		h.mount(s.ended)
		h.settle(h.read(h.storeDir()), change)
	case err != nil && s.fate.err != nil:
		h.survive(s, err, change)
	default:
		if i := slices.IndexFunc(s.failed, func(e osfs.Event) bool { return isSync(e) || needsSpace(e) }); i >= 0 {
			err = fmt.Errorf("the failure of %v went unreported", s.failed[i])
		}
		h.fail(name, err)
		if h.world = after; h.store != nil {
			h.earlier, h.exists = nil, true
		}
		for _, im := range afterwards {
			h.recovers(im, after)
		}
		return h.err == nil
	}
	return false
}

// settle finds out how much of an interrupted change was made. Nothing else may differ.
func (h *history) settle(seen crashsim.World, change func(crashsim.World)) {
	live := h.world.With(crashsim.World.Sync)
	i, err := firstAdmitting(seen, live, live.With(change))
	if h.fail("after an interruption", err); h.err != nil {
		return
	}
	if i == 1 {
		h.world, h.earlier = h.world.With(change), append(h.earlier, h.world)
	}
	h.world.Adopt(seen)
}

// read returns what a reader finds in a directory.
func (h *history) read(dir string) crashsim.World {
	o := h.options
	o.ReadOnly = true
	seen, err := seeStore(dir, o)
	if h.exists || !errors.Is(err, filterstore.ErrNotFound) {
		h.fail("reading", err)
	}
	return seen
}

// inImage passes use the store's directory on a disk.
func (h *history) inImage(im image, use func(dir string) error) {
	if h.err != nil {
		return
	}
	h.points++
	h.log = append(h.log, im.when)
	root := filepath.Join(h.dir, "image")
	h.fail("mounting", im.Mount(root))
	h.fail("recovering", use(filepath.Join(root, h.place)))
	h.fail("cleaning up", os.RemoveAll(root))
	h.log = h.log[:len(h.log)-1]
}

// recovers checks that a reader finds one of the worlds on a disk, and then a writer the same.
func (h *history) recovers(im image, worlds ...crashsim.World) {
	h.inImage(im, func(dir string) error {
		read := h.read(dir)
		if h.err != nil {
			return h.err
		}
		if _, err := firstAdmitting(read, worlds...); err != nil {
			return err
		}
		written, err := seeStore(dir, h.options)
		if err != nil {
			return err
		}
		return read.With(crashsim.World.Sync).Admits(written)
	})
}

// on is step for one filter.
func (h *history) on(name, what string, run func(*filterstore.Filter) error, change func(*crashsim.Filter)) bool {
	return h.step(what+" "+name, func() error {
		f, err := h.store.Filter(name)
		if err != nil {
			return err
		}
		return run(f)
	}, func(w crashsim.World) { change(w[name]) })
}

func (h *history) open() bool {
	return h.store != nil || h.step("open", func() (err error) {
		o := h.options
		o.FS.Hook = h.hook
		h.store, err = Open(h.storeDir(), &o)
		return err
	}, func(crashsim.World) {})
}

func (h *history) close() {
	h.step("close", func() error {
		defer func() { h.store = nil }()
		return h.store.Close()
	}, crashsim.World.Sync)
}

// kill ends the process between two calls.
func (h *history) kill() {
	h.log = append(h.log, "KILL")
	h.mount(h.disk.Kill())
}

func (h *history) syncAll() bool { return h.step("sync", h.store.Sync, crashsim.World.Sync) }

func (h *history) age() bool {
	h.halves++
	for _, f := range h.world {
		for i := 0; f.Expiring && i < crashsim.Keys; i++ {
			k := &f.Keys[i]
			k.Now, k.Least, k.Most = max(k.Now-1, 0), max(k.Least-1, 0), max(k.Most-1, 0)
		}
	}
	return h.step("half a TTL", func() error { return nil }, func(crashsim.World) {})
}

func (h *history) maybeAge() bool { return h.random.IntN(2) == 0 || h.age() }

// config returns the settings that a filter was made with.
func (h *history) config(name string) filterstore.Config {
	return modelConfigs[slices.IndexFunc(modelConfigs, func(c filterstore.Config) bool { return modelOf(c).Settings == h.world[name].Settings })]
}

// successor returns settings that a filter may be rebuilt with.
func (h *history) successor(name string) filterstore.Config {
	cfg := h.config(name)
	fitting := slices.DeleteFunc(slices.Clone(modelConfigs), func(c filterstore.Config) bool { return c.Kind != cfg.Kind || c.TTL != cfg.TTL })
	return fitting[h.random.IntN(len(fitting))]
}

func (h *history) freeName() string {
	for i := 0; ; i++ {
		if name := fmt.Sprint("f", i); h.world[name] == nil {
			return name
		}
	}
}

// draw returns distinct keys: few enough for the journal's mapping, or enough to grow it.
func (h *history) draw(name string) []int {
	return h.drawUpTo(name, []int{1, 5, 90, 300, 700}[h.random.IntN(5)])
}

func (h *history) drawUpTo(_ string, n int) []int { return h.random.Perm(crashsim.Keys)[:n] }

func (h *history) create(name string, cfg filterstore.Config) bool {
	return h.step(fmt.Sprint("create ", name, cfg), func() error {
		_, err := h.store.CreateFilter(name, cfg)
		return err
	}, func(w crashsim.World) { w[name] = modelOf(cfg) })
}

func (h *history) change(name string, keys []int, by int16) bool {
	singly, asking := len(keys) < 100 && h.random.IntN(2) == 0, h.random.IntN(3) == 0
	return h.on(name, fmt.Sprintf("change %+d keys of", int(by)*len(keys)), func(f *filterstore.Filter) (err error) {
		one, batch := f.Add, f.AddBatch
		switch {
		case by < 0 && asking:
			one, batch = func(key []byte) error { _, err := f.RemoveIfPresent(key); return err }, f.RemoveBatch
		case by < 0:
			one, batch = f.Remove, f.RemoveBatch
		case asking && f.Config().Kind != filterstore.Counting:
			one = func(key []byte) error { _, err := f.AddIfNew(key); return err }
			batch = func(keys [][]byte) error { _, err := f.AddIfNewBatch(nil, keys); return err }
		}
		if !singly {
			return batch(keysAt(keys))
		}
		for i := 0; i < len(keys) && err == nil; i++ {
			err = one(modelKeys[keys[i]])
		}
		return err
	}, func(f *crashsim.Filter) { modelChange(f, keys, by) })
}

func (h *history) add(name string) bool { return h.change(name, h.draw(name), 1) }

func (h *history) remove(name string) bool {
	return !Removes(h.config(name).Kind) || h.change(name, h.draw(name), -1)
}

func (h *history) sync(name string) bool {
	return h.on(name, "sync", (*filterstore.Filter).Sync, (*crashsim.Filter).Sync)
}

func (h *history) merge(name string) bool {
	return h.on(name, "merge", func(f *filterstore.Filter) error { return f.Merge(context.Background()) }, (*crashsim.Filter).Sync)
}

func (h *history) setCursor(name string) bool {
	cursor := fmt.Sprint("step ", len(h.log))
	return h.on(name, "set the cursor of", func(f *filterstore.Filter) error { return f.SetCursor([]byte(cursor)) }, func(f *crashsim.Filter) {
		f.Cursor = cursor
		f.Sync()
	})
}

func (h *history) load(name string) bool { return h.loadWith(name, nil) }

func (h *history) loadMany(name string) bool {
	return h.config(name).Fixed || h.loadWith(name, ballast)
}

func (h *history) loadWith(name string, more [][]byte) bool {
	adds, removes := h.draw(name), []int(nil)
	if Removes(h.config(name).Kind) {
		adds, removes = adds[len(adds)/3:], adds[:len(adds)/3]
	}
	return h.on(name, fmt.Sprintf("load %d keys into", len(adds)+len(more)), func(f *filterstore.Filter) error {
		l, err := f.NewLoader()
		if err != nil {
			return err
		}
		defer l.Close()
		if len(removes) > 0 {
			err = l.RemoveBatch(keysAt(removes))
		}
		return cmp.Or(err, Commit(l, append(keysAt(adds), more...)))
	}, func(f *crashsim.Filter) {
		modelLoad(f, adds)
		f.Commit(removes, -1)
	})
}

// rebuild replaces a filter's contents and capacity while it is written to and merged.
func (h *history) rebuild(name string) bool {
	cfg := h.successor(name)
	loaded, added, removed := h.draw(name), h.draw(name), []int(nil)
	if Removes(cfg.Kind) {
		removed = added[:len(added)/2]
	}
	var l *filterstore.Loader
	defer func() {
		if l != nil {
			l.Close()
		}
	}()
	return h.step("start rebuilding "+name, func() (err error) {
		l, err = h.store.Rebuild(name, cfg)
		return err
	}, func(crashsim.World) {}) &&
		h.meanwhile(name, added, removed) &&
		h.step(fmt.Sprint("rebuild ", name, cfg), func() error { return Commit(l, keysAt(loaded)) }, func(w crashsim.World) {
			f := modelOf(cfg)
			modelLoad(f, loaded)
			modelLoad(f, added)
			// A removal is carried over only if it left no copy in the old contents.
			f.Commit(slices.DeleteFunc(slices.Clone(removed), func(i int) bool { return w[name].Keys[i].Now > 0 }), -1)
			f.Cursor, w[name] = w[name].Cursor, f
		})
}

// meanwhile is what happens to a filter during a rebuild, whose commit renews the added keys.
func (h *history) meanwhile(name string, added, removed []int) bool {
	return h.change(name, added, 1) && h.maybeAge() && (h.random.IntN(2) == 0 || h.merge(name)) &&
		(removed == nil || h.change(name, removed, -1))
}

// pause is a place in a stream where its reader waits.
type pause func() error

func (p pause) Read([]byte) (int, error) { return 0, cmp.Or(p(), io.EOF) }

// replace gives a filter the contents and cursor of a new one, from a stream
// that stalls after its header while the filter is written to and merged.
func (h *history) replace(name string) bool {
	source, cfg := h.freeName(), h.successor(name)
	added, removed := h.draw(name), []int(nil)
	if Removes(cfg.Kind) {
		removed = added[:len(added)/2]
	}
	reached, resume := make(chan struct{}), make(chan error, 1)
	var replacing errgroup.Group
	defer func() {
		resume <- errors.New("the history has moved on")
		_ = replacing.Wait() // the step that cared has seen it
	}()
	start := func(f *filterstore.Filter) error {
		from, err := h.store.Filter(source)
		var stream bytes.Buffer
		if err != nil {
			return err
		} else if err := from.Export(context.Background(), &stream); err != nil {
			return err
		}
		rest := bytes.NewReader(stream.Bytes())
		if _, err := format.NewExportReader(rest); err != nil {
			return err
		}
		header, ended := stream.Next(stream.Len()-rest.Len()), make(chan error, 1)
		closing := h.store.Ctx.Done()
		replacing.Go(func() error {
			err := f.Replace(context.Background(), io.MultiReader(bytes.NewReader(header), pause(func() error {
				close(reached)
				select {
				case err := <-resume:
					return err
				case <-closing: // closing the store waits for the call
					return filterstore.ErrClosed
				}
			}), rest))
			ended <- err
			return err
		})
		select {
		case <-reached:
			return nil
		case err := <-ended:
			return cmp.Or(err, errors.New("the stream was not read"))
		}
	}
	return h.build(source, cfg) && h.setCursor(source) && h.on(name, "start replacing", start, func(*crashsim.Filter) {}) &&
		h.meanwhile(name, added, removed) &&
		h.step("replace "+name+" with "+source, func() error {
			resume <- nil
			return replacing.Wait()
		}, func(w crashsim.World) {
			f := w.With(crashsim.World.Sync)[source]
			if modelLoad(f, added); !f.Counting { // which keeps removed keys, lest it lose a stranger
				f.Commit(removed, -1)
			}
			w[name] = f
		})
}

// build makes a filter by a load, and then adds to it, perhaps half a TTL later.
func (h *history) build(name string, cfg filterstore.Config) bool {
	keys := h.draw(name)
	return h.step("build "+name, func() error {
		l, err := h.store.Rebuild(name, cfg)
		if err != nil {
			return err
		}
		return Commit(l, keysAt(keys))
	}, func(w crashsim.World) {
		w[name] = modelOf(cfg)
		modelLoad(w[name], keys)
	}) && h.maybeAge() && h.add(name)
}

func (h *history) union(name string) bool {
	source := h.freeName()
	return h.build(source, h.config(name)) && h.step("union "+source+" into "+name, func() error {
		f, err := h.store.Filter(name)
		if err != nil {
			return err
		}
		from, err := h.store.Filter(source)
		if err == nil {
			err = f.Union(context.Background(), from)
		}
		if errors.Is(err, filterstore.ErrFull) {
			return errRefused
		}
		return err
	}, func(w crashsim.World) { modelUnion(w[name], w[source]) })
}

func (h *history) copy(name string) bool {
	to := h.freeName()
	return h.step("export "+name+" and import "+to, func() error {
		f, err := h.store.Filter(name)
		var stream bytes.Buffer
		if err == nil {
			err = f.Export(context.Background(), &stream)
		}
		if err == nil {
			_, err = h.store.Import(context.Background(), to, &stream)
		}
		return err
	}, func(w crashsim.World) { w[to] = w.With(crashsim.World.Sync)[name] })
}

func (h *history) rename(name string) bool {
	to := h.freeName()
	return h.step("rename "+name+" to "+to, func() error { return h.store.RenameFilter(name, to) }, func(w crashsim.World) {
		w[to] = w[name]
		delete(w, name)
	})
}

func (h *history) drop(name string) bool {
	return h.step("delete "+name, func() error { return h.store.DeleteFilter(name) }, func(w crashsim.World) { delete(w, name) })
}

// backUp moves the simulator to the target's disk meanwhile. An unfinished copy is whole or does not open.
func (h *history) backUp(intoExisting bool) bool {
	if h.err != nil {
		return false
	}
	root, source, target := filepath.Join(h.dir, "backup"), h.disk, new(crashsim.Disk)
	defer func(place string) { h.place = place }(h.place)
	if h.place = "copy"; !intoExisting {
		h.place = filepath.Join("new", "copy")
	}
	dir := filepath.Join(root, h.place)
	if h.fail("mounting", target.Mount(root)); intoExisting {
		h.fail("making the target", os.Mkdir(dir, 0o777))
	}
	swap := func(disk *crashsim.Disk) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.disk = disk
	}
	swap(target)
	s, afterwards, err := h.watch("back up", func() error { return h.store.Backup(context.Background(), dir) })
	swap(source)

	want, reader := h.world.With(crashsim.World.Sync), h.options
	reader.ReadOnly = true
	wholeOrRefused := func(dir string) error {
		s, err := Open(dir, &reader)
		if errors.Is(err, filterstore.ErrNotFound) || errors.Is(err, filterstore.ErrCorrupt) {
			return nil
		} else if err != nil {
			return err
		}
		return errors.Join(s.Close(), want.Admits(h.read(dir)))
	}
	for _, im := range s.images {
		h.inImage(im, wholeOrRefused)
	}
	if err != nil && errors.Is(err, s.fate.err) {
		h.fail("after a failed backup", wholeOrRefused(dir))
	} else if h.fail("backing up", err); s.ended == nil {
		for _, im := range afterwards {
			h.recovers(im, want)
		}
	}
	h.fail("cleaning up", os.RemoveAll(root))
	return h.err == nil && err == nil
}

// filterActions are all that a history can do with a filter, and how often it does each.
var filterActions = []struct {
	name   string
	weight int
	do     func(h *history, filter string) bool
}{
	{"add", 12, (*history).add},
	{"remove", 5, (*history).remove},
	{"sync", 3, (*history).sync},
	{"merge", 4, (*history).merge},
	{"cursor", 2, (*history).setCursor},
	{"load", 3, (*history).load},
	{"load many", 1, (*history).loadMany},
	{"rebuild", 2, (*history).rebuild},
	{"replace", 2, (*history).replace},
	{"union", 2, (*history).union},
	{"import", 1, (*history).copy},
	{"rename", 1, (*history).rename},
	{"delete", 1, (*history).drop},
}

func (h *history) anyAction() {
	names := h.world.Names()
	switch roll := h.random.IntN(100); {
	case !h.open():
	case len(names) < 2 || roll < 3:
		h.create(h.freeName(), modelConfigs[h.random.IntN(len(modelConfigs))])
	case len(names) > 4:
		h.drop(names[h.random.IntN(len(names))])
	case roll < 9:
		h.syncAll()
	case roll < 13:
		h.close()
	case roll < 18:
		h.kill()
	case roll < 20:
		h.backUp(roll%2 == 0)
	case roll < 28:
		h.age()
	default:
		var lots []int
		for i, a := range filterActions {
			lots = append(lots, slices.Repeat([]int{i}, a.weight)...)
		}
		filterActions[lots[h.random.IntN(len(lots))]].do(h, names[h.random.IntN(len(names))])
	}
}

// TestPowerLoss cuts the power before every call that changes the disk, and after
// every step. Now and then the history itself goes on from a kill or a power loss.
func TestPowerLoss(t *testing.T) {
	t.Parallel()
	dir, points, seed := memoryDir(t), 0, firstSeed(t)
	for wanted := effort(t, "FILTERSTORE_CRASH_POINTS", 800); points < wanted; seed++ {
		h := newHistory(t, dir, seed)
		h.lucks = func(osfs.Event) []crashsim.Luck { return crashsim.Lucks[h.dice.IntN(len(crashsim.Lucks)):][:1] }
		h.fateOf = func(osfs.Event) fate {
			roll := h.dice.IntN(150)
			return fate{kill: roll < 2, powerLoss: roll == 2}
		}
		for i := 0; i < 50 && h.err == nil && points+h.points < wanted; i++ {
			h.anyAction()
		}
		if err := h.end(); err != nil {
			t.Fatalf("FILTERSTORE_SEED=%d: %v", seed, err)
		}
		points += h.points
	}
	t.Logf("%d crash points in %d histories", points, seed-firstSeed(t))
}

// TestPowerLossWithRuns loses power at every step of making, joining and folding runs.
func TestPowerLossWithRuns(t *testing.T) {
	t.Parallel()
	for i, cfg := range modelConfigs {
		if cfg.Fixed || cfg.Kind == filterstore.Exact || cfg.Kind == filterstore.Static {
			continue // at this size they are rewritten, and get no run
		}
		h, runs := newHistory(t, memoryDir(t), uint64(i)), 0
		h.lucks = func(osfs.Event) []crashsim.Luck { return crashsim.Lucks[h.dice.IntN(len(crashsim.Lucks)):][:1] }
		ok := h.open() && h.create("a", cfg) && h.loadMany("a")
		for step := 0; ok && step < 5; step++ {
			keys := h.drawUpTo("a", 10)
			ok = h.on("a", "load a few keys into", func(f *filterstore.Filter) error {
				l, err := f.NewLoader()
				if err != nil {
					return err
				}
				return Commit(l, keysAt(keys))
			}, func(f *crashsim.Filter) { modelLoad(f, keys) })
			runs = max(runs, len(h.store.Record(t, "a").Runs))
		}
		_ = ok && h.merge("a")
		Must(t, h.end())
		if runs == 0 {
			t.Errorf("%+v had no runs", cfg)
		}
	}
}

// TestChangesDuringRebuildAreKept makes changes that mean nothing to the old contents, but do to the new.
func TestChangesDuringRebuildAreKept(t *testing.T) {
	for _, cfg := range []filterstore.Config{{Kind: filterstore.Bloom}, {Kind: filterstore.Exact}, {Kind: filterstore.Bloom, Capacity: 10, Fixed: true}, {Kind: filterstore.Exact, Capacity: 10, Fixed: true}} {
		s, old, loaded := OpenStore(t, memoryDir(t), Options{}), modelKeys[:2], modelKeys[2:4]
		f := Create(t, s, "a", cfg)
		Load(t, f, old)
		l, err := s.Rebuild("a", cfg)
		Must(t, err)
		_, err = f.AddIfNew(old[0])
		Must(t, cmp.Or(err, f.Add(old[1])))
		if cfg.Kind == filterstore.Exact {
			_, err = f.RemoveIfPresent(loaded[0])
			Must(t, cmp.Or(err, f.Remove(loaded[1])))
		}
		Must(t, Commit(l, loaded))
		if kept, left := Hits(t, f, old), Hits(t, f, loaded); kept != 2 || cfg.Kind == filterstore.Exact && left != 0 {
			t.Errorf("%+v has %d of 2 added keys, and %d of 2 loaded ones", cfg, kept, left)
		}
	}
}

func isSync(e osfs.Event) bool {
	return e.Op == osfs.OpSync || e.Op == osfs.OpSyncDir || e.Op == osfs.OpCommitted
}

// syncSite names the line that asks for the sync which the hook is being told of.
func syncSite(e osfs.Event) string {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	for {
		frame, more := frames.Next()
		helper := strings.HasSuffix(frame.File, "_test.go") || strings.Contains(frame.Function, "/osfs.") || strings.HasSuffix(frame.Function, ".syncFile")
		if !helper || !more {
			return fmt.Sprintf("%s at %s:%d", e.Op, filepath.Base(frame.File), frame.Line)
		}
	}
}

// rot flips a bit in the first word of each journal, on a disk that holds only
// what was synced. That must not pass for a torn tail.
func (h *history) rot() {
	h.inImage(image{h.disk.PowerLoss(h.dice, crashsim.Lucks[0]), "power loss and a flipped bit"}, func(dir string) error {
		paths, err := filepath.Glob(filepath.Join(dir, format.FolderName, "*"+format.JournalExt))
		for _, path := range paths {
			err = errors.Join(err, editFile(path, func(b []byte) []byte { return flipped(b, 8*journalHeader) }))
		}
		if _, seeErr := seeStore(dir, h.options); !errors.Is(seeErr, filterstore.ErrCorrupt) {
			return errors.Join(errors.New("the damage went unnoticed"), seeErr)
		}
		return err
	})
}

// syncScripts are short histories that between them rely on every sync.
func syncScripts() (scripts []func(*history)) {
	keys := rand.New(rand.NewPCG(1, 1)).Perm(crashsim.Keys)[:400]
	// A process is killed before each of its first syncs, so that the next must make up for it.
	for victim := range 12 {
		scripts = append(scripts, func(h *history) {
			syncs := 0
			h.fateOf = func(e osfs.Event) fate {
				if isSync(e) {
					syncs++
				}
				return fate{kill: isSync(e) && syncs == victim+1}
			}
			h.lucks = func(e osfs.Event) []crashsim.Luck {
				if e.Op != "" || syncs <= victim {
					return nil
				}
				return crashsim.Lucks[:1]
			}
			for h.err == nil && (h.store == nil || h.world["a"] == nil) {
				_ = h.open() && (h.world["a"] != nil || h.create("a", filterstore.Config{Kind: filterstore.Exact}))
			}
			_ = h.change("a", keys, 1) && h.syncAll()
		})
	}
	return append(scripts, func(h *history) {
		h.place = filepath.Join("new", "store")
		h.lucks = func(e osfs.Event) []crashsim.Luck {
			if e.Op == osfs.OpSync && filepath.Ext(e.Path) == format.JournalExt || e.Op == osfs.OpSync && filepath.Base(e.Path) == format.CatalogName {
				return slices.Repeat(crashsim.Lucks[3:5], 8) // it takes a mixture to show these
			} else if e.Op == "" {
				return crashsim.Lucks[:2]
			}
			return nil
		}
		if h.open() && h.create("a", filterstore.Config{Kind: filterstore.Exact}) && h.change("a", keys, 1) && h.sync("a") {
			h.rot()
			_ = h.merge("a") && h.backUp(false) && h.backUp(true) && h.add("a")
			h.kill()
			_ = h.open() && h.syncAll()
		}
	})
}

// TestEverySyncIsNeeded shows that the simulator has teeth: it fails if any one line's syncs do nothing.
func TestEverySyncIsNeeded(t *testing.T) {
	dir, scripts := memoryDir(t), syncScripts()
	slices.Reverse(scripts)
	// A seed picks some of the states that a crash may leave, so a rare loss takes several to show.
	run := func(seeds int, ignore func(site string) bool) (err error) {
		for i := 0; i < seeds*len(scripts) && err == nil; i++ {
			h := newHistory(t, dir, uint64(1+i/len(scripts)))
			h.ignore = func(e osfs.Event) bool { return isSync(e) && ignore(syncSite(e)) }
			scripts[i%len(scripts)](h)
			err = h.end()
		}
		return err
	}
	var sites []string
	Must(t, run(1, func(site string) bool {
		if !slices.Contains(sites, site) {
			sites = append(sites, site)
		}
		return false
	}))
	if testing.Short() {
		sites = sites[len(sites)-3:]
	}
	for _, ignored := range sites {
		if err := run(8, func(site string) bool { return site == ignored }); err == nil {
			t.Errorf("nothing is lost without the %s", ignored)
		} else {
			t.Logf("without the %s: %s", ignored, strings.SplitN(err.Error(), "\n", 2)[0])
		}
	}
}
