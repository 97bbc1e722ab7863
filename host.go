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

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
	"github.com/filterstore/filterstore/internal/osfs"
)

// This file is the writer's side of [Options.HandOver]: it makes the changes that
// a guest asks for, by the same calls as its own. guest.go has the other side.

const (
	// inboxInterval is how often a writer looks for guests.
	inboxInterval = 25 * time.Millisecond
	// patience is how long either side waits for a process that may be stopped. While
	// the writer waits for a guest's share of a commit, the merges of that filter wait too.
	patience = 10 * time.Second
)

var errSilentGuest = errors.New("the store's writer has stopped waiting for this process, so nothing has changed")

func errTooOld(v verb) error {
	return fmt.Errorf("the other process on this store is too old to %s: %w", v, errors.ErrUnsupported)
}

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
	askRebuild     verb = "rebuild"
	askCommit      verb = "commit"
	askEndRebuild  verb = "end-rebuild"

	// The writer asks these of a guest, before it answers.
	askApproval verb = "approve"
	askBytes    verb = "read"
	askCollect  verb = "collect"
	askRun      verb = "build-run"
	askLayers   verb = "build-layers"
)

// message is a request, or an answer if it has no verb. On the line it is one row of JSON, and then its data.
type message struct {
	Verb    verb `json:",omitempty"`
	Filter  filterRef
	To      string       `json:",omitempty"` // the new name
	Over    bool         `json:",omitempty"` // a filter that has the new name is deleted
	Config  Config       `json:",omitzero"`
	Action  Action       `json:",omitempty"`
	Sources []filterRef  `json:",omitempty"`
	Rebuild int          `json:",omitempty"` // its number, or 0 for a load on top of the contents
	Added   uint64       `json:",omitempty"` // to a load
	FitsRun bool         `json:",omitempty"`
	By      int32        `json:",omitempty"`
	Renew   bool         `json:",omitempty"`
	Length  int          `json:",omitempty"` // of the bytes to read
	Expires int64        `json:",omitempty"`
	Origin  Origin       `json:",omitzero"`
	Outcome Outcome      `json:",omitzero"`
	Brief   bool         `json:",omitempty"` // the writer will close soon, and takes no guests
	Failure *handedError `json:",omitempty"`
	data    []byte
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

// decoded takes apart what a line has received.
func decoded(whole []byte, receiveErr error) (m message, err error) {
	if receiveErr != nil {
		return m, receiveErr
	}
	row, data, _ := bytes.Cut(whole, []byte("\n"))
	m.data = data
	return m, json.Unmarshal(row, &m)
}

// record returns the message's data as a record, which it checks as one from the disk.
func (m *message) record() (*format.Filter, error) {
	r, err := format.Decode(inbox.Name, m.data)
	if err == nil {
		_, err = build.KindOf(inbox.Name, r)
	}
	return r, err
}

// bareRecord encodes a record of the filter that has nothing but some settings, an epoch and layers.
func (f *filter) bareRecord(settings format.Settings, epoch int64, layers []format.Layer) ([]byte, error) {
	r := build.NewRecord(f.name(), settings)
	r.ID, r.Epoch, r.Layers = f.id, epoch, layers
	return r.Encode()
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
				h := &host{store: s, line: line, rebuilds: map[int]hostedRebuild{}}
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
	store    *Store
	line     *inbox.Line
	rebuilds map[int]hostedRebuild
	hangUp   context.CancelCauseFunc
}

// hostedRebuild is the writer's side of a guest's rebuild, with the name that its filter had when it began.
type hostedRebuild struct {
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
		request, err := decoded(h.line.Receive(ctx, math.MaxInt64))
		if err == nil {
			var answer message
			h.awaitRebuild(ctx, &request)
			err = h.perform(ctx, &request, &answer)
			// Another guest that was waiting may have been quicker. A stream cannot be read twice.
			for errors.Is(err, errRebuilding) && request.Verb != askReplace && h.awaitRebuild(ctx, &request) {
				err = h.perform(ctx, &request, &answer)
			}
			answer.Failure = handed(err)
			err = send(h.line, answer)
		}
		if err != nil {
			hangUp(err)
		}
	}
	<-watched
	for _, l := range h.rebuilds {
		_ = l.Close()
	}
	h.line.Close()
}

// awaitRebuild holds a request back for as long as another's rebuild of its filter would refuse it.
// It reports whether the request is now worth a try.
func (h *host) awaitRebuild(ctx context.Context, m *message) bool {
	if len(h.rebuilds) > 0 || !slices.Contains([]verb{askRebuild, askCommit, askCombine, askReplace}, m.Verb) {
		return false // a guest must not wait for a rebuild of its own
	}
	f, rebuilding := h.store.opened(m.Filter.Name), true
	for f != nil && ctx.Err() == nil && f.current(func(*contents) { rebuilding = f.rebuild != nil }) == nil && rebuilding {
		time.Sleep(inboxInterval)
	}
	return !rebuilding
}

