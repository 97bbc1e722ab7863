package osfs

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/windows"
)

const anonymous = mmap.RDWR

func adviseFile([]byte) {}

func willNeed([]byte) {}

// DiskFaults is always 0: without a way to ask for pages ahead, nothing would follow from it.
func DiskFaults() int64 { return 0 }

// TempFile returns a file in the system's temporary directory that goes with its descriptor.
func TempFile() (*File, error) {
	path := filepath.Join(os.TempDir(), "filterstore-"+rand.Text())
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
	if err != nil {
		return nil, err
	}
	return &File{os: file}, nil
}

// Abandon closes a file that a library left open when it panicked, which unlocks it.
func Abandon(file *os.File) { file.Close() }
