package filterstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/inbox"
	"github.com/filterstore/filterstore/internal/osfs"
)

// This file is [Options.HandOver]. A guest turns calls into messages, and the
// writer's host turns those back into the same calls on its own store.

type message = inbox.Message

// guest hands a store's changes to the process that is its writer. The store itself is then a reader.
type guest struct {
	*inbox.Guest
	store   *Store
	folder  *format.Folder // for the files of loads; it goes when the line does
	numbers atomic.Int64   // names rebuilds and files
}

// openBesideWriter opens a store whose lock another has: as that writer's guest,
// or as the writer if the lock comes free first.
func (s *Store) openBesideWriter(locked error) error {
	for {
		err := locked
		line, dialErr := inbox.Dial(osfs.FS{}.Following(s.dir), s.dir, inbox.Patience, func() bool {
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
		g := &guest{Guest: inbox.NewGuest(line, s.dir), store: s, folder: line.Folder()}
		answer, err := g.call(context.Background(), message{Verb: inbox.AskHello}, nil)
		if err == nil && !answer.Brief {
			s.guest = g
			return s.openReader()
		}
		line.Close()
		if err := s.openWriter(inbox.Patience); !errors.Is(err, ErrLocked) {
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

// call sends a request with the origin and the approval that ctx carries, and returns its result.
func (g *guest) call(ctx context.Context, request message, assist inbox.Assistant) (message, error) {
	request.Origin, _ = ctx.Value(originKey{}).(format.Load)
	return g.Call(ctx, request, assist, func(o inbox.Outcome) error { return approvalOf(ctx, Outcome(o)) })
}

// do is call for a request that has no more of a result than its error.
func (g *guest) do(ctx context.Context, request message) error {
	return g.store.jobs.Run(ctx, func(ctx context.Context) error {
		_, err := g.call(ctx, request, nil)
		return err
	})
}

// create is do for a request that makes a filter, which it returns.
func (g *guest) create(ctx context.Context, request message, assist inbox.Assistant) (*Filter, error) {
	if _, err := g.call(ctx, request, assist); err != nil {
		return nil, err
	}
	return g.store.Filter(request.Filter.Name)
}

// sync makes the changes of all filters that this store has open durable.
func (g *guest) sync() error {
	for _, f := range g.store.names.All() {
		if !f.handedChanges.Load() {
			continue
		}
		if _, err := g.call(context.Background(), message{Verb: inbox.AskSync, Filter: f.ref()}, nil); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

func (f *filter) ref() inbox.Ref {
	_ = f.catchUp() // it may have been renamed; the writer would meet the same error
	return inbox.Ref{Name: f.name(), ID: f.id}
}

func (g *guest) change(f *filter, values []uint64, by int32) error {
	f.handedChanges.Store(true)
	return g.do(context.Background(), message{Verb: inbox.AskChange, Filter: f.ref(), By: by, Data: osfs.Bytes(values)})
}

func (g *guest) changeIfNeeded(changed []bool, f *filter, values []uint64, how judging) ([]bool, error) {
	f.handedChanges.Store(true)
	request := message{Verb: inbox.AskJudge, Filter: f.ref(), By: how.by, Renew: how.renew, Data: osfs.Bytes(values)}
	answer, err := g.call(context.Background(), request, nil)
	for _, result := range answer.Data {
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
			file, err := files.Create(g.Line.Path(ref.File))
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
	request := message{Verb: inbox.AskRebuild, Filter: inbox.Ref{Name: name}, Config: cfg.plain(), Rebuild: int(g.numbers.Add(1))}
	answer, err := g.call(g.store.jobs.Ctx, request, nil) // which may wait for another rebuild
	if err != nil {
		return nil, err
	}
	// If this call fails, the line has ended, and the rebuild with it.
	end := func() {
		_, _ = g.call(context.Background(), message{Verb: inbox.AskEndRebuild, Rebuild: request.Rebuild}, nil)
	}
	r, err := answer.Record()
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
		request.Verb, request.Added, request.FitsRun = inbox.AskCommit, l.added, l.load.FitsRun()
		return g.store.jobs.Run(ctx, func(ctx context.Context) error {
			_, err := g.call(ctx, request, l.assist)
			return err
		})
	}
}

// assist does in a guest what the writer's commit would do with a load of its own. The caller holds l.mu.
func (l *Loader) assist(ctx context.Context, question, answer *message) error {
	if question.Verb == inbox.AskCollect {
		return l.load.Collect(ctx, question.Values(), question.By)
	}
	r, err := question.Record()
	if err != nil {
		return err
	}
	w := l.filter.newRewrite(ctx)
	defer w.close()
	w.Settings, w.Claims = r.Settings, nil
	if question.Verb == inbox.AskRun {
		err = l.buildRun(w, r)
	} else {
		w.borrow(r)
		r.Layers, err = l.load.Apply(&w.Job, r.Layers, r.Epoch)
	}
	if err := cmp.Or(err, w.syncs.Wait()); err != nil {
		return err
	}
	w.keep(r)
	answer.Outcome = inbox.Outcome{Removed: w.Removed, Missing: w.Missing}
	answer.Data, err = r.Encode()
	return err
}

// buildRun gives a record the load as its only run. The writer adds no run meanwhile, so the guest counts what it would.
func (l *Loader) buildRun(w *rewrite, r *format.Filter) error {
	s, err := l.filter.snapshot()
	if err != nil {
		return err
	}
	defer s.release()
	run, err := l.load.Run(&w.Job, r.Epoch, s.view.contents.Counter(r.Epoch), r.Fixed)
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

// startHosting has the writer serve guests until it closes.
func (s *Store) startHosting() {
	if s.tuning.Manual {
		return
	}
	s.jobs.Every(inbox.Interval, func() {
		for _, line := range inbox.Accept(osfs.FS{}.Following(s.dir), s.dir) {
			h := &host{Host: inbox.Host{Line: line}, store: s, rebuilds: map[int]hostedRebuild{}}
			if !s.jobs.Start(h.serve) {
				line.Close()
			}
		}
	})
}

// host serves one guest.
type host struct {
	inbox.Host
	store    *Store
	rebuilds map[int]hostedRebuild
}

// hostedRebuild is the writer's side of a guest's rebuild, with the name that its filter had when it began.
type hostedRebuild struct {
	*Loader
	name string
}

func (h *host) serve() {
	h.Serve(h.store.jobs.Ctx, func(ctx context.Context, request, answer *message) error {
		h.awaitRebuild(ctx, request)
		err := h.perform(ctx, request, answer)
		// Another guest that was waiting may have been quicker. A stream cannot be read twice.
		for errors.Is(err, format.ErrRebuilding) && request.Verb != inbox.AskReplace && h.awaitRebuild(ctx, request) {
			err = h.perform(ctx, request, answer)
		}
		return err
	})
	for _, l := range h.rebuilds {
		_ = l.Close()
	}
	h.Line.Close()
}

// awaitRebuild holds a request back for as long as another's rebuild of its filter would refuse it.
// It reports whether the request is now worth a try.
func (h *host) awaitRebuild(ctx context.Context, m *message) bool {
	if len(h.rebuilds) > 0 || !slices.Contains([]inbox.Verb{inbox.AskRebuild, inbox.AskCommit, inbox.AskCombine, inbox.AskReplace}, m.Verb) {
		return false // a guest must not wait for a rebuild of its own
	}
	f, rebuilding := h.store.opened(m.Filter.Name), true
	for f != nil && ctx.Err() == nil && f.current(func(*contents) { rebuilding = f.rebuild != nil }) == nil && rebuilding {
		time.Sleep(inbox.Interval)
	}
	return !rebuilding
}

func (h *host) filter(ref inbox.Ref) (*Filter, error) {
	f, err := h.store.Filter(ref.Name)
	if err == nil && f.id != ref.ID {
		return nil, format.ErrorOf(ref.Name, ErrNotFound)
	}
	return f, err
}

func (h *host) perform(ctx context.Context, m, answer *message) (err error) {
	s, name := h.store, m.Filter.Name
	ctx = WithApproval(context.WithValue(ctx, originKey{}, m.Origin), func(o Outcome) error {
		_, err := h.Ask(ctx, message{Verb: inbox.AskApproval, Outcome: inbox.Outcome(o)})
		return err
	})
	switch m.Verb {
	case inbox.AskHello:
		answer.Brief = s.brief
	case inbox.AskCreate:
		_, err = s.CreateFilter(name, Config(build.Convert[Kind, KeyType](m.Config)))
	case inbox.AskDelete:
		err = s.DeleteFilter(name)
	case inbox.AskRename:
		err = s.rename(name, m.To, m.Over)
	case inbox.AskImport:
		_, err = s.Import(ctx, name, h.Stream(ctx))
	case inbox.AskCreateUnion:
		err = h.withSources(m.Sources, func(sources []*Filter) error {
			_, err := s.CreateUnion(ctx, name, sources...)
			return err
		})
	case inbox.AskRebuild:
		var l *Loader
		if l, err = s.Rebuild(name, Config(build.Convert[Kind, KeyType](m.Config))); err == nil {
			h.rebuilds[m.Rebuild] = hostedRebuild{l, name}
			answer.Data, err = l.filter.bareRecord(l.settings, 0, nil)
		}
	case inbox.AskEndRebuild:
		if l, ok := h.rebuilds[m.Rebuild]; ok {
			delete(h.rebuilds, m.Rebuild)
			err = l.Close()
		}
	case inbox.AskCommit:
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
		if _, err := l.host.Ask(ctx, message{Verb: inbox.AskCollect, By: by, Data: osfs.Bytes(some)}); err != nil {
			return err
		}
	}
	return nil
}

func (l *hostedLoad) Run(j *build.Job, epoch int64, _ build.Counter, _ bool) (format.Run, error) {
	r, err := l.build(j, inbox.AskRun, epoch, nil)
	if err != nil || len(r.Runs) == 0 {
		return format.Run{}, cmp.Or(err, inbox.TooOld(inbox.AskRun))
	}
	return r.Runs[0], nil
}

func (l *hostedLoad) Apply(j *build.Job, layers []format.Layer, epoch int64) ([]format.Layer, error) {
	r, err := l.build(j, inbox.AskLayers, epoch, layers)
	if err != nil {
		return nil, err
	}
	j.Claims.Outdate()
	return r.Layers, nil
}

// build has the guest do a job, and returns the record of what it has made.
func (l *hostedLoad) build(j *build.Job, job inbox.Verb, epoch int64, layers []format.Layer) (*format.Filter, error) {
	given, err := l.filter.bareRecord(j.Settings, epoch, layers)
	if err != nil {
		return nil, err
	}
	answer, err := l.host.Ask(j.Ctx, message{Verb: job, Data: given})
	if err != nil {
		return nil, err
	}
	made, err := answer.Record()
	if err != nil {
		return nil, err
	}
	j.Removed, j.Missing = j.Removed+answer.Outcome.Removed, j.Missing+answer.Outcome.Missing
	return made, j.Files.(*segmentSet).take(made, l.host.Line.Folder())
}

func (h *host) performOnFilter(ctx context.Context, f *Filter, m, answer *message) error {
	switch m.Verb {
	case inbox.AskChange:
		return f.changeValues(m.Values(), m.By)
	case inbox.AskJudge:
		changed, err := f.changeValuesIfNeeded(nil, m.Values(), judging{m.By, m.Renew})
		answer.Data = make([]byte, len(changed))
		for i := range changed {
			if changed[i] {
				answer.Data[i] = 1
			}
		}
		return err
	case inbox.AskReplace:
		return f.Replace(ctx, h.Stream(ctx))
	case inbox.AskCombine:
		return h.withSources(m.Sources, func(sources []*Filter) error { return f.combine(ctx, Action(m.Action), sources) })
	case inbox.AskSync:
		return f.Sync()
	case inbox.AskMerge:
		return f.Merge(ctx)
	case inbox.AskCursor:
		return f.SetCursor(m.Data)
	case inbox.AskExpire:
		return f.ExpireAt(timeOf(m.Expires))
	}
	return inbox.TooOld(m.Verb)
}

func (h *host) withSources(refs []inbox.Ref, use func([]*Filter) error) error {
	sources := make([]*Filter, len(refs))
	for i, ref := range refs {
		var err error
		if ref.File == "" {
			sources[i], err = h.filter(ref)
		} else {
			var export *Store
			if export, err = Open(h.Line.Path(ref.File), &Options{ReadOnly: true, Logger: h.store.logger}); err != nil {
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

// bareRecord encodes a record of the filter that has nothing but some settings, an epoch and layers.
func (f *filter) bareRecord(settings format.Settings, epoch int64, layers []format.Layer) ([]byte, error) {
	r := build.NewRecord(f.name(), settings)
	r.ID, r.Epoch, r.Layers = f.id, epoch, layers
	return r.Encode()
}
