//go:build !linux

package output

import (
	"context"
	"os"
)

// AwaitReader returns at once, because this system does not tell a pipe's writer what was read.
func AwaitReader(context.Context, *os.File) (unread int, err error) { return 0, nil }
