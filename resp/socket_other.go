//go:build !linux

package resp

import "net"

// socket is the plain twin of the one in socket_linux.go.
type socket struct{ *net.TCPConn }

func newSocket(tcp *net.TCPConn) *socket { return &socket{tcp} }

func (s *socket) read(p []byte) (int, error) { return s.Read(p) }

func (s *socket) offer(text []byte) []byte { return text }
