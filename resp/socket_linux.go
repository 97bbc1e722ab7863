package resp

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket adds a read and a write that do not tell Go's scheduler, since neither can
// block. Told of each call, the scheduler wakes its monitor thread for nearly every
// request, which costs more than parsing it. Both belong to one goroutine.
type socket struct {
	stream
	raw syscall.RawConn

	// The write that is under way. Its function is made once, so that it allocates nothing.
	unwritten []byte
	tryWrite  func(fd uintptr)
}

func newSocket(conn stream) *socket {
	s := &socket{stream: conn}
	s.raw, _ = conn.SyscallConn() // it fails only for a nil connection
	s.tryWrite = func(fd uintptr) {
		if n, errno := transfer(unix.SYS_SENDTO, fd, s.unwritten); errno == 0 {
			s.unwritten = s.unwritten[n:]
		}
	}
	return s
}

// transfer sends or receives. These calls are quicker than write and read, which go through the layer for files.
func transfer(trap, fd uintptr, buffer []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer)), 0, 0, 0)
	return int(n), errno
}

// readEach reads into buffer() whenever input arrives, and tells got how much,
// until got returns false, the buffer is filled or the read deadline passes.
//
// A read that does not fill the buffer has emptied the socket, so readEach waits
// without asking again, which saves one system call in three. It may thereby miss
// the end of the input. That and every error are left for Read to find.
func (s *socket) readEach(buffer func() []byte, got func(n int) bool) {
	_ = s.raw.Read(func(fd uintptr) (done bool) {
		room := buffer()
		n, errno := transfer(unix.SYS_RECVFROM, fd, room)
		if errno != 0 || n == 0 {
			return errno != syscall.EAGAIN
		}
		return !got(n) || n == len(room)
	})
}

// offer writes what the socket takes at once, and returns the rest. An error is left for Write to find.
func (s *socket) offer(text []byte) []byte {
	s.unwritten = text
	_ = s.raw.Control(s.tryWrite)
	text, s.unwritten = s.unwritten, nil
	return text
}
