package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// Guest is the side of a line that makes requests. Its calls may run side by side, and are made one at a time.
type Guest struct {
	// Line is for the guest's files.
	Line  *Line
	store string

	mu     sync.Mutex // one call at a time has the line; it guards broken
	broken error
}

// NewGuest takes over a line to the writer of a store.
func NewGuest(line *Line, store string) *Guest { return &Guest{Line: line, store: store} }

// An Assistant does the guest's own share of a request, when the writer asks for it.
type Assistant func(ctx context.Context, question, answer *Message) error

// ReadingFrom is the assistant of a request that reads a stream.
func ReadingFrom(stream io.Reader) Assistant {
	return func(_ context.Context, question, answer *Message) (err error) {
		answer.Data, err = io.ReadAll(io.LimitReader(stream, int64(question.Length)))
		return err
	}
}

// Call sends a request, answers the writer's questions about it, and returns its result. assist may be nil.
func (g *Guest) Call(ctx context.Context, request Message, assist Assistant, approve func(Outcome) error) (Message, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := cmp.Or(g.broken, context.Cause(ctx)); err != nil {
		return Message{}, err
	}
	if !g.Line.Alive() {
		return Message{}, g.hangUp(g.lost("has ended, so this change was not made; make it again"))
	}
	var ownErr error // the writer would pass on only its text
	for out := request; ; {
		var in Message
		err := out.sendOn(g.Line)
		if err == nil {
			in, err = decoded(g.Line.Receive(ctx, Patience))
		}
		if err != nil {
			return Message{}, g.hangUp(err)
		}
		out = Message{}
		switch {
		case in.Verb == AskApproval:
			ownErr = cmp.Or(approve(in.Outcome), context.Cause(ctx))
			ctx = context.WithoutCancel(ctx) // the answer now says what became of the change
		case in.Verb != "" && assist != nil:
			g.Line.Working(Patience, func() { ownErr = assist(ctx, &in, &out) })
		case in.Verb != "":
			ownErr = TooOld(in.Verb)
		case in.Failure != nil && ownErr != nil:
			return in, ownErr
		default:
			return in, in.err()
		}
		out.Failure = failureOf(ownErr)
	}
}

func (g *Guest) lost(how string) error {
	return format.Worded(fmt.Sprintf("the writer of store %s %s", g.store, how), format.ErrClosed)
}

// hangUp ends the line, upon which the writer drops all that it has not committed. The caller holds g.mu.
func (g *Guest) hangUp(why error) error {
	switch {
	case errors.Is(why, ErrSilent):
		why = fmt.Errorf("store %s is %w: its writer does not answer, and may be stopped", g.store, osfs.ErrLocked)
	case errors.Is(why, ErrGone):
		why = g.lost("ended before it answered, so the last change is either whole or absent; look before you repeat it")
	}
	if g.broken == nil {
		g.broken = why
		g.Line.Close()
	}
	return why
}

// Close ends the line, once the call that has it is over.
func (g *Guest) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	_ = g.hangUp(format.ErrStoreClosed)
}
