package resp

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"
)

// ErrNoPassword means that a TCP address other than loopback was given without a password.
var ErrNoPassword = errors.New("only a loopback address is served without a password")

// bind returns a listener for an address as [Listen] takes it.
func bind(address string, hasPassword bool) (net.Listener, error) {
	if path, isUnix := strings.CutPrefix(address, "unix:"); isUnix {
		return bindUnix(path)
	}
	resolved, err := allowedAddress(address, hasPassword)
	if err != nil {
		return nil, err
	}
	return net.ListenTCP("tcp", resolved)
}

// allowedAddress resolves a name once, so that what is bound is what was judged.
func allowedAddress(address string, hasPassword bool) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !hasPassword && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("cannot listen on %q: %w", address, ErrNoPassword)
	}
	return resolved, nil
}

// bindUnix makes a Unix socket, in place of one that a killed server has left.
func bindUnix(path string) (net.Listener, error) {
	if path == "" || path[0] == '@' { // Linux would make a socket without a file, which every user can reach
		return nil, errors.New("a Unix socket needs a file's path, as in unix:/run/filterstore.sock")
	}
	if isAbandoned(path) {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	return net.Listen("unix", path)
}

// isAbandoned reports whether path is a socket on which nobody listens.
func isAbandoned(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	probe, err := net.Dial("unix", path)
	if err == nil {
		probe.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
