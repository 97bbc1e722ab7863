package osfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCallsThatPartlySucceed(t *testing.T) {
	const wanted = 16 << 10
	files := FS{Hook: func(e Event) error {
		if e.Op == OpCreate {
			return nil
		}
		return Partly{Err: syscall.ENOSPC}
	}}
	for name, call := range map[string]func(*File) error{
		"allocate": func(f *File) error { return f.Allocate(0, wanted) },
		"write": func(f *File) error {
			_, err := f.WriteAt(make([]byte, wanted), 0)
			return err
		},
	} {
		file, err := files.Create(filepath.Join(t.TempDir(), name))
		must(t, err)
		failure := call(file)
		size, err := file.Size()
		must(t, errors.Join(err, file.Close()))
		if !errors.Is(failure, syscall.ENOSPC) || size >= wanted || size%4096 == 0 {
			t.Errorf("%s left %d bytes, with error %v", name, size, failure)
		}
	}
}

func TestEveryLackOfSpaceIsENOSPC(t *testing.T) {
	for _, cause := range noSpaceErrors {
		wrapped := &fs.PathError{Op: "truncate", Path: "file", Err: cause}
		for _, err := range []error{wrapped, errors.New(wrapped.Error())} {
			if marked := MarkNoSpace(err); !errors.Is(marked, syscall.ENOSPC) || fmt.Sprint(marked) != err.Error() {
				t.Errorf("%q became %#v", err, marked)
			}
		}
	}
	if errors.Is(MarkNoSpace(syscall.EIO), syscall.ENOSPC) {
		t.Error("an I/O error was taken for a lack of space")
	}
}

func TestDiscardOfAMappedFile(t *testing.T) {
	var files FS
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	must(t, os.WriteFile(path, []byte("kept"), 0o600))
	m, err := files.Map(path, false)
	must(t, err)
	must(t, files.Discard(path, path+".tmp"))
	if _, err := files.Open(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening the file again gave error %v", err)
	}
	m.WillNeed(0, len(m.Data))
	if string(m.Data) != "kept" {
		t.Errorf("the mapping holds %q", m.Data)
	}
	m.Close()
	if names, err := files.List(dir); err != nil || len(names) > 0 {
		t.Errorf("%q are left, with error %v", names, err)
	}
}

func TestAnotherGroupGetsOnlyWhatAllHad(t *testing.T) {
	for mode, want := range map[fs.FileMode]fs.FileMode{0o770: 0o700, 0o775: 0o755, 0o705: 0o700} {
		if got := (Access{mode: mode, group: 1}).modeIn(2); got != want {
			t.Errorf("%v became %v, want %v", mode, got, want)
		}
	}
}
