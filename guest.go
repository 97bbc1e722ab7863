package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
	"github.com/filterstore/filterstore/internal/osfs"
)

// guest hands a store's changes to the process that is its writer; see
// [Options.HandOver]. The store itself is then a reader. host.go has the writer's side.
type guest struct {
	store   *Store
	folder  *format.Folder // for the files of loads; it goes when the line does
	numbers atomic.Int64   // names rebuilds and files

	mu     sync.Mutex // one call at a time has the line; it guards broken
	line   *inbox.Line
	broken error
}

// openBesideWriter opens a store whose lock another has: as that writer's guest,
// or as the writer if the lock comes free first.
func (s *Store) openBesideWriter(locked error) error {
	for {
		err := locked
		line, dialErr := inbox.Dial(osfs.FS{}.Following(s.dir), s.dir, patience, func() bool {
			err = s.openWriter(0)
			return !errors.Is(err, ErrLocked)
		})
		switch {
		case errors.Is(dialErr, inbox.ErrSilent) && errors.Is(err, ErrLocked):
			return fmt.Errorf("%w, and does not answer; it may be stopped, or of an older release", err)
		case errors.Is(dialErr, inbox.ErrSilent):
			return err
		case dialErr != nil:
			return dialErr
		}
		g := &guest{store: s, line: line, folder: line.Folder()}
		answer, err := g.call(context.Background(), message{Verb: askHello}, nil)
		if err == nil && !answer.Brief {
			s.guest = g
			return s.openReader()
		}
		line.Close()
		if err := s.openWriter(patience); !errors.Is(err, ErrLocked) {
			return err
		}
	}
}

// workFolder is where the store's jobs write.
func (s *Store) workFolder() *format.Folder {
	if s.guest != nil {
		return s.guest.folder
	}
	return s.folder
}

// An assistant does the guest's own share of a request, when the writer asks for it.
type assistant func(ctx context.Context, question, answer *message) error

// readingFrom is the assistant of a request that reads a stream.
func readingFrom(stream io.Reader) assistant {
	return func(_ context.Context, question, answer *message) (err error) {
		answer.data, err = io.ReadAll(io.LimitReader(stream, int64(question.Length)))
		return err
	}
}

// call sends a request, answers the writer's questions about it, and returns its result.
func (g *guest) call(ctx context.Context, request message, assist assistant) (message, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := cmp.Or(g.broken, context.Cause(ctx)); err != nil {
		return message{}, err
	}
	if !g.line.Alive() {
		return message{}, g.hangUp(lostWriter(fmt.Sprintf("the writer of store %s has ended, so this change was not made; make it again", g.store.dir)))
	}
	request.Origin, _ = ctx.Value(originKey{}).(Origin)
	var ownErr error // the writer would pass on only its text
	for out := request; ; {
		var in message
		err := send(g.line, out)
		if err == nil {
			in, err = decoded(g.line.Receive(ctx, patience))
		}
		if err != nil {
			return message{}, g.hangUp(err)
		}
		out = message{}
		switch {
		case in.Verb == askApproval:
			ownErr = cmp.Or(approvalOf(ctx, in.Outcome), context.Cause(ctx))
			ctx = context.WithoutCancel(ctx) // the answer now says what became of the change
		case in.Verb != "" && assist != nil:
			g.line.Working(patience, func() { ownErr = assist(ctx, &in, &out) })
		case in.Verb != "":
			ownErr = errTooOld(in.Verb)
		case in.err() != nil && ownErr != nil:
			return in, ownErr
		default:
			return in, in.err()
		}
		out.Failure = handed(ownErr)
	}
}

// lostWriter is an ErrClosed with a text of its own.
type lostWriter string

func (e lostWriter) Error() string { return string(e) }

func (lostWriter) Unwrap() error { return ErrClosed }

// hangUp ends the line, upon which the writer drops all that it has not committed. The caller holds g.mu.
func (g *guest) hangUp(why error) error {
	switch {
	case errors.Is(why, inbox.ErrSilent):
		why = fmt.Errorf("store %s is %w: its writer does not answer, and may be stopped", g.store.dir, ErrLocked)
	case errors.Is(why, inbox.ErrGone):
		why = lostWriter(fmt.Sprintf("the writer of store %s ended before it answered, so the last change is either whole or absent; look before you repeat it", g.store.dir))
	}
	if g.broken == nil {
		g.broken = why
		g.line.Close()
	}
	return why
}

// do is call for a request that has no more of a result than its error.
func (g *guest) do(ctx context.Context, request message) error {
	return g.store.jobs.run(ctx, func(ctx context.Context) error {
		_, err := g.call(ctx, request, nil)
		return err
	})
}

// create is do for a request that makes a filter, which it returns.
func (g *guest) create(ctx context.Context, request message, assist assistant) (*Filter, error) {
	if _, err := g.call(ctx, request, assist); err != nil {
		return nil, err
	}
	return g.store.Filter(request.Filter.Name)
}

