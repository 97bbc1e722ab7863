// Command filterstore creates, fills and queries membership filters on disk.
// Run it without arguments for help.
package main

import (
	"os"

	"github.com/filterstore/filterstore/tools/filterstore/internal/cli"
)

func main() { os.Exit(cli.Main()) }
