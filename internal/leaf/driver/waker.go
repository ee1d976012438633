package driver

import (
	"sync"
	"sync/atomic"
)

// waker lets the subscribers of one feed sleep until it grows. Its mutex orders a subscriber's last look at the feed with the wake-up.
type waker struct {
	mu    sync.Mutex
	grown sync.Cond
	err   error
	// othersAsleep tells the subscriber that wakes first to wake the rest.
	othersAsleep atomic.Bool
}

// unlockOnly is a mutex that a [sync.Cond] releases and does not take again. A crowd that wakes together would contend for it.
type unlockOnly sync.Mutex

func (*unlockOnly) Lock()     {}
func (m *unlockOnly) Unlock() { (*sync.Mutex)(m).Unlock() }

func (w *waker) open() { w.grown.L = (*unlockOnly)(&w.mu) }

// wakeFirst leaves it to one subscriber to wake the others. By then the link's reader has appended all the frames
// that came together, and they cost one wake-up between them.
func (w *waker) wakeFirst() {
	w.mu.Lock()
	w.othersAsleep.Store(true)
	w.grown.Signal()
	w.mu.Unlock()
}

func (w *waker) wakeAll() {
	w.mu.Lock()
	w.grown.Broadcast()
	w.mu.Unlock()
}

// fail says that the feed will not grow any more.
func (w *waker) fail(reason error) {
	w.mu.Lock()
	w.err = reason
	w.grown.Broadcast()
	w.mu.Unlock()
}

// await sleeps until a subscriber should look again, unless it should already. It returns an error if the feed has ended.
func (w *waker) await(hasNews func() bool) error {
	w.mu.Lock()
	if hasNews() {
		w.mu.Unlock()
		return nil
	}
	if err := w.err; err != nil {
		w.mu.Unlock()
		return err
	}
	w.grown.Wait()
	if w.othersAsleep.Load() && w.othersAsleep.Swap(false) {
		w.wakeAll()
	}
	return nil
}
