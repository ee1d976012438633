package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"time"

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
	events    eventHeap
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
	w.events.push(event{max(at, w.now), w.lastEvent, owner, action})
}

// runUntil stops early at the first broken promise.
func (w *world) runUntil(end time.Duration) {
	for len(w.events) > 0 && w.events[0].at <= end && !w.history.Broken() {
		if w.lastEvent > maxEvents {
			w.history.Report(history.Stuck, "the run has taken %d events by %v", maxEvents, w.now)
		}
		e := w.events.pop()
		w.now = e.at
		switch {
		case e.owner == nil:
			e.action()
		case e.owner.dead:
		case e.owner.paused:
			e.owner.overdue = append(e.owner.overdue, e.action)
		default:
			e.action()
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

type event struct {
	at     time.Duration
	serial uint64
	owner  *process
	action func()
}

// eventHeap has on top the earliest event, and among equals the first that was scheduled.
// It does without container/heap, which would allocate for each.
type eventHeap []event

func (h eventHeap) before(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].serial < h[j].serial
}

func (h *eventHeap) push(e event) {
	*h = append(*h, e)
	for events, i := *h, len(*h)-1; i > 0 && events.before(i, (i-1)/2); i = (i - 1) / 2 {
		events[i], events[(i-1)/2] = events[(i-1)/2], events[i]
	}
}

func (h *eventHeap) pop() event {
	first, events := (*h)[0], (*h)[:len(*h)-1]
	(*h)[0], *h = (*h)[len(events)], events
	for i, child := 0, 1; child < len(events); i, child = child, 2*child+1 {
		if child+1 < len(events) && events.before(child+1, child) {
			child++
		}
		if !events.before(child, i) {
			break
		}
		events[i], events[child] = events[child], events[i]
	}
	return first
}
