// Command manual writes the man pages and shell completions of filterstore into a directory, for the packages.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"github.com/filterstore/filterstore/tools/filterstore/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual DIR")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(dir string) error {
	man, completions := filepath.Join(dir, "man"), filepath.Join(dir, "completions")
	if err := errors.Join(os.RemoveAll(man), os.MkdirAll(man, 0o750), os.MkdirAll(completions, 0o750)); err != nil {
		return err
	}
	root := cli.Commands()
	root.DisableAutoGenTag = true
	return errors.Join(
		root.GenBashCompletionFileV2(filepath.Join(completions, "filterstore.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_filterstore")),
		root.GenFishCompletionFile(filepath.Join(completions, "filterstore.fish"), true),
		root.GenPowerShellCompletionFileWithDesc(filepath.Join(completions, "filterstore.ps1")),
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "filterstore", Manual: "filterstore manual"}, man),
	)
}
