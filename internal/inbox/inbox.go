// Package inbox lets another process, the guest, talk to a store's writer through
// files in the store, so that it needs no port and file permissions decide who may.
//
// Each guest makes a folder in the store's inbox. Either side holds a lock in that
// folder, by which the other knows that it is alive. They take turns to send
// one message, which is a file that appears whole by a rename. Whoever deletes
// the file owns the message: the receiver takes it that way, and the sender withdraws it.
//
// On such a [Line], a [Guest] sends each request as a [Message], and a [Host] answers it.
package inbox

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// Name is that of the inbox in a store's directory. It exists only while there are guests.
const Name = "inbox"

const (
	guestSide  = "guest"
	writerSide = "writer"
	// knock is a file that says that a guest holds its lock, and that no writer has taken it on yet.
	knock = "knock"
	// working is a file that a side makes again and again while it is at work on an answer.
	working = "working"
	// setupTime is how long a new folder is left alone, so that its guest can take its lock.
	setupTime = 2 * time.Second
)

// The ways in which a line ends.
var (
	ErrGone   = errors.New("the other process has ended")
	ErrSilent = errors.New("the other process does not answer")
)

// Line is one end of the talk between a guest and the writer. Only Alive may run beside its other calls.
type Line struct {
	files     osfs.FS
	dir       string
	own, peer string // the two sides
	lock      *osfs.Lock
}

func (l *Line) message(to string) string { return filepath.Join(l.dir, "to-"+to) }

func (l *Line) tryLock(side string) (*osfs.Lock, error) {
	return l.files.TryLock(filepath.Join(l.dir, side, "lock"))
}

