package link

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

// Pool is what the links that one server has accepted share, so that a quiet link needs no timer and no writer of its own.
// The zero value is ready. It has goroutines only while it has work.
type Pool struct {
	tickers  tickers
	flushers flushers
	tickets  tickets
}

// tickers has one timer for all the watchdogs that tick at the same interval.
type tickers struct {
	mu         sync.Mutex
	byInterval map[time.Duration]*ticker
}

type ticker struct {
	timer *time.Timer
	// members is guarded by the mutex of tickers. Each knows its position there.
	members []*watchdog
	// due is a copy of members for the tick that is running.
	due []*watchdog
}

func (ts *tickers) add(w *watchdog, interval time.Duration) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byInterval[interval]
	if t == nil {
		t = &ticker{}
		t.timer = time.AfterFunc(interval, func() { ts.tick(t, interval) })
		if ts.byInterval == nil {
			ts.byInterval = map[time.Duration]*ticker{}
		}
		ts.byInterval[interval] = t
	}
	w.position = len(t.members)
	t.members = append(t.members, w)
}

func (ts *tickers) remove(w *watchdog, interval time.Duration) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byInterval[interval]
	last := len(t.members) - 1
	t.members[w.position] = t.members[last]
	t.members[w.position].position = w.position
	t.members = slices.Delete(t.members, last, last+1)
	if last == 0 {
		t.timer.Stop()
		delete(ts.byInterval, interval)
	}
}

// tick takes no longer than it takes to send the heartbeats that are due.
func (ts *tickers) tick(t *ticker, interval time.Duration) {
	began := time.Now()
	ts.mu.Lock()
	t.due = append(t.due[:0], t.members...)
	ts.mu.Unlock()
	for _, w := range t.due {
		w.tick(began)
	}
	clear(t.due)
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if len(t.members) > 0 {
		// After a stall, the links need time to read what has come meanwhile.
		t.timer.Reset(max(interval-time.Since(began), interval/2))
	}
}

// flushesInTurn is how many lanes a flusher takes at once. One does for so many, since to start another costs about as much as a write.
const flushesInTurn = 64

// flushers writes to many lanes with at most a goroutine for each core.
type flushers struct {
	mu sync.Mutex
	// waiting[first:] wait their turn. A lane is there at most once.
	waiting []*writer
	first   int
	running int
}

func (fs *flushers) add(w *writer) {
	if w.awaitsFlusher.Swap(true) {
		return
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.waiting = append(fs.waiting, w)
	if fs.running == 0 || (len(fs.waiting)-fs.first)%flushesInTurn == 0 && fs.running < runtime.GOMAXPROCS(0) {
		fs.running++
		go fs.run()
	}
}

func (fs *flushers) run() {
	var turn [flushesInTurn]*writer
	for taken := fs.take(turn[:]); len(taken) > 0; taken = fs.take(turn[:]) {
		for _, w := range taken {
			w.awaitsFlusher.Store(false)
			w.flush()
		}
	}
}

// take fills some of a slice. If nothing waits, the flusher must end.
func (fs *flushers) take(into []*writer) []*writer {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	count := copy(into, fs.waiting[fs.first:])
	fs.first += count
	if fs.first >= len(fs.waiting)/2 {
		fs.waiting = slices.Delete(fs.waiting, 0, fs.first)
		fs.first = 0
	}
	if count == 0 {
		fs.running--
	}
	return into[:count]
}
