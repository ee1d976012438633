package link

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/transport"
)

const (
	firstPause   = 10 * time.Millisecond
	longestPause = 500 * time.Millisecond

	// The pause after a busy server's refusal is drawn from a span between these two.
	shortestBusySpan = time.Second
	longestBusySpan  = 10 * time.Second
)

// Backoff spaces attempts more and more widely, with jitter so that a crowd does not return as one.
// The zero value is ready.
type Backoff struct{ pause time.Duration }

// Next is the pause before the next attempt.
func (b *Backoff) Next() time.Duration { return b.NextFrom(rand.Uint64()) }

// NextFrom is Next for a caller that has its own source of chance.
func (b *Backoff) NextFrom(random uint64) time.Duration {
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	return b.pause/2 + time.Duration(random%uint64(b.pause/2))
}

// Wait pauses, and reports false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context) bool { return sleep(ctx, b.Next()) }

func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

// busyPause is the random pause after a busy server's refusal. The longer a caller has been refused,
// the larger the crowd must be, and the more widely it is spread. A caller with a deadline keeps time for several more attempts.
func busyPause(ctx context.Context, refusedFor time.Duration) time.Duration {
	span := min(max(refusedFor, shortestBusySpan), longestBusySpan)
	if deadline, ok := ctx.Deadline(); ok {
		span = min(span, time.Until(deadline)/3)
	}
	return rand.N(max(span, firstPause))
}

// Retry repeats an attempt until it succeeds, with a Backoff, or a longer pause after [transport.ErrBusy].
// It calls again with each failure, and gives up when that returns false or ctx ends. It then returns the last error,
// but passes over that of an attempt which ctx cut short, unless it was the first or is the far end's own answer.
func Retry[T any](ctx context.Context, attempt func(context.Context) (T, error), again func(error) bool) (T, error) {
	var backoff Backoff
	var last error
	var firstBusy time.Time
	for {
		result, err := attempt(ctx)
		if err == nil {
			return result, nil
		}
		over := ended(ctx)
		if last == nil || !over || errors.As(err, new(*model.Error)) {
			last = err
		}
		pause := backoff.Next()
		if errors.Is(err, transport.ErrBusy) {
			firstBusy = cmp.Or(firstBusy, time.Now())
			pause = busyPause(ctx, time.Since(firstBusy))
		}
		if over || !again(err) || !sleep(ctx, pause) {
			return result, last
		}
	}
}

// ended reports whether ctx has ended. If its deadline has passed it waits for that, since a socket may notice the deadline first.
func ended(ctx context.Context) bool {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	return ctx.Err() != nil
}
