package input

import (
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
)

// An openInput is a file, standard input, or a member of a zip archive, as it is stored.
type openInput struct {
	io.Reader
	name    string
	file    *countedFile // nil unless it is a regular file, which can be read at any offset
	isPipe  bool         // a read may wait for a writer
	hashed  bool         // all of it must be read, for its digest
	release func()
}

// A countedFile adds the bytes that are read from it to the progress of a Reader.
type countedFile struct {
	file *os.File
	size int64
	done *atomic.Int64
}

func (c *countedFile) Read(p []byte) (int, error) {
	n, err := c.file.Read(p)
	c.done.Add(int64(n))
	return n, err
}

func (c *countedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.file.ReadAt(p, offset)
	c.done.Add(int64(n))
	return n, err
}

func (r *Reader) stat(name string) (os.FileInfo, error) {
	if name == "-" {
		return r.stdin.Stat()
	}
	return os.Stat(name)
}

// list adds a file, or the files in and below a folder in the order of compareNames.
func (r *Reader) list(name string) error {
	info, err := r.stat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() || name == "-" {
		r.files = append(r.files, name)
		if r.size >= 0 && info.Mode().IsRegular() {
			r.size += info.Size()
		} else {
			r.size = -1
		}
		return nil
	}
	entries, err := os.ReadDir(name)
	if err != nil {
		return err
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return compareNames(a.Name(), b.Name()) })
	for _, entry := range entries {
		if isClutter(entry.Name()) {
			continue
		}
		path := filepath.Join(name, entry.Name())
		if path == "-" {
			path = "./-"
		}
		if err := r.list(path); err != nil {
			return err
		}
	}
	return nil
}

// isClutter knows the files that systems and tools leave among the user's own.
// The two indexes come from the downloader of Have I Been Pwned.
func isClutter(name string) bool {
	return isJobMarker(name) || strings.HasPrefix(name, ".") && name != "." && name != ".." || strings.HasPrefix(name, "~$") ||
		slices.Contains([]string{"__macosx", "thumbs.db", "desktop.ini", "sha1.index", "ntlm.index"}, strings.ToLower(name))
}

// isJobMarker knows the files that Spark and Dask put beside the parts of a table.
func isJobMarker(name string) bool {
	return name == "_SUCCESS" || name == "_metadata" || name == "_common_metadata" ||
		strings.HasPrefix(name, "_started_") || strings.HasPrefix(name, "_committed_")
}

// Reads reports whether file is one of the inputs.
func (r *Reader) Reads(file os.FileInfo) bool {
	return slices.ContainsFunc(r.files, func(name string) bool {
		info, err := r.stat(name)
		return err == nil && os.SameFile(info, file)
	})
}

// nextInput opens the next member of the archive that is being read, or else the next file.
func (r *Reader) nextInput() (*openInput, error) {
	for len(r.archives) > 0 {
		last := len(r.archives) - 1
		if len(r.archives[last].members) > 0 {
			return r.archives[last].openNext()
		}
		if err := r.archives[last].awaitDigest(); err != nil {
			return nil, err
		}
		r.archives[last].release()
		r.archives = r.archives[:last]
	}
	if r.opened == len(r.files) {
		return nil, io.EOF
	}
	name := r.files[r.opened]
	r.opened++

	file, in := r.stdin, &openInput{name: "standard input", release: func() {}}
	if name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		in = &openInput{name: name, release: func() { file.Close() }}
	}
	info, err := file.Stat()
	if err != nil {
		in.release()
		return nil, err
	}
	counted := &countedFile{file, info.Size(), &r.done}
	in.Reader, in.isPipe = counted, !info.Mode().IsRegular()
	if !in.isPipe {
		in.file = counted
	}
	if r.opts.Digests {
		digest := &r.digests[r.opened-1]
		digest.Name = in.name
		in.Reader, in.hashed = &digestReader{stored: counted, state: sha256.New(), result: digest}, true
	}
	return in, nil
}
