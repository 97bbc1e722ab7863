package storetest

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// followerStore names the store in which a child process of this test plays the reader.
const followerStore = "FILTERSTORE_TEST_FOLLOWER"

// follow answers each count on standard input with the number of misses among so many keys.
func follow(t *testing.T, dir string) {
	s := OpenStore(t, dir, Options{ReadOnly: true, Memory: 1 << 20})
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		n, err := strconv.Atoi(lines.Text())
		Must(t, err)
		misses := 0
		for _, kind := range AllKinds {
			f, err := s.Filter(string(kind))
			Must(t, err)
			misses += n - Hits(t, f, KeyRange(0, n))
		}
		fmt.Println(misses)
	}
}

func TestReaderProcessFollowsTheWriter(t *testing.T) {
	if dir := os.Getenv(followerStore); dir != "" {
		follow(t, dir)
		return
	}
	s := NewStore(t)
	var filters []*filterstore.Filter
	for _, kind := range AllKinds {
		filters = append(filters, Create(t, s, string(kind), filterstore.Config{Kind: kind}))
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), followerStore+"="+s.Dir)
	questions, err := child.StdinPipe()
	Must(t, err)
	out, err := child.StdoutPipe()
	Must(t, err)
	if err := child.Start(); err != nil {
		t.Skipf("this test binary cannot be started directly, as under emulation: %v", err)
	}
	answers, n := bufio.NewScanner(out), 0
	for step, more := range []int{1, 1, 600, 3000, 1, 250_000, 1, 5000, 1, 70, 1} { // 250,000 pass the reader's memory
		for _, f := range filters {
			switch keys := KeyRange(n, n+more); {
			case more == 1:
				Must(t, f.Add(keys[0]))
			case step%4 == 3:
				Load(t, f, keys)
			default:
				Must(t, f.AddBatch(keys))
			}
			if step%3 == 2 && more < 1000 {
				Merge(t, f)
			}
		}
		if n += more; step == 8 {
			s, _ = Reopen(t, s, string(filterstore.Bloom))
			for i, kind := range AllKinds {
				filters[i], err = s.Filter(string(kind))
				Must(t, err)
			}
		}
		fmt.Fprintln(questions, n)
		if answers.Scan(); answers.Text() != "0" {
			t.Fatalf("step %d: the reader says %q", step, answers.Text())
		}
	}
	Must(t, questions.Close())
	for answers.Scan() {
		t.Log(answers.Text())
	}
	Must(t, child.Wait())
}

func TestSecondWriter(t *testing.T) {
	s := NewStore(t)
	Must(t, Create(t, s, "f", filterstore.Config{}).AddString("a"))
	for _, wait := range []time.Duration{0, 20 * time.Millisecond} {
		_, err := Open(s.Dir, &Options{LockTimeout: wait})
		WantError(t, err, filterstore.ErrLocked)
	}
	closed := make(chan error)
	time.AfterFunc(30*time.Millisecond, func() { closed <- s.Close() })
	f, err := OpenStore(t, s.Dir, Options{LockTimeout: time.Minute}).Filter("f")
	Must(t, err)
	Must(t, <-closed)
	WantAll(t, f, [][]byte{[]byte("a")})
}

func TestReaderWritesNothing(t *testing.T) {
	s := NewStore(t)
	for _, kind := range AllKinds {
		f := Create(t, s, string(kind), filterstore.Config{Kind: kind})
		Load(t, f, KeyRange(0, 1000))
		Must(t, f.AddBatch(KeyRange(1000, 1100)))
	}
	Must(t, s.Close())
	Must(t, os.Remove(filepath.Join(s.Dir, lockName)))
	walk := func(mode fs.FileMode) map[string]string {
		state := map[string]string{}
		Must(t, filepath.Walk(s.Dir, func(path string, info fs.FileInfo, err error) error {
			contents, _ := os.ReadFile(path)
			state[path] = fmt.Sprint(info.ModTime(), string(contents))
			return cmp.Or(err, os.Chmod(path, mode))
		}))
		return state
	}
	before := walk(0o555)
	// Modes do not bind root, so the hook checks what is asked for as well.
	reader := OpenStore(t, s.Dir, Options{ReadOnly: true, FS: osfs.FS{Hook: func(e osfs.Event) error {
		if e.Op != osfs.OpOpen && e.Op != osfs.OpRead && e.Op != osfs.OpMap {
			t.Errorf("a reader called %s on %s", e.Op, e.Path)
		}
		return nil
	}}})
	for _, kind := range AllKinds {
		f, err := reader.Filter(string(kind))
		Must(t, err)
		WantAll(t, f, KeyRange(0, 1100))
	}
	Must(t, errors.Join(reader.Verify(t.Context()), reader.Close()))
	if !reflect.DeepEqual(before, walk(0o755)) {
		t.Error("the store's files changed")
	}
}

func TestOpeningReadsNoPages(t *testing.T) {
	s := NewStore(t)
	Load(t, Create(t, s, "f", filterstore.Config{}), KeyRange(0, 1000))
	Must(t, s.Close())
	for _, readOnly := range []bool{false, true} {
		s := OpenStore(t, s.Dir, Options{ReadOnly: readOnly, FS: osfs.FS{Hook: func(e osfs.Event) error {
			if filepath.Ext(e.Path) == format.SegmentExt {
				t.Errorf("opening called %s on %s", e.Op, e.Path)
			}
			return nil
		}}})
		_, err := s.Filter("f")
		Must(t, errors.Join(err, s.Close()))
	}
}

