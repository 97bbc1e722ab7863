package input

import (
	"io"
	"time"
)

// A pipe has paused when nothing comes for pauseGap, or when it trickles for pauseLimit without filling a read.
const (
	pauseGap   = 2 * time.Millisecond
	pauseLimit = 50 * time.Millisecond
)

// A pump reads a pipe in the background, so that a fast one gives large
// batches and a slow one does not hold back the lines that it has sent.
type pump struct {
	blocks chan block
	stop   chan struct{}
	head   block
}

type block struct {
	data []byte
	err  error // what follows data
}

func startPump(r io.Reader, release func()) *pump {
	const queued, blockSize = 4, 64 << 10
	p := &pump{blocks: make(chan block, queued), stop: make(chan struct{})}
	go func() {
		defer release()
		buffers := make([][blockSize]byte, queued+2) // and one being filled, and one being drained
		for i := 0; ; i = (i + 1) % len(buffers) {
			n, err := r.Read(buffers[i][:])
			select {
			case p.blocks <- block{buffers[i][:n], err}:
			case <-p.stop:
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return p
}

func (p *pump) fill(dst []byte, wait bool) (n int, err error) {
	start := time.Now()
	for {
		copied := copy(dst[n:], p.head.data)
		n, p.head.data = n+copied, p.head.data[copied:]
		switch {
		case n == len(dst):
			return n, nil
		case p.head.err != nil:
			return n, p.head.err
		case n == 0 && wait:
			p.head, start = <-p.blocks, time.Now()
		case time.Since(start) > pauseLimit:
			return n, nil
		default:
			select {
			case p.head = <-p.blocks:
			case <-time.After(pauseGap):
				return n, nil
			}
		}
	}
}

// await reports whether the pipe gives more, or ends, within a time.
func (p *pump) await(limit time.Duration) bool {
	if len(p.head.data) > 0 || p.head.err != nil {
		return true
	}
	select {
	case p.head = <-p.blocks:
		return true
	case <-time.After(limit):
		return false
	}
}
