package work

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// Life says whether a filter has ended, and why. A context would do the same, but
// keeps several hundred bytes once a job has waited on it. The zero value is alive.
type Life struct {
	ended atomic.Pointer[error]

	mu   sync.Mutex // guards jobs, and orders a job's start with the end
	jobs []*context.CancelCauseFunc
}

// Err returns why the life has ended, or nil.
func (l *Life) Err() error {
	if why := l.ended.Load(); why != nil {
		return *why
	}
	return nil
}

// End cancels all jobs, present and future. The first reason stands.
func (l *Life) End(why error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended.CompareAndSwap(nil, &why)
	for _, cancel := range l.jobs {
		(*cancel)(l.Err())
	}
}

// Holding runs a job with a token. The job's context, and the wait for the token, also end when the life does.
func (l *Life) Holding(ctx context.Context, t *Token, job func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l.mu.Lock()
	l.jobs = append(l.jobs, &cancel)
	err := l.Err()
	l.mu.Unlock()
	defer l.forget(&cancel)
	if err != nil {
		return err
	}
	release, err := t.Take(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := cmp.Or(l.Err(), context.Cause(ctx)); err != nil {
		return err
	}
	return job(ctx)
}

func (l *Life) forget(job *context.CancelCauseFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.jobs, job)
	l.jobs = slices.Concat(l.jobs[:i], l.jobs[i+1:])
}
