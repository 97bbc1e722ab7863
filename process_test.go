package filterstore

import (
	"bufio"
	"cmp"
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

	"github.com/filterstore/filterstore/internal/folder"
	"github.com/filterstore/filterstore/internal/head"
	"github.com/filterstore/filterstore/internal/osfs"
)

// followerStore names the store in which a child process of this test plays the reader.
const followerStore = "FILTERSTORE_TEST_FOLLOWER"

// follow answers each count on standard input with the number of misses among so many keys.
func follow(t *testing.T, dir string) {
	s := openStore(t, dir, Options{ReadOnly: true, Memory: 1 << 20})
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		n, err := strconv.Atoi(lines.Text())
		must(t, err)
		misses := 0
		for _, kind := range allKinds {
			f, err := s.Filter(string(kind))
			must(t, err)
			misses += n - hits(t, f, keyRange(0, n))
		}
		fmt.Println(misses)
	}
}

func TestReaderProcessFollowsTheWriter(t *testing.T) {
	if dir := os.Getenv(followerStore); dir != "" {
		follow(t, dir)
		return
	}
	s := newStore(t)
	var filters []*Filter
	for _, kind := range allKinds {
		filters = append(filters, create(t, s, string(kind), Config{Kind: kind}))
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), followerStore+"="+s.dir)
	questions, err := child.StdinPipe()
	must(t, err)
	out, err := child.StdoutPipe()
	must(t, err)
	if err := child.Start(); err != nil {
		t.Skipf("this test binary cannot be started directly, as under emulation: %v", err)
	}
	answers, n := bufio.NewScanner(out), 0
	for step, more := range []int{1, 1, 600, 3000, 1, 250_000, 1, 5000, 1, 70, 1} { // 250,000 pass the reader's memory
		for _, f := range filters {
			switch keys := keyRange(n, n+more); {
			case more == 1:
				must(t, f.Add(keys[0]))
			case step%4 == 3:
				load(t, f, keys)
			default:
				must(t, f.AddBatch(keys))
			}
			if step%3 == 2 && more < 1000 {
				merge(t, f)
			}
		}
		if n += more; step == 8 {
			s, _ = reopen(t, s, string(Bloom))
			for i, kind := range allKinds {
				filters[i], err = s.Filter(string(kind))
				must(t, err)
			}
		}
		fmt.Fprintln(questions, n)
		if answers.Scan(); answers.Text() != "0" {
			t.Fatalf("step %d: the reader says %q", step, answers.Text())
		}
	}
	must(t, questions.Close())
	for answers.Scan() {
		t.Log(answers.Text())
	}
	must(t, child.Wait())
}

func TestSecondWriter(t *testing.T) {
	s := newStore(t)
	must(t, create(t, s, "f", Config{}).AddString("a"))
	for _, wait := range []time.Duration{0, 20 * time.Millisecond} {
		_, err := Open(s.dir, &Options{LockTimeout: wait})
		wantError(t, err, ErrLocked)
	}
	closed := make(chan error)
	time.AfterFunc(30*time.Millisecond, func() { closed <- s.Close() })
	f, err := openStore(t, s.dir, Options{LockTimeout: time.Minute}).Filter("f")
	must(t, err)
	must(t, <-closed)
	wantAll(t, f, [][]byte{[]byte("a")})
}

func TestReaderWritesNothing(t *testing.T) {
	s := newStore(t)
	for _, kind := range allKinds {
		f := create(t, s, string(kind), Config{Kind: kind})
		load(t, f, keyRange(0, 1000))
		must(t, f.AddBatch(keyRange(1000, 1100)))
	}
	must(t, s.Close())
	must(t, os.Remove(filepath.Join(s.dir, lockName)))
	walk := func(mode fs.FileMode) map[string]string {
		state := map[string]string{}
		must(t, filepath.Walk(s.dir, func(path string, info fs.FileInfo, err error) error {
			contents, _ := os.ReadFile(path)
			state[path] = fmt.Sprint(info.ModTime(), string(contents))
			return cmp.Or(err, os.Chmod(path, mode))
		}))
		return state
	}
	before := walk(0o555)
	// Modes do not bind root, so the hook checks what is asked for as well.
	reader := openStore(t, s.dir, Options{ReadOnly: true, fs: osfs.FS{Hook: func(e osfs.Event) error {
		if e.Op != osfs.OpOpen && e.Op != osfs.OpRead && e.Op != osfs.OpMap {
			t.Errorf("a reader called %s on %s", e.Op, e.Path)
		}
		return nil
	}}})
	for _, kind := range allKinds {
		f, err := reader.Filter(string(kind))
		must(t, err)
		wantAll(t, f, keyRange(0, 1100))
	}
	must(t, errors.Join(reader.Verify(t.Context()), reader.Close()))
	if !reflect.DeepEqual(before, walk(0o755)) {
		t.Error("the store's files changed")
	}
}

func TestOpeningReadsNoPages(t *testing.T) {
	s := newStore(t)
	load(t, create(t, s, "f", Config{}), keyRange(0, 1000))
	must(t, s.Close())
	for _, readOnly := range []bool{false, true} {
		s := openStore(t, s.dir, Options{ReadOnly: readOnly, fs: osfs.FS{Hook: func(e osfs.Event) error {
			if filepath.Ext(e.Path) == folder.SegmentExt {
				t.Errorf("opening called %s on %s", e.Op, e.Path)
			}
			return nil
		}}})
		_, err := s.Filter("f")
		must(t, errors.Join(err, s.Close()))
	}
}

