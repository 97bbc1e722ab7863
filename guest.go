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

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
	"github.com/filterstore/filterstore/internal/osfs"
)

// guest hands a store's changes to the process that is its writer; see
// [Options.HandOver]. The store itself is then a reader. host.go has the writer's side.
type guest struct {
	store   *Store
	numbers atomic.Int64 // names loaders and files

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
		g := &guest{store: s, line: line}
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

// call sends a request, answers the writer's questions about it, and returns its result.
// stream is what the request reads, if anything.
func (g *guest) call(ctx context.Context, request message, stream io.Reader) (message, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := cmp.Or(g.broken, context.Cause(ctx)); err != nil {
		return message{}, err
	}
	request.Origin, _ = ctx.Value(originKey{}).(Origin)
	var ownErr error // the writer would pass on only its text
	for out := request; ; {
		var in message
		err := send(g.line, out)
		if err == nil {
			in, err = receive(ctx, g.line, patience)
		}
		if err != nil {
			return message{}, g.hangUp(err)
		}
		out = message{}
		switch in.Verb {
		case askApproval:
			ownErr = cmp.Or(approvalOf(ctx, in.Outcome), context.Cause(ctx))
			ctx = context.WithoutCancel(ctx) // the answer now says what became of the change
		case askBytes:
			out.data, ownErr = io.ReadAll(io.LimitReader(stream, int64(in.Length)))
		default:
			if in.err() != nil && ownErr != nil {
				return in, ownErr
			}
			return in, in.err()
		}
		out.Failure = handed(ownErr)
	}
}

// hangUp ends the line, upon which the writer drops all that it has not committed. The caller holds g.mu.
func (g *guest) hangUp(why error) error {
	switch {
	case errors.Is(why, inbox.ErrSilent):
		why = fmt.Errorf("store %s is %w: its writer does not answer, and may be stopped", g.store.dir, ErrLocked)
	case errors.Is(why, inbox.ErrGone):
		why = fmt.Errorf("the writer of store %s ended before it answered, so the last change is either whole or absent; look before you repeat it: %w", g.store.dir, ErrClosed)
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
func (g *guest) create(ctx context.Context, request message, stream io.Reader) (*Filter, error) {
	if _, err := g.call(ctx, request, stream); err != nil {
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
			files := osfs.FS{}.Following(g.store.dir)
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

func (g *guest) newLoader(f *Filter) (*Loader, error) {
	load := g.newLoad()
	if err := g.do(context.Background(), message{Verb: askLoad, Filter: f.ref(), Load: load.number}); err != nil {
		return nil, err
	}
	return load.loaderOf(f)
}

func (g *guest) rebuild(name string, cfg Config) (*Loader, error) {
	load := g.newLoad()
	answer, err := g.call(context.Background(), message{Verb: askRebuild, Filter: filterRef{Name: name}, Config: cfg, Load: load.number}, nil)
	if err != nil {
		return nil, err
	}
	r := build.NewRecord(name, *answer.Settings)
	r.Settings = *answer.Settings
	draft, err := g.store.newFilter(g.store.catalog.Path, r)
	if err != nil {
		load.Close()
		return nil, err
	}
	return load.loaderOf(&draft.handle)
}

// guestLoad passes a load's values on to a loader in the writer, many at a time.
type guestLoad struct {
	guest  *guest
	number int
	unsent map[int32][]uint64 // by format.Add and format.Remove
}

func (g *guest) newLoad() *guestLoad {
	return &guestLoad{guest: g, number: int(g.numbers.Add(1)), unsent: map[int32][]uint64{}}
}

func (l *guestLoad) loaderOf(f *Filter) (*Loader, error) {
	return (&Loader{valuer: f.valuer, filter: f.filter, collector: l, commit: l.commit}).enrolled()
}

// Collect implements collector.
func (l *guestLoad) Collect(ctx context.Context, values []uint64, by int32) error {
	const valuesPerMessage = 256 << 10
	l.unsent[by] = append(l.unsent[by], values...)
	if len(l.unsent[by]) < valuesPerMessage {
		return nil
	}
	return l.send(ctx, by)
}

func (l *guestLoad) send(ctx context.Context, by int32) error {
	values := l.unsent[by]
	if len(values) == 0 {
		return nil
	}
	l.unsent[by] = values[:0]
	return l.guest.do(ctx, message{Verb: askCollect, Load: l.number, By: by, data: osfs.Bytes(values)})
}

func (l *guestLoad) commit(ctx context.Context) error {
	for _, by := range []int32{format.Add, format.Remove} {
		if err := l.send(ctx, by); err != nil {
			return err
		}
	}
	return l.guest.do(ctx, message{Verb: askCommit, Load: l.number})
}

// Close implements collector. If it fails, the line has ended, and the load with it.
func (l *guestLoad) Close() {
	_, _ = l.guest.call(context.Background(), message{Verb: askEndLoad, Load: l.number}, nil)
}

// guest returns what hands the filter's changes over, or nil if it makes or refuses them itself.
func (f *filter) guest() *guest {
	if f.frozen != nil {
		return nil
	}
	return f.store.guest
}
