package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
)

// isExport reports whether path is a regular file that begins as an export does.
func isExport(path string) bool { return format.IsExport(startOf(path)) }

// isCompressed reports whether path is a regular file of gzip or zstd.
func isCompressed(path string) bool {
	start := string(startOf(path))
	return strings.HasPrefix(start, "\x1f\x8b\x08") || strings.HasPrefix(start, "\x28\xb5\x2f\xfd")
}

// startOf returns the first bytes of a regular file, and none of anything else.
func startOf(path string) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 64)) // whatever opens it next reports the error
	return start
}

// explainFileAsStore says why a file that was given as the STORE failed to open with err.
func explainFileAsStore(path string, mode access, err error) error {
	switch {
	case mode == toRead && errors.Is(err, os.ErrPermission):
		return err
	case !isExport(path):
		return fmt.Errorf("%s is a file; the first argument is the STORE, a directory, and the second a filter's NAME", path)
	case mode != toRead:
		return fmt.Errorf("%s is an export, which cannot be changed; 'import' it into a store, or serve it with --read-only", path)
	}
	return adviseOnExport(path, err)
}

// adviseOnExport replaces the advice for a damaged store where the damage is in an export.
func adviseOnExport(path string, err error) error {
	if errors.Is(err, filterstore.ErrCorrupt) && isExport(path) {
		return advised(err, "Export or copy it again.")
	}
	return err
}