func TestKeysThatOutlivedOnePowerLossOutliveTheNext(t *testing.T) {
	// The first loss keeps the journal's unsynced words, and a head from before the writer opened.
	s, first, second := OpenStore(t, t.TempDir(), Options{Manual: true}), t.TempDir(), t.TempDir()
	Must(t, Create(t, s, "f", filterstore.Config{}).AddBatch(KeyRange(0, 5)))
	Must(t, os.CopyFS(first, os.DirFS(s.Dir)))
	Must(t, editFile(filepath.Join(first, catalog.HeadName), func(head []byte) []byte {
		head[24] = 0 // closed
		binary.LittleEndian.PutUint32(head[28:], damage.Sum(head[:28]))
		return head
	}))
	s = OpenStore(t, first, Options{Manual: true})
	Must(t, s.Sync())
	f, err := s.Filter("f")
	Must(t, err)
	Must(t, f.AddBatch(KeyRange(5, 10)))

	// The second keeps the new tail without its last word.
	Must(t, os.CopyFS(second, os.DirFS(first)))
	journal, err := os.OpenFile(format.NewFolder(osfs.FS{}, second).Paths(s.Record(t, "f"))[0], os.O_WRONLY, 0)
	Must(t, err)
	_, err = journal.WriteAt(make([]byte, 8), 512+9*8)
	Must(t, errors.Join(err, journal.Close()))
	f, err = OpenStore(t, second, Options{}).Filter("f")
	Must(t, err)
	WantAll(t, f, KeyRange(0, 5))
}

func TestReaderNeverAnswersPastALostHead(t *testing.T) {
	for how, harm := range map[string]func(dir string) error{
		"zeroed": func(dir string) error {
			file, err := os.OpenFile(filepath.Join(dir, catalog.HeadName), os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			_, err = file.Write(make([]byte, 32))
			return errors.Join(err, file.Close())
		},
		"cut":           func(dir string) error { return os.Truncate(filepath.Join(dir, catalog.HeadName), 16) },
		"deleted":       func(dir string) error { return os.Remove(filepath.Join(dir, catalog.HeadName)) },
		"store removed": os.RemoveAll,
	} {
		t.Run(how, func(t *testing.T) {
			if runtime.GOOS == "windows" && how != "zeroed" {
				t.Skip("on Windows a mapped file can be neither cut nor taken from its name")
			}
			dir := t.TempDir()
			add := func(number uint64) {
				s := OpenStore(t, dir, Options{})
				f, err := s.CreateFilterIfNotExists("f", filterstore.Config{Kind: filterstore.Exact})
				Must(t, err)
				Must(t, cmp.Or(f.AddUint64(number), s.Close()))
			}
			add(1)
			reader, err := Open(dir, &Options{ReadOnly: true, Manual: true})
			Must(t, err)
			defer reader.Close()
			f, err := reader.Filter("f")
			Must(t, err)
			add(2)
			if Must(t, harm(dir)); how == "deleted" || how == "store removed" {
				add(3) // which makes a new head
				reader.Tick()
			}
			for range 3 {
				_, err := f.HasUint64(3)
				WantError(t, err, filterstore.ErrCorrupt)
				_, err = reader.Filter("f")
				WantError(t, err, filterstore.ErrCorrupt)
			}
		})
	}
}

func TestDeletedLockFileLetsNoSecondWriterIn(t *testing.T) {
	s := NewStore(t)
	if err := os.Remove(filepath.Join(s.Dir, lockName)); err != nil && runtime.GOOS != "windows" {
		t.Fatal(err)
	}
	_, err := Open(s.Dir, nil)
	WantError(t, err, filterstore.ErrLocked)
}

// copyOver writes the files of one directory over those of another, as cp -r does.
func copyOver(t *testing.T, from, to string) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be overwritten")
	}
	for path, data := range filesIn(t, from) {
		Must(t, os.WriteFile(filepath.Join(to, path), data, 0o666))
	}
}

func TestStoreThatIsCopiedOver(t *testing.T) {
	fill := func(dir string, keys [][]byte) {
		s := OpenStore(t, dir, Options{})
		f, err := s.CreateFilterIfNotExists("f", filterstore.Config{Kind: filterstore.Exact})
		Must(t, err)
		Load(t, f, keys)
		Must(t, s.Close())
	}
	for _, related := range []bool{false, true} {
		for _, readOnly := range []bool{false, true} {
			live, next := t.TempDir(), t.TempDir()
			if fill(live, KeyRange(0, 1000)); related {
				Must(t, os.CopyFS(next, os.DirFS(live)))
			} else {
				fill(next, KeyRange(0, 1000))
			}
			fill(live, KeyRange(1000, 2000))
			fill(next, KeyRange(2000, 3000))
			Must(t, os.Chtimes(filepath.Join(live, catalog.HeadName), time.Time{}, time.Unix(1e9, 0)))
			s, err := Open(live, &Options{ReadOnly: readOnly, Manual: true})
			Must(t, err)
			defer s.Close()
			f, err := s.Filter("f")
			Must(t, err)
			WantAll(t, f, KeyRange(0, 2000))
			copyOver(t, next, live)
			s.Tick()
			if err := missing(f, KeyRange(2000, 3000)); err != nil && !errors.Is(err, filterstore.ErrCorrupt) {
				t.Errorf("related %v, read-only %v: %v", related, readOnly, err)
			}
		}
	}
}
