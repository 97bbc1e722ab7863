package filterstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
	"github.com/filterstore/filterstore/internal/osfs"
)

// This file is the writer's side of [Options.HandOver]: it makes the changes that
// a guest asks for, by the same calls as its own. guest.go has the other side.

const (
	// inboxInterval is how often a writer looks for guests.
	inboxInterval = 25 * time.Millisecond
	// patience is how long either side waits for a process that may be stopped.
	patience = 10 * time.Second
)

var errLateApproval = errors.New("this process did not confirm its change to the store's writer in time, so nothing has changed")

// verb is what a message asks for.
type verb string

const (
	// A guest asks these of the writer.
	askHello       verb = "hello"
	askCreate      verb = "create"
	askDelete      verb = "delete"
	askRename      verb = "rename"
	askImport      verb = "import"
	askReplace     verb = "replace"
	askCombine     verb = "combine"
	askCreateUnion verb = "create-union"
	askChange      verb = "change"
	askJudge       verb = "change-if-needed"
	askSync        verb = "sync"
	askMerge       verb = "merge"
	askCursor      verb = "set-cursor"
	askExpire      verb = "expire"
	askLoad        verb = "load"
	askRebuild     verb = "rebuild"
	askCollect     verb = "collect"
	askCommit      verb = "commit"
	askEndLoad     verb = "end-load"

	// The writer asks these of a guest, before it answers.
	askApproval verb = "approve"
	askBytes    verb = "read"
)

// message is a request, or an answer if it has no verb. On the line it is one row of JSON, and then its data.
type message struct {
	Verb     verb `json:",omitempty"`
	Filter   filterRef
	To       string           `json:",omitempty"` // the new name
	Over     bool             `json:",omitempty"` // a filter that has the new name is deleted
	Config   Config           `json:",omitzero"`
	Settings *format.Settings `json:",omitempty"` // of a rebuild, which say how its keys become values
	Action   Action           `json:",omitempty"`
	Sources  []filterRef      `json:",omitempty"`
	Load     int              `json:",omitempty"` // the number of a loader
	By       int32            `json:",omitempty"`
	Renew    bool             `json:",omitempty"`
	Length   int              `json:",omitempty"` // of the bytes to read
	Expires  int64            `json:",omitempty"`
	Origin   Origin           `json:",omitzero"`
	Outcome  Outcome          `json:",omitzero"`
	Brief    bool             `json:",omitempty"` // the writer will close soon, and takes no guests
	Failure  *handedError     `json:",omitempty"`
	data     []byte
}

// filterRef names a filter. With an ID it must still be that very filter.
// With a File it is an export in the guest's folder.
type filterRef struct {
	Name string `json:",omitempty"`
	ID   uint64 `json:",omitempty"`
	File string `json:",omitempty"`
}

func send(line *inbox.Line, m message) error {
	row, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return line.Send(append(row, '\n'), m.data)
}

func receive(ctx context.Context, line *inbox.Line, patience time.Duration) (m message, err error) {
	whole, err := line.Receive(ctx, patience)
	if err != nil {
		return m, err
	}
	row, data, _ := bytes.Cut(whole, []byte("\n"))
	m.data = data
	return m, json.Unmarshal(row, &m)
}

// values returns the message's data as values.
func (m *message) values() []uint64 {
	values := make([]uint64, len(m.data)/8)
	copy(osfs.Bytes(values), m.data)
	return values
}

// handedError is an error that has passed from one process to another.
type handedError struct {
	Text    string
	Matches []string      `json:",omitempty"` // the texts of the handedSentinels that it is
	Damage  *CorruptError `json:",omitempty"`
}

var handedSentinels = []error{
	ErrNotFound, ErrExists, ErrConfigMismatch, ErrClosed, ErrLocked, ErrVersion, ErrFull,
	errRebuilding, errors.ErrUnsupported, syscall.ENOSPC,
}

