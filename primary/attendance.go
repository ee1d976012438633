package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// attendance follows which of an app's consumers are there. From that it decides whom to wait for and who is active,
// and it logs what the next primary will need to decide the same.
type attendance struct {
	routes *routeTable
	grace  grace
	tenure tenure
	logged replica.Attendance
}

// newAttendance waits for the consumers that the primary before this one has logged.
func newAttendance(routes *routeTable, termStart time.Time, logged replica.Attendance) attendance {
	a := attendance{routes: routes, tenure: tenure{holder: logged.Active, epoch: logged.Epoch}, logged: logged}
	a.grace.begin(termStart, logged)
	return a
}

// restartAfterSeek waits for the consumers to come back in the new generation. They hold nothing, so there are no claims to wait for.
func (a *attendance) restartAfterSeek(now time.Time) {
	a.grace.begin(now, a.logged)
	a.grace.claims = graceTimer{}
}

func (a *attendance) ordered() bool { return a.routes.blocked != nil }

// mayHold reports whether a class may hold messages. In an exclusive domain only the active consumer may.
func (a *attendance) mayHold(class *routing.Class) bool {
	return !a.routes.exclusive || class.Interest.ConsumerID == a.tenure.holder
}

// stranded waits for a class's consumers whose hop is lost, after it has been silent for some time.
func (a *attendance) stranded(class *routing.Class, silence time.Duration, holding bool) {
	left := standbyGrace - max(silence, 0)
	a.grace.awaitPriority(class.Interest.Priority, left)
	if holding {
		a.grace.claims.pending = claimGrace
	}
	mayBeWorking := a.ordered() && holding
	if a.routes.exclusive {
		mayBeWorking = a.mayHold(class)
	}
	if mayBeWorking {
		a.grace.awaitWorkers(a.logged.Consumers, left)
	}
}

// update ends the wait for consumers that are back, passes the tenure on, and logs any change.
// It reports whether it has logged a new epoch.
func (a *attendance) update(log func(replica.Op)) (newEpoch bool) {
	present := a.present()
	if a.routes.exclusive {
		holder, best := a.tenure.contenders(a.routes)
		if holder != nil || a.tenure.holder == nobody {
			a.grace.workers.stop()
		}
		active := a.tenure.passTo(best, a.routes, &a.grace)
		if a.routes.active != active {
			a.routes.active = active
			a.routes.reset()
		}
	} else {
		a.tenure.holder = nobody
		a.routes.active = nil
		if !a.ordered() || present.Consumers >= a.grace.expected {
			a.grace.workers.stop()
		}
	}
	if a.ordered() && a.grace.workers.running() {
		present.Consumers = max(present.Consumers, a.grace.expected)
	}
	present.Active, present.Epoch = a.tenure.holder, a.tenure.epoch
	if present == a.logged {
		return false
	}
	log(replica.Op{Kind: replica.OpAttend, Attendance: present})
	newEpoch = present.Epoch != a.logged.Epoch
	a.logged = present
	return newEpoch
}

// present finds the top priority and, in an ordered domain, the number of consumers. A priority that is awaited counts as present.
func (a *attendance) present() (present replica.Attendance) {
	for _, r := range a.routes.list {
		if r.attended && !present.Attended {
			present.Attended, present.Top = true, r.priority()
		}
		if a.ordered() {
			present.Consumers += r.class.Consumers
		}
	}
	if g := &a.grace; g.hasFloor() && (!present.Attended || g.floor > present.Top) {
		present.Attended, present.Top = true, g.floor
	}
	return present
}

// nobody is the ID of no consumer. One that has yet to hear that its domain has become exclusive has it too.
var nobody wire.ConsumerID

// tenure is one consumer's time as the active one of its app, in an exclusive domain.
type tenure struct {
	// holder is nobody between tenures.
	holder wire.ConsumerID
	// epoch rises with each tenure.
	epoch uint64
}

// contenders finds the route of the holder, and that of the consumer which should be active: the oldest of the top priority.
// The holder wins against its equals, so that consumers whose clocks differ do not take the tenure from each other.
func (t *tenure) contenders(routes *routeTable) (holder, best *route) {
	for _, r := range routes.list {
		if !r.attended || r.consumerID() == nobody {
			continue
		}
		if holder == nil && r.consumerID() == t.holder {
			holder = r
		}
		if best == nil || r.priority() == best.priority() && r.consumerID().Before(best.consumerID()) {
			best = r
		}
	}
	if holder != nil && holder.priority() == best.priority() {
		best = holder
	}
	return holder, best
}

// passTo moves the tenure towards the best route, which may be nil, and returns the route to serve meanwhile, or nil.
// A tenure ends only when no message is held and no lost consumer is awaited, so two consumers never work at once.
func (t *tenure) passTo(best *route, routes *routeTable, grace *grace) (active *route) {
	if best != nil && best.consumerID() == t.holder {
		return best
	}
	if grace.paused() || slices.ContainsFunc(routes.list, func(r *route) bool { return r.held() > 0 }) {
		return nil
	}
	t.holder = nobody
	// A consumer that has not given its ID yet may turn out to be the oldest.
	anonymous := slices.ContainsFunc(routes.list, func(r *route) bool { return r.attended && r.consumerID() == nobody })
	if best == nil || anonymous || !grace.admits(best.priority()) {
		return nil
	}
	t.holder = best.consumerID()
	// The epoch is at least the date, so that it also rises when the app or its queue is made anew.
	t.epoch = max(t.epoch+1, uint64(routes.queue.partition.date().UnixMilli()))
	return best
}

// ActiveConsumers lists the consumers that have a tenure in a queue, which is at most one for each app.
func (p *Partition) ActiveConsumers(id model.QueueID) (active []wire.ConsumerID) {
	if q := p.queues[id]; q != nil {
		for _, a := range q.apps {
			if holder := a.attendance.tenure.holder; holder != nobody {
				active = append(active, holder)
			}
		}
	}
	return active
}
