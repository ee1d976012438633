package driver

import "sync"

// waker lets the subscribers of one feed sleep until it grows. Its mutex orders a subscriber's last look at the feed with the wake-up.
type waker struct {
	mu    sync.Mutex
	grown sync.Cond
	err   error
	// othersAsleep tells the subscriber that wakes first to wake the rest.
	othersAsleep bool
}

// wakeFirst leaves it to one subscriber to wake the others. By then the link's reader has appended all the frames
// that came together, and they cost one wake-up between them.
func (w *waker) wakeFirst() {
	w.mu.Lock()
	w.othersAsleep = true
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
	defer w.mu.Unlock()
	if hasNews() {
		return nil
	}
	if w.err != nil {
		return w.err
	}
	w.grown.Wait()
	if w.othersAsleep {
		w.othersAsleep = false
		w.grown.Broadcast()
	}
	return nil
}
