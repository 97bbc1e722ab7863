package inbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"time"
)

// Interval is how often a writer looks for guests.
const Interval = 25 * time.Millisecond

var errSilentGuest = errors.New("the store's writer has stopped waiting for this process, so nothing has changed")

// Host is the writer's side of the line to one guest.
type Host struct {
	Line   *Line
	hangUp context.CancelCauseFunc
}

// Serve has perform answer each request, until ctx or the guest ends. That also ends the context of perform.
func (h *Host) Serve(ctx context.Context, perform func(ctx context.Context, request, answer *Message) error) {
	ctx, h.hangUp = context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		for ticks := time.Tick(4 * Interval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				if !h.Line.Alive() {
					h.hangUp(ErrGone)
				}
			}
		}
	})
	for ctx.Err() == nil {
		// A guest may pause between calls, or be stopped, for as long as it likes.
		request, err := decoded(h.Line.Receive(ctx, math.MaxInt64))
		if err == nil {
			var answer Message
			answer.Failure = failureOf(perform(ctx, &request, &answer))
			err = answer.sendOn(h.Line)
		}
		if err != nil {
			h.hangUp(err)
		}
	}
}

// Ask puts a question to the guest in the middle of its request. It gives up on a
// guest that for the time of Patience has neither answered nor shown that it is at work.
func (h *Host) Ask(ctx context.Context, question Message) (Message, error) {
	return h.ask(ctx, question, Patience)
}

func (h *Host) ask(ctx context.Context, question Message, patience time.Duration) (answer Message, err error) {
	err = question.sendOn(h.Line)
	if err == nil {
		answer, err = decoded(h.Line.ReceiveFromWorker(ctx, patience))
	}
	if errors.Is(err, ErrSilent) {
		err = errSilentGuest
	}
	if err != nil {
		h.hangUp(err)
	}
	return answer, cmp.Or(err, answer.err())
}

// Stream reads the stream that the guest was given with its request; see [ReadingFrom].
func (h *Host) Stream(ctx context.Context) io.Reader { return &guestStream{ctx, h} }

type guestStream struct {
	ctx  context.Context
	host *Host
}

// Read asks for no more than it needs, so that the guest reads no further than the export's end.
func (r *guestStream) Read(b []byte) (int, error) {
	answer, err := r.host.ask(r.ctx, Message{Verb: AskBytes, Length: len(b)}, math.MaxInt64) // no job waits for this one
	if err == nil && len(answer.Data) == 0 && len(b) > 0 {
		err = io.EOF
	}
	return copy(b, answer.Data), err
}
