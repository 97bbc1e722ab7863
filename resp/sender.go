package resp

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// patience is how long a write may hold up reading.
	patience = 5 * time.Millisecond
	// sendStep is how much a client must take within its timeout.
	sendStep = 64 << 10
	// backlogOverhead is the memory of an entry in the backlog, besides its text.
	backlogOverhead = 64
)

// sender writes replies. Most clients write a whole pipeline before they read
// any of it, so a server that waited for them to read would wait for ever. What
// the socket does not take goes into a backlog, which another goroutine writes.
type sender struct {
	socket  *socket
	account *account
	timeout time.Duration
	limit   int64 // of held
	writer  sync.WaitGroup

	mu      sync.Mutex
	backlog [][]byte
	held    int64 // drawn from the account; above 0 while the writer runs
	err     error
}

// send writes text or queues a copy. It waits for the client only when the backlog is full.
func (s *sender) send(text []byte) error {
	s.mu.Lock()
	idle, err := s.held == 0, s.err
	s.mu.Unlock()
	if err != nil {
		return err
	}
	if idle {
		text = s.socket.offer(text)
		if len(text) == 0 {
			return nil
		}
		_ = s.socket.SetWriteDeadline(time.Now().Add(patience)) // if this fails, so does Write
		n, err := s.socket.Write(text)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		text = text[n:]
	}
	if s.queue(text) {
		return nil
	}
	if s.wait() == nil {
		s.err = s.write(text)
	}
	return s.err
}

// queue adds a copy of text to the backlog, and reports whether there was room.
func (s *sender) queue(text []byte) bool {
	cost := int64(len(text) + backlogOverhead)
	s.mu.Lock()
	fits := s.held+cost <= s.limit
	s.mu.Unlock()
	if !fits || !s.account.take(cost) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == 0 {
		s.writer.Go(s.writeBacklog)
	}
	s.backlog, s.held = append(s.backlog, bytes.Clone(text)), s.held+cost
	return true
}

func (s *sender) writeBacklog() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) > 0 {
		text := s.backlog[0]
		s.backlog[0], s.backlog = nil, s.backlog[1:]
		if s.err == nil {
			s.mu.Unlock()
			err := s.write(text)
			s.mu.Lock()
			s.err = err
		}
		cost := int64(len(text) + backlogOverhead)
		s.account.give(cost)
		s.held -= cost
	}
	s.backlog = nil
}

// write waits for the client to take text. If it fails it closes the socket, which also ends reading.
func (s *sender) write(text []byte) error {
	defer s.account.setWaiting(time.Time{})
	for step := range slices.Chunk(text, sendStep) {
		s.account.setWaiting(time.Now())
		_ = s.socket.SetWriteDeadline(time.Now().Add(s.timeout))
		if _, err := s.socket.Write(step); err != nil {
			s.socket.abort()
			return err
		}
	}
	return nil
}

// wait returns once the backlog is written or has failed.
func (s *sender) wait() error {
	s.writer.Wait()
	return s.err
}