// sync makes the changes of all filters that this store has open durable.
func (g *guest) sync() error {
	for _, f := range g.store.names.all() {
		if !f.handedChanges.Load() {
			continue
		}
		if _, err := g.call(context.Background(), message{Verb: askSync, Filter: f.ref()}, nil); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

func (g *guest) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	_ = g.hangUp(errStoreClosed)
}

func (f *filter) ref() filterRef {
	_ = f.catchUp() // it may have been renamed; the writer would meet the same error
	return filterRef{Name: f.name(), ID: f.id}
}

func (g *guest) change(f *filter, values []uint64, by int32) error {
	f.handedChanges.Store(true)
	return g.do(context.Background(), message{Verb: askChange, Filter: f.ref(), By: by, data: osfs.Bytes(values)})
}

func (g *guest) changeIfNeeded(changed []bool, f *filter, values []uint64, how judging) ([]bool, error) {
	f.handedChanges.Store(true)
	request := message{Verb: askJudge, Filter: f.ref(), By: how.by, Renew: how.renew, data: osfs.Bytes(values)}
	answer, err := g.call(context.Background(), request, nil)
	for _, result := range answer.data {
		changed = append(changed, result == 1)
	}
	return changed, err
}

// combine sends a request with its sources. Those from elsewhere go as exports.
func (g *guest) combine(ctx context.Context, request message, sources []*Filter) error {
	for _, source := range sources {
		ref := source.ref()
		if source.store != g.store || source.frozen != nil {
			ref.File = strconv.FormatInt(g.numbers.Add(1), 10)
			files := g.folder.FS
			file, err := files.Create(g.line.Path(ref.File))
			if err != nil {
				return err
			}
			defer files.Remove(file.Path()) //nolint:errcheck // it goes with the line in any case
			if err := errors.Join(source.Export(ctx, io.NewOffsetWriter(file, 0)), file.Close()); err != nil {
				return err
			}
		}
		request.Sources = append(request.Sources, ref)
	}
	return g.do(ctx, request)
}

// rebuild has the writer start a rebuild, and returns the loader that collects its keys here.
func (g *guest) rebuild(name string, cfg Config) (*Loader, error) {
	request := message{Verb: askRebuild, Filter: filterRef{Name: name}, Config: cfg, Rebuild: int(g.numbers.Add(1))}
	answer, err := g.call(g.store.jobs.ctx, request, nil) // which may wait for another rebuild
	if err != nil {
		return nil, err
	}
	// If this call fails, the line has ended, and the rebuild with it.
	end := func() {
		_, _ = g.call(context.Background(), message{Verb: askEndRebuild, Rebuild: request.Rebuild}, nil)
	}
	r, err := answer.record()
	var draft *filter
	if err == nil {
		draft, err = g.store.newFilter(inbox.Name, r)
	}
	if err != nil {
		end()
		return nil, err
	}
	l := draft.handle.newContentsLoader(r.Settings)
	l.load, l.commit = rebuildLoad{l.load, end}, g.committer(l, request)
	return l.enrolled()
}

// rebuildLoad is a guest's load whose end the writer has to hear of.
type rebuildLoad struct {
	load
	end func()
}

func (l rebuildLoad) Close() {
	l.load.Close()
	l.end()
}

// committer returns the commit of a guest's loader, for the filter or rebuild that a message names.
func (g *guest) committer(l *Loader, request message) func(context.Context) error {
	return func(ctx context.Context) error {
		request.Verb, request.Added, request.FitsRun = askCommit, l.added, l.load.FitsRun()
		return g.store.jobs.run(ctx, func(ctx context.Context) error {
			_, err := g.call(ctx, request, l.assist)
			return err
		})
	}
}

// assist does in a guest what the writer's commit would do with a load of its own. The caller holds l.mu.
func (l *Loader) assist(ctx context.Context, question, answer *message) error {
	if question.Verb == askCollect {
		return l.load.Collect(ctx, question.values(), question.By)
	}
	r, err := question.record()
	if err != nil {
		return err
	}
	w := l.filter.newRewrite(ctx)
	defer w.close()
	w.Settings, w.Claims = r.Settings, nil
	if question.Verb == askRun {
		err = l.buildRun(w, r)
	} else {
		w.borrow(r)
		r.Layers, err = l.load.Apply(&w.Job, r.Layers, r.Epoch)
	}
	if err := cmp.Or(err, w.syncs.Wait()); err != nil {
		return err
	}
	w.keep(r)
	answer.Outcome = Outcome{Removed: w.Removed, Missing: w.Missing}
	answer.data, err = r.Encode()
	return err
}

// buildRun gives a record the load as its only run. The writer adds no run meanwhile, so the guest counts what it would.
func (l *Loader) buildRun(w *rewrite, r *format.Filter) error {
	s, err := l.filter.snapshot()
	if err != nil {
		return err
	}
	defer s.release()
	run, err := l.load.Run(&w.Job, r.Epoch, s.view.contents.counter(r.Epoch), r.Fixed)
	r.Runs = []format.Run{run}
	return err
}

// guest returns what hands the filter's changes over, or nil if it makes or refuses them itself.
func (f *filter) guest() *guest {
	if f.frozen != nil {
		return nil
	}
	return f.store.guest
}
