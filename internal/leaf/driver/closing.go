package driver

import (
	"context"
	"sync/atomic"
	"time"
)

// closePatience bounds a Close that cannot reach the primary.
const closePatience = 10 * time.Second

// closer is a user of an attachment. It closes in two steps, so that a connection can wait for all its users at once.
type closer interface {
	// beginClosing is called with the attachment's mutex held, and may be called again.
	beginClosing() awaitClose
}

// awaitClose waits until a close that has begun is confirmed. It is called without the attachment's mutex.
type awaitClose func(context.Context) error

// shared lets any number of goroutines wait for one close, and gives them all its result.
// They wait on a channel, because a wait on a sync.Once would stop the clock of a test that runs under testing/synctest.
func shared(await awaitClose) awaitClose {
	var begun atomic.Bool
	var err error
	done := make(chan struct{})
	return func(ctx context.Context) error {
		if !begun.Swap(true) {
			err = await(ctx)
			close(done)
		}
		<-done
		return err
	}
}

// beginClosingAll starts to close every user, and returns what waits for each.
func (a *attachment) beginClosingAll() (waits []awaitClose) {
	for user := range a.closers {
		// A consumer that the primary has refused has nothing more to wait for, and keeps that refusal as its error.
		if s, ok := user.(*Consumer); ok && !s.core.Attached() {
			continue
		}
		waits = append(waits, user.beginClosing())
	}
	return waits
}

// closeUser closes one user of the attachment, and waits so long for the primary to confirm what it has said.
func (a *attachment) closeUser(user closer, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	a.mu.Lock()
	wait := user.beginClosing()
	a.mu.Unlock()
	return wait(ctx)
}

// closedAlready is the awaitClose of a user that has nothing to wait for.
func closedAlready(context.Context) error { return nil }

// remove ends a user's share in the attachment.
func (a *attachment) remove(user closer) {
	delete(a.closers, user)
	a.leave()
}
