package output

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// AwaitReader waits until the reader of a pipe has taken everything that was written to
// it, or has closed it. It returns the number of bytes that will never be read.
func AwaitReader(ctx context.Context, pipe *os.File) (unread int, err error) {
	// No event says that a pipe is empty, so it is asked at growing intervals.
	const firstWait, longestWait = 20 * time.Microsecond, 20 * time.Millisecond
	fd := int(pipe.Fd())
	closed := false
	for wait := firstWait; ctx.Err() == nil; wait = min(wait+wait/2, longestWait) {
		count, err := unix.IoctlGetUint32(fd, unix.TIOCINQ)
		if err != nil || count == 0 || closed {
			return int(count), err
		}
		timeout := unix.NsecToTimespec(wait.Nanoseconds())
		events, err := unix.Ppoll([]unix.PollFd{{Fd: int32(fd)}}, &timeout, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
		closed = events > 0 // no event was asked for, which leaves only the reader's end
	}
	return 0, ctx.Err()
}
