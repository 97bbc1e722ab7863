package resp

import (
	"io"
	"net"
	"syscall"
	"unsafe"
)

// socket reads and writes without telling Go's scheduler, since neither can block.
// Told of each call, the scheduler wakes its monitor thread for nearly every
// request, which costs more than parsing it. read and offer belong to one goroutine.
type socket struct {
	*net.TCPConn
	raw syscall.RawConn
	// streaming says that the last read did not have to wait. The next is an ordinary
	// one, to wake the monitor: only that takes the core from a client that never pauses.
	streaming bool

	// The call that is under way. Its functions are made once, so that it allocates nothing.
	buffer   []byte
	n        int
	errno    syscall.Errno
	tryRead  func(fd uintptr) (done bool)
	tryWrite func(fd uintptr)
}

func newSocket(tcp *net.TCPConn) *socket {
	s := &socket{TCPConn: tcp}
	s.raw, _ = tcp.SyscallConn() // it fails only for a nil connection
	s.tryWrite = func(fd uintptr) { s.call(syscall.SYS_WRITE, fd) }
	s.tryRead = func(fd uintptr) bool {
		if s.call(syscall.SYS_READ, fd); s.errno == syscall.EAGAIN {
			s.streaming = false
		}
		return s.errno != syscall.EAGAIN
	}
	return s
}

func (s *socket) call(trap, fd uintptr) {
	n, _, errno := syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(s.buffer))), uintptr(len(s.buffer)))
	s.n, s.errno = int(n), errno
}

// read is Read.
func (s *socket) read(p []byte) (int, error) {
	if s.streaming = !s.streaming; !s.streaming {
		return s.Read(p)
	}
	s.buffer = p
	err := s.raw.Read(s.tryRead)
	switch s.buffer = nil; {
	case err != nil:
		return 0, err
	case s.errno != 0:
		return 0, s.errno
	case s.n == 0:
		return 0, io.EOF
	}
	return s.n, nil
}

// offer writes what the socket takes at once, and returns the rest. An error is left for Write to find.
func (s *socket) offer(text []byte) []byte {
	s.buffer = text
	err := s.raw.Control(s.tryWrite)
	if s.buffer = nil; err != nil || s.errno != 0 {
		return text
	}
	return text[s.n:]
}
