package primary

import (
	"time"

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
func (a *attendance) update(log *appLog) (newEpoch bool) {
	present := a.present()
	if a.routes.exclusive {
		holder, best := a.tenure.contenders(a.routes)
		if holder != nil || a.tenure.holder == nobody {
			a.grace.workers.stop()
		}
		active := a.tenure.passTo(best, a.routes, &a.grace)
		a.routes.activate(active)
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
	log.add(replica.Op{Kind: replica.OpAttend, Attendance: present})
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