// Dial makes a guest's folder in a store, and waits at most so long for the writer to take it on.
// It gives ErrSilent at once when giveUp reports true.
func Dial(files osfs.FS, store string, patience time.Duration, giveUp func() bool) (*Line, error) {
	l := &Line{files: files, dir: filepath.Join(store, Name, rand.Text()), own: guestSide, peer: writerSide}
	// A guest that leaves deletes the empty inbox, maybe just as this one enters it.
	err := osfs.Retry(patience, func() (bool, error) {
		err := l.makeFolder()
		return !errors.Is(err, fs.ErrNotExist), err
	})
	if err == nil {
		err = osfs.Retry(patience, func() (bool, error) {
			if _, err := os.Stat(filepath.Join(l.dir, knock)); errors.Is(err, fs.ErrNotExist) {
				return true, nil
			}
			return giveUp(), ErrSilent
		})
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Line) makeFolder() (err error) {
	for _, dir := range []string{filepath.Dir(l.dir), l.dir, filepath.Join(l.dir, guestSide), filepath.Join(l.dir, writerSide)} {
		if err := l.files.AddDir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if l.lock, err = l.tryLock(guestSide); l.lock == nil {
		return errors.Join(ErrSilent, err)
	}
	return l.files.Touch(filepath.Join(l.dir, knock))
}

// AwaitEmpty waits until a store has no guests, ctx ends or a time has passed.
func AwaitEmpty(ctx context.Context, store string, limit time.Duration) {
	_ = osfs.Retry(limit, func() (bool, error) {
		guests, _ := os.ReadDir(filepath.Join(store, Name))
		return len(guests) == 0 || ctx.Err() != nil, nil
	})
}

// Accept returns a line to each guest that is waiting, and deletes what killed guests have left.
func Accept(files osfs.FS, store string) (lines []*Line) {
	folder := filepath.Join(store, Name)
	entries, _ := os.ReadDir(folder) // a guest that is not seen reports that itself
	for _, entry := range entries {
		l := &Line{files: files, dir: filepath.Join(folder, entry.Name()), own: writerSide, peer: guestSide}
		if !entry.IsDir() {
			continue
		}
		if l.accept() {
			lines = append(lines, l)
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()).Abs() > setupTime && !l.Alive() {
			l.removeFolder()
		}
	}
	return lines
}

func (l *Line) accept() bool {
	path := filepath.Join(l.dir, knock)
	if _, err := os.Stat(path); err != nil {
		return false
	}
	if l.lock, _ = l.tryLock(writerSide); l.lock == nil {
		return false
	}
	if os.Remove(path) != nil {
		_ = l.lock.Close()
		return false
	}
	return true
}

// Alive reports whether the other side still has the line open.
func (l *Line) Alive() bool {
	lock, err := l.tryLock(l.peer)
	if lock != nil {
		_ = lock.Close()
	}
	return lock == nil && !errors.Is(err, fs.ErrNotExist)
}

// Send leaves a message, made of parts, for the other side.
func (l *Line) Send(parts ...[]byte) error {
	draft := l.message(l.peer) + ".draft"
	file, err := l.files.Create(draft)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrGone
	}
	if err != nil {
		return err
	}
	out := io.NewOffsetWriter(file, 0)
	for i := 0; i < len(parts) && err == nil; i++ {
		_, err = out.Write(parts[i])
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return l.files.Rename(draft, l.message(l.peer))
}

// Receive waits for a message. If the last one that was sent is not taken within
// patience, it is withdrawn and the error is ErrSilent. After an error the line is only good for Close.
func (l *Line) Receive(ctx context.Context, patience time.Duration) ([]byte, error) {
	const shortest, longest = 20 * time.Microsecond, 10 * time.Millisecond
	start, alive := time.Now(), true
	for {
		message, err := os.ReadFile(l.message(l.own))
		if err == nil && os.Remove(l.message(l.own)) == nil {
			return message, nil
		}
		waited := time.Since(start)
		switch {
		case errors.Is(err, fs.ErrPermission):
			return nil, err
		case !alive: // it has been looked for once more, since it may have come just before the end
			return nil, ErrGone
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case waited > patience && os.Remove(l.message(l.peer)) == nil:
			return nil, ErrSilent
		case waited > longest:
			alive = l.Alive()
		}
		time.Sleep(min(max(waited/8, shortest), longest))
	}
}

// Working runs a job, and meanwhile shows often enough for a patience that this process has not stopped.
func (l *Line) Working(patience time.Duration, job func()) {
	done := make(chan struct{})
	var signalling sync.WaitGroup
	signalling.Go(func() {
		for ticks := time.Tick(patience / 10); ; {
			select {
			case <-done:
				return
			case <-ticks:
				_ = l.files.Touch(filepath.Join(l.dir, working)) // without it the other side gives up, and says so
			}
		}
	})
	job()
	close(done)
	signalling.Wait()
}

// ReceiveFromWorker waits for a message while the other side is in Working. It gives
// ErrSilent at most patience after the last sign of that, even if its own last message was taken.
func (l *Line) ReceiveFromWorker(ctx context.Context, patience time.Duration) ([]byte, error) {
	for {
		bounded, cancel := context.WithTimeoutCause(ctx, patience/2, ErrSilent)
		message, err := l.Receive(bounded, math.MaxInt64)
		cancel()
		if !errors.Is(err, ErrSilent) || os.Remove(filepath.Join(l.dir, working)) != nil {
			return message, err
		}
	}
}

// Folder returns the place for segments and scratch files that go when the line does.
func (l *Line) Folder() *format.Folder { return &format.Folder{FS: l.files, Dir: l.dir} }

// Path returns the place for a file that goes when the line does.
func (l *Line) Path(name string) string { return filepath.Join(l.dir, "file-"+filepath.Base(name)) }

// Close ends the line. The folder stays for as long as a guest may want to read a last message from it.
func (l *Line) Close() {
	if l.lock != nil {
		_ = l.lock.Close()
	}
	if l.own == guestSide || !l.Alive() {
		l.removeFolder()
	}
}

func (l *Line) removeFolder() {
	// The other side may put a lock file back meanwhile, when it looks for this one.
	_ = osfs.Retry(50*time.Millisecond, func() (bool, error) { return os.RemoveAll(l.dir) == nil, nil })
	_ = os.Remove(filepath.Dir(l.dir)) // which fails while there are other guests
}
