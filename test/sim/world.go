package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/heap"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/test/support/history"
)

const ms = time.Millisecond

// maxEvents is many times what a run takes. It ends one in which frames breed frames.
const maxEvents = 2_000_000

// epoch is the true date when a run begins.
var epoch = time.Unix(1_700_000_000, 0)

// world is one run: its time, its chance, and all that lives in it.
type world struct {
	*rand.Rand
	now       time.Duration
	events    heap.Heap[event]
	lastEvent uint64
	trace     io.Writer
	counts    Counts
	history   history.History

	shape   shape
	nodes   []*machine
	proxies []*machine
	// queues has the latest of each name, and everyQueue all that there have been, in the order of their IDs.
	queues, everyQueue []*queue
	clients            []*client
	// orders has each at the place before its Change.
	orders []*order
	// away counts the clients that have left, and will be replaced.
	away               int
	witnesses          map[model.PartitionID]*witness
	lastName, lastTerm int
	// cuts has the time until which nothing passes from one name to another.
	cuts map[[2]string]time.Duration
	// damaged says that a bit was flipped. It may lie unnoticed for the rest of the run.
	damaged bool
	// wentBack is the node that has been started on an older copy of its disk, or nil.
	wentBack *machine
	// clocksRightAt is when no node can be misled by a wrong clock any more.
	clocksRightAt time.Duration
	// calm says that the faults are over.
	calm bool
}

// after runs an action that belongs to no process.
func (w *world) after(delay time.Duration, action func()) { w.schedule(w.now+delay, nil, action) }

func (w *world) schedule(at time.Duration, owner *process, action func()) {
	w.lastEvent++
	w.events.Push(event{max(at, w.now), w.lastEvent, owner, action})
}

// runUntil stops early at the first broken promise.
func (w *world) runUntil(end time.Duration) {
	for len(w.events) > 0 && w.events[0].at <= end && !w.history.Broken() {
		if w.lastEvent > maxEvents {
			w.history.Report(history.Stuck, "the run has taken %d events by %v", maxEvents, w.now)
		}
		e := w.events.Remove(0)
		w.now = e.at
		switch {
		case e.owner == nil || e.owner.awake():
			e.action()
		case !e.owner.dead:
			e.owner.overdue = append(e.owner.overdue, e.action)
		}
	}
	w.now = end
}

func (w *world) log(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%10.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

// Rules that only a simulation can judge, since it sees into the brokers.
const (
	breach    history.Rule = "breach of the protocol"
	unclaimed history.Rule = "held without a claim"
	misled    history.Rule = "a wrong clock has moved a partition's"
	stopped   history.Rule = "a node stopped"
	diverged  history.Rule = "copies differ"
)

func (w *world) newName(kind string) string {
	w.lastName++
	return fmt.Sprintf("%s-%d", kind, w.lastName)
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) between(low, high time.Duration) time.Duration {
	return low + time.Duration(w.Int64N(int64(high-low)+1))
}

// spell is the length of a fault: as often a moment as a time that outlasts elections and timeouts.
func (w *world) spell() time.Duration {
	return w.between(ms, pick(w, 30*ms, 600*ms, 2000*ms, 4000*ms))
}

// lag is usually up to typical, and now and then far more.
func (w *world) lag(typical time.Duration) time.Duration {
	if !w.calm && w.oneIn(40) {
		typical *= 30
	}
	return w.between(typical/8, typical)
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

// find returns the first item that is wanted, or nil.
func find[T any](items []*T, wanted func(*T) bool) *T {
	if at := slices.IndexFunc(items, wanted); at >= 0 {
		return items[at]
	}
	return nil
}

// without removes an item from a list.
func without[T comparable](items []T, gone T) []T {
	return slices.DeleteFunc(items, func(item T) bool { return item == gone })
}

type event struct {
	at     time.Duration
	serial uint64
	owner  *process
	action func()
}

// Before puts the earliest event first, and among equals the first that was scheduled.
func (e event) Before(other event) bool {
	return e.at < other.at || e.at == other.at && e.serial < other.serial
}

func (event) SetPlace(int) {}
