package work

import (
	"context"
	"sync/atomic"
)

// Token is a lock whose waiters take turns and can give up. Each waits for the
// turn of the one before it to end. The zero value is free.
type Token struct{ last atomic.Pointer[turn] }

type turn struct {
	token *Token
	over  chan struct{}
}

func (t *Token) newTurn() *turn { return &turn{t, make(chan struct{})} }

func (t *turn) end() {
	t.token.last.CompareAndSwap(t, nil)
	close(t.over)
}

// Take waits for the token, or until ctx ends.
func (t *Token) Take(ctx context.Context) (release func(), err error) {
	own := t.newTurn()
	before := t.last.Swap(own)
	if before == nil {
		return own.end, nil
	}
	select {
	case <-before.over:
		return own.end, nil
	case <-ctx.Done():
		go func() { // others may be waiting for this turn already
			<-before.over
			own.end()
		}()
		return nil, context.Cause(ctx)
	}
}

// TryTake takes the token if it is free, and else returns nil.
func (t *Token) TryTake() (release func()) {
	own := t.newTurn()
	if !t.last.CompareAndSwap(nil, own) {
		return nil
	}
	return own.end
}

// IsTaken reports whether anybody has the token or waits for it.
func (t *Token) IsTaken() bool { return t.last.Load() != nil }
