package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/format"
)

// isExport reports whether path is a regular file that begins as an export does.
func isExport(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 64))
	return err == nil && format.IsExport(start)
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