func handed(err error) *handedError {
	if err == nil {
		return nil
	}
	e := &handedError{Text: err.Error()}
	e.Damage, _ = errors.AsType[*CorruptError](err)
	for _, sentinel := range handedSentinels {
		if errors.Is(err, sentinel) {
			e.Matches = append(e.Matches, sentinel.Error())
		}
	}
	return e
}

func (e *handedError) Error() string { return e.Text }

func (e *handedError) Unwrap() []error {
	matches := slices.DeleteFunc(slices.Clone(handedSentinels), func(err error) bool { return !slices.Contains(e.Matches, err.Error()) })
	if e.Damage != nil {
		matches = append(matches, e.Damage)
	}
	return matches
}

func (m *message) err() error {
	if m.Failure == nil {
		return nil
	}
	return m.Failure
}

// startHosting has the writer serve guests until it closes.
func (s *Store) startHosting() {
	if s.tuning.Manual {
		return
	}
	s.jobs.start(func() {
		for ticks := time.Tick(inboxInterval); s.jobs.ctx.Err() == nil; {
			for _, line := range inbox.Accept(osfs.FS{}.Following(s.dir), s.dir) {
				h := &host{store: s, line: line, loaders: map[int]hostedLoader{}}
				if !s.jobs.start(h.serve) {
					line.Close()
				}
			}
			select {
			case <-s.jobs.ctx.Done():
			case <-ticks:
			}
		}
	})
}

// host serves one guest.
type host struct {
	store   *Store
	line    *inbox.Line
	loaders map[int]hostedLoader
	hangUp  context.CancelCauseFunc
}

// hostedLoader is a guest's loader, with the name that its filter had when it began.
type hostedLoader struct {
	*Loader
	name string
}

func (h *host) serve() {
	ctx, hangUp := context.WithCancelCause(h.store.jobs.ctx)
	h.hangUp = hangUp
	watched := make(chan struct{})
	go func() { // a long job ends when its guest does
		defer close(watched)
		for ticks := time.Tick(4 * inboxInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				if !h.line.Alive() {
					hangUp(inbox.ErrGone)
				}
			}
		}
	}()
	for ctx.Err() == nil {
		// A guest may pause between calls, or be stopped, for as long as it likes.
		request, err := receive(ctx, h.line, math.MaxInt64)
		if err == nil {
			var answer message
			err = h.perform(ctx, &request, &answer)
			answer.Failure = handed(err)
			err = send(h.line, answer)
		}
		if err != nil {
			hangUp(err)
		}
	}
	<-watched
	for _, l := range h.loaders {
		_ = l.Close()
	}
	h.line.Close()
}

// ask puts a question to the guest in the middle of its request.
func (h *host) ask(ctx context.Context, question message) (answer message, err error) {
	if err = send(h.line, question); err == nil {
		answer, err = receive(ctx, h.line, math.MaxInt64)
	}
	if err != nil {
		h.hangUp(err)
	}
	return answer, cmp.Or(err, answer.err())
}

func (h *host) filter(ref filterRef) (*Filter, error) {
	f, err := h.store.Filter(ref.Name)
	if err == nil && f.id != ref.ID {
		return nil, format.ErrorOf(ref.Name, ErrNotFound)
	}
	return f, err
}