func TestKeysThatOutlivedOnePowerLossOutliveTheNext(t *testing.T) {
	// The first loss keeps the journal's unsynced words, and a head from before the writer opened.
	s, first, second := openStore(t, t.TempDir(), Options{manual: true}), t.TempDir(), t.TempDir()
	must(t, create(t, s, "f", Config{}).AddBatch(keyRange(0, 5)))
	must(t, os.CopyFS(first, os.DirFS(s.dir)))
	must(t, head.New(osfs.FS{}, first).Write(s.catalog.written, head.Closed))
	s = openStore(t, first, Options{manual: true})
	must(t, s.Sync())
	f, err := s.Filter("f")
	must(t, err)
	must(t, f.AddBatch(keyRange(5, 10)))

	// The second keeps the new tail without its last word.
	must(t, os.CopyFS(second, os.DirFS(first)))
	journal, err := os.OpenFile(folder.New(osfs.FS{}, second, false).Paths(f.record.Load())[0], os.O_WRONLY, 0)
	must(t, err)
	_, err = journal.WriteAt(make([]byte, 8), 512+9*8)
	must(t, errors.Join(err, journal.Close()))
	f, err = openStore(t, second, Options{}).Filter("f")
	must(t, err)
	wantAll(t, f, keyRange(0, 5))
}

func TestReaderNeverAnswersPastALostHead(t *testing.T) {
	for how, harm := range map[string]func(dir string) error{
		"zeroed": func(dir string) error {
			file, err := os.OpenFile(filepath.Join(dir, head.Name), os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			_, err = file.Write(make([]byte, 32))
			return errors.Join(err, file.Close())
		},
		"cut":           func(dir string) error { return os.Truncate(filepath.Join(dir, head.Name), 16) },
		"deleted":       func(dir string) error { return os.Remove(filepath.Join(dir, head.Name)) },
		"store removed": os.RemoveAll,
	} {
		t.Run(how, func(t *testing.T) {
			if runtime.GOOS == "windows" && how != "zeroed" {
				t.Skip("on Windows a mapped file can be neither cut nor taken from its name")
			}
			dir := t.TempDir()
			add := func(number uint64) {
				s := openStore(t, dir, Options{})
				f, err := s.CreateFilterIfNotExists("f", Config{Kind: Exact})
				must(t, err)
				must(t, cmp.Or(f.AddUint64(number), s.Close()))
			}
			add(1)
			reader, err := Open(dir, &Options{ReadOnly: true, manual: true})
			must(t, err)
			defer reader.Close()
			f, err := reader.Filter("f")
			must(t, err)
			add(2)
			if must(t, harm(dir)); how == "deleted" || how == "store removed" {
				add(3) // which makes a new head
				reader.dropIfReplaced()
			}
			for range 3 {
				_, err := f.HasUint64(3)
				wantError(t, err, ErrCorrupt)
				_, err = reader.Filter("f")
				wantError(t, err, ErrCorrupt)
			}
		})
	}
}

func TestDeletedLockFileLetsNoSecondWriterIn(t *testing.T) {
	s := newStore(t)
	if err := os.Remove(filepath.Join(s.dir, lockName)); err != nil && runtime.GOOS != "windows" {
		t.Fatal(err)
	}
	_, err := Open(s.dir, nil)
	wantError(t, err, ErrLocked)
}

// copyOver writes the files of one directory over those of another, as cp -r does.
func copyOver(t *testing.T, from, to string) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be overwritten")
	}
	for path, data := range filesIn(t, from) {
		must(t, os.WriteFile(filepath.Join(to, path), data, 0o666))
	}
}

func TestStoreThatIsCopiedOver(t *testing.T) {
	fill := func(dir string, keys [][]byte) {
		s := openStore(t, dir, Options{})
		f, err := s.CreateFilterIfNotExists("f", Config{Kind: Exact})
		must(t, err)
		load(t, f, keys)
		must(t, s.Close())
	}
	for _, related := range []bool{false, true} {
		for _, readOnly := range []bool{false, true} {
			live, next := t.TempDir(), t.TempDir()
			if fill(live, keyRange(0, 1000)); related {
				must(t, os.CopyFS(next, os.DirFS(live)))
			} else {
				fill(next, keyRange(0, 1000))
			}
			fill(live, keyRange(1000, 2000))
			fill(next, keyRange(2000, 3000))
			must(t, os.Chtimes(filepath.Join(live, head.Name), time.Time{}, time.Unix(1e9, 0)))
			s, err := Open(live, &Options{ReadOnly: readOnly, manual: true})
			must(t, err)
			defer s.Close()
			f, err := s.Filter("f")
			must(t, err)
			wantAll(t, f, keyRange(0, 2000))
			copyOver(t, next, live)
			s.dropIfReplaced()
			if err := missing(f, keyRange(2000, 3000)); err != nil && !errors.Is(err, ErrCorrupt) {
				t.Errorf("related %v, read-only %v: %v", related, readOnly, err)
			}
		}
	}
}
