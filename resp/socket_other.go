//go:build !linux

package resp

// socket is the plain twin of the one in socket_linux.go.
type socket struct{ stream }

func newSocket(s stream) *socket { return &socket{s} }

// readEach reads nothing, which leaves all input to Read.
func (s *socket) readEach(func() []byte, func(int) bool) {}

func (s *socket) offer(text []byte) []byte { return text }