// ask puts a question to the guest in the middle of its request. It gives up on
// a guest that for so long has neither answered nor shown that it is at work.
func (h *host) ask(ctx context.Context, question message, patience time.Duration) (answer message, err error) {
	if err = send(h.line, question); err == nil {
		answer, err = decoded(h.line.ReceiveFromWorker(ctx, patience))
	}
	if errors.Is(err, inbox.ErrSilent) {
		err = errSilentGuest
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
		_, err := h.ask(ctx, message{Verb: askApproval, Outcome: o}, patience)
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
			h.rebuilds[m.Rebuild] = hostedRebuild{l, name}
			answer.data, err = l.filter.bareRecord(l.settings, 0, nil)
		}
	case askEndRebuild:
		if l, ok := h.rebuilds[m.Rebuild]; ok {
			delete(h.rebuilds, m.Rebuild)
			err = l.Close()
		}
	case askCommit:
		err = h.commit(ctx, m)
	default:
		var f *Filter
		if f, err = h.filter(m.Filter); err == nil {
			err = h.performOnFilter(ctx, f, m, answer)
		}
	}
	return err
}

// commit commits a load that the guest has collected.
func (h *host) commit(ctx context.Context, m *message) error {
	l, err := h.loaderFor(m)
	if err != nil {
		return err
	}
	defer l.Close()
	l.mu.Lock()
	if l.load != nil { // or the store has closed it
		l.load.Close()
		l.load, l.added = &hostedLoad{host: h, filter: l.filter, fitsRun: m.FitsRun}, m.Added
	}
	l.mu.Unlock()
	return l.CommitContext(ctx)
}

func (h *host) loaderFor(m *message) (*Loader, error) {
	if m.Rebuild == 0 {
		f, err := h.filter(m.Filter)
		if errors.Is(err, ErrNotFound) {
			err = fmt.Errorf("%w: it was renamed or deleted during the load, so nothing was loaded", err)
		}
		if err != nil {
			return nil, err
		}
		return f.NewLoader()
	}
	l, ok := h.rebuilds[m.Rebuild]
	switch {
	case !ok:
		return nil, errLoaderClosed
	case l.filter.name() != l.name:
		// The guest cannot know of the new name, and would report the keys under the old one.
		return nil, fmt.Errorf("filter %q was renamed to %q during the load, so nothing was loaded", l.name, l.filter.name())
	}
	return l.Loader, nil
}

// hostedLoad is a load whose changes a guest holds. The guest builds the new segments
// with its own memory and processor time, and the writer only moves them into its folder.
type hostedLoad struct {
	host    *host
	filter  *filter
	fitsRun bool
}

func (l *hostedLoad) FitsRun() bool { return l.fitsRun }

func (l *hostedLoad) Close() {}

// Collect passes on changes that the writer has made during the guest's rebuild.
func (l *hostedLoad) Collect(ctx context.Context, values []uint64, by int32) error {
	const valuesPerMessage = 256 << 10
	for some := range slices.Chunk(values, valuesPerMessage) {
		if _, err := l.host.ask(ctx, message{Verb: askCollect, By: by, data: osfs.Bytes(some)}, patience); err != nil {
			return err
		}
	}
	return nil
}

func (l *hostedLoad) Run(j *build.Job, epoch int64, _ build.Counter, _ bool) (format.Run, error) {
	r, err := l.build(j, askRun, epoch, nil)
	if err != nil || len(r.Runs) == 0 {
		return format.Run{}, cmp.Or(err, errTooOld(askRun))
	}
	return r.Runs[0], nil
}

func (l *hostedLoad) Apply(j *build.Job, layers []format.Layer, epoch int64) ([]format.Layer, error) {
	r, err := l.build(j, askLayers, epoch, layers)
	if err != nil {
		return nil, err
	}
	j.Claims.Outdate()
	return r.Layers, nil
}

// build has the guest do a job, and returns the record of what it has made.
func (l *hostedLoad) build(j *build.Job, job verb, epoch int64, layers []format.Layer) (*format.Filter, error) {
	given, err := l.filter.bareRecord(j.Settings, epoch, layers)
	if err != nil {
		return nil, err
	}
	answer, err := l.host.ask(j.Ctx, message{Verb: job, data: given}, patience)
	if err != nil {
		return nil, err
	}
	made, err := answer.record()
	if err != nil {
		return nil, err
	}
	j.Removed, j.Missing = j.Removed+answer.Outcome.Removed, j.Missing+answer.Outcome.Missing
	return made, j.Files.(*segmentSet).take(made, l.host.line.Folder())
}

func (h *host) performOnFilter(ctx context.Context, f *Filter, m, answer *message) error {
	switch m.Verb {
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
	return errTooOld(m.Verb)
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
	answer, err := r.host.ask(r.ctx, message{Verb: askBytes, Length: len(b)}, math.MaxInt64) // no job waits for this one
	if err == nil && len(answer.data) == 0 && len(b) > 0 {
		err = io.EOF
	}
	return copy(b, answer.data), err
}
