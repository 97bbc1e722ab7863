package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/catalog"
	"github.com/filterstore/filterstore/internal/format"
)

// storeEntries names what a store keeps in its directory.
var storeEntries = []string{format.CatalogName, catalog.HeadName, "lock", dedupLockName, "reserve", format.FolderName}

// refuseStoreFile returns an error if writing to path would change the files of a store,
// whether or not it is the store that the command uses.
func refuseStoreFile(path string) error {
	const mostLinks = 40
	target := path
	for range mostLinks {
		// The path is not cleaned, because ".." after a symbolic link leads to the parent of the link's target.
		dir, name := filepath.Split(strings.TrimRight(target, "/"))
		if isStoreEntry(dir, name) || isDataFolder(dir) {
			return fmt.Errorf("%s is among a store's own files, and writing to it would damage the store; choose another name", path)
		}
		link, _ := os.Readlink(target) // which fails for anything but a link
		if link == "" {
			break
		}
		target = link
		if !filepath.IsAbs(link) {
			target = dir + link
		}
	}
	return nil
}

// isStoreEntry reports that dir, which is empty or ends in a separator, is a store and keeps name for itself.
func isStoreEntry(dir, name string) bool {
	sameName := func(entry string) bool { return strings.EqualFold(entry, name) }
	if !slices.ContainsFunc(storeEntries, sameName) || !exists(dir+format.CatalogName) {
		return false
	}
	if exists(dir + catalog.HeadName) {
		return true
	}
	// A copy of a store may have no head, and another program may have a file with the catalog's name.
	resolved, err := filepath.EvalSymlinks(dir + ".")
	if err != nil {
		return false
	}
	s, err := filterstore.Open(resolved, &filterstore.Options{ReadOnly: true})
	if err != nil {
		return false
	}
	s.Close()
	return true
}

// isDataFolder reports that dir, which is empty or ends in a separator, is the data folder of a store.
func isDataFolder(dir string) bool {
	folder, err := os.Stat(dir + ".")
	if err != nil {
		return false
	}
	// The two parents differ if the folder is reached through a symbolic link.
	for _, parent := range []string{dir + "../", filepath.Join(dir, "..") + "/"} {
		data, err := os.Stat(parent + format.FolderName)
		if err == nil && os.SameFile(folder, data) && isStoreEntry(parent, format.FolderName) {
			return true
		}
	}
	return false
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
