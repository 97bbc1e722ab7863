package input

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

func TestDigestsAreOfTheStoredBytes(t *testing.T) {
	text := strings.Repeat("a key\n", 200_000)
	var gzipped, zstandard bytes.Buffer
	encoder, _ := zstd.NewWriter(&zstandard)
	for _, w := range []io.WriteCloser{gzip.NewWriter(&gzipped), encoder} {
		_, err := io.WriteString(w, text)
		if err := errors.Join(err, w.Close()); err != nil {
			t.Fatal(err)
		}
	}
	for i, content := range []string{"", text, gzipped.String() + "\x00\x00", zstandard.String(), zipped("list.txt", text)} {
		path := filepath.Join(t.TempDir(), "list")
		stdin, feed, err := os.Pipe()
		if err := errors.Join(err, os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
		defer stdin.Close()
		go func() {
			defer feed.Close()
			_, _ = feed.WriteString(content) // a failure gives another digest
		}()
		r, err := NewReader([]string{path, "-"}, stdin, Options{Digests: true, BatchKeys: 1000, BatchBytes: 1 << 20})
		for b := new(Batch); err == nil; {
			err = r.Read(b)
		}
		if !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		for _, digest := range r.Digests() {
			if digest.SHA256 != sha256.Sum256([]byte(content)) {
				t.Errorf("content %d: the digest of %s is wrong", i, digest.Name)
			}
		}
	}
}