func (h *host) perform(ctx context.Context, m, answer *message) (err error) {
	s, name := h.store, m.Filter.Name
	ctx = WithApproval(WithOrigin(ctx, m.Origin), func(o Outcome) error {
		// Other jobs on the filter wait meanwhile, so a guest that is stopped loses its turn.
		ctx, cancel := context.WithTimeoutCause(ctx, patience, errLateApproval)
		defer cancel()
		_, err := h.ask(ctx, message{Verb: askApproval, Outcome: o})
		return err
	})
	switch m.Verb {
	case askHello:
		answer.Brief = s.brief
	case askCreate:
		_, err = s.CreateFilter(name, m.Config)
	case askDelete:
		err = s.DeleteFilter(name)
	case askRename:
		err = s.rename(name, m.To, m.Over)
	case askImport:
		_, err = s.Import(ctx, name, &guestStream{ctx: ctx, host: h})
	case askCreateUnion:
		err = h.withSources(m.Sources, func(sources []*Filter) error {
			_, err := s.CreateUnion(ctx, name, sources...)
			return err
		})
	case askRebuild:
		var l *Loader
		if l, err = s.Rebuild(name, m.Config); err == nil {
			h.loaders[m.Load], answer.Settings = hostedLoader{l, name}, &l.filter.record.Load().Settings
		}
	case askCollect, askCommit, askEndLoad:
		err = h.performOnLoader(ctx, m)
	default:
		var f *Filter
		if f, err = h.filter(m.Filter); err == nil {
			err = h.performOnFilter(ctx, f, m, answer)
		}
	}
	return err
}

func (h *host) performOnLoader(ctx context.Context, m *message) error {
	l := h.loaders[m.Load]
	switch {
	case l.Loader == nil:
		return errLoaderClosed
	case m.Verb == askCollect:
		return l.collectValues(m.values(), m.By)
	case m.Verb == askCommit && l.filter.name() != l.name:
		// The guest cannot know of the new name, and would report the keys under the old one.
		return fmt.Errorf("filter %q was renamed to %q during the load, so nothing was loaded", l.name, l.filter.name())
	case m.Verb == askCommit:
		return l.CommitContext(ctx)
	}
	delete(h.loaders, m.Load)
	return l.Close()
}

func (h *host) performOnFilter(ctx context.Context, f *Filter, m, answer *message) error {
	switch m.Verb {
	case askLoad:
		l, err := f.NewLoader()
		if err == nil {
			h.loaders[m.Load] = hostedLoader{l, m.Filter.Name}
		}
		return err
	case askChange:
		return f.changeValues(m.values(), m.By)
	case askJudge:
		changed, err := f.changeValuesIfNeeded(nil, m.values(), judging{m.By, m.Renew})
		answer.data = make([]byte, len(changed))
		for i := range changed {
			if changed[i] {
				answer.data[i] = 1
			}
		}
		return err
	case askReplace:
		return f.Replace(ctx, &guestStream{ctx: ctx, host: h})
	case askCombine:
		return h.withSources(m.Sources, func(sources []*Filter) error { return f.combine(ctx, m.Action, sources) })
	case askSync:
		return f.Sync()
	case askMerge:
		return f.Merge(ctx)
	case askCursor:
		return f.SetCursor(m.data)
	case askExpire:
		return f.ExpireAt(timeOf(m.Expires))
	}
	return fmt.Errorf("the store's writer is too old to %s: %w", m.Verb, errors.ErrUnsupported)
}

func (h *host) withSources(refs []filterRef, use func([]*Filter) error) error {
	sources := make([]*Filter, len(refs))
	for i, ref := range refs {
		var err error
		if ref.File == "" {
			sources[i], err = h.filter(ref)
		} else {
			var export *Store
			if export, err = Open(h.line.Path(ref.File), &Options{ReadOnly: true, Logger: h.store.logger}); err != nil {
				return err
			}
			defer export.Close()
			sources[i], err = export.Filter(ref.Name)
		}
		if err != nil {
			return err
		}
	}
	return use(sources)
}

// guestStream reads the stream that a guest was given.
type guestStream struct {
	ctx  context.Context
	host *host
}

// Read asks for no more than it needs, so that the guest reads no further than the export's end.
func (r *guestStream) Read(b []byte) (int, error) {
	answer, err := r.host.ask(r.ctx, message{Verb: askBytes, Length: len(b)})
	if err == nil && len(answer.data) == 0 && len(b) > 0 {
		err = io.EOF
	}
	return copy(b, answer.data), err
}
