package replica

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// MaxApps is the number of apps that one queue may have.
const MaxApps = 10_000

// fewApps is the number up to which searching the list for a name is quicker than a map.
const fewApps = 8

// AppID names an app within its queue. It is never given out twice.
type AppID uint64

// App is one app's progress in a queue. The queue holds a message for the app while it is scheduled, unsettled or dead.
// It is never two of those.
type App struct {
	ID           AppID
	Name, Filter string
	// Generation changes with each seek, and is never one that an earlier app of this name had.
	Generation uint64
	// MaxLag, unless 0, is the age at which the app's messages expire, and Expired counts all that ever did.
	MaxLag  time.Duration
	Expired uint64

	Dead offsets.Set
	// FilteredTo is the offset below which every unsettled or scheduled message matches Filter.
	FilteredTo uint64
	Attendance Attendance

	// queue is the one whose new messages are held for the app. It is nil while the app is being added or removed.
	queue *Queue
	// unsettled and scheduled lack what the queue has stored from the offset seen on.
	unsettled, scheduled offsets.Set
	seen                 uint64
	// restarted and died have the times from which some unsettled messages, and some dead letters, age. See lifetime.go.
	restarted, died offsets.Timetable

	retries offsets.Map[Retry]
	reasons reasons
}

// Attendance tells a new primary whom to wait for.
type Attendance struct {
	Attended bool
	// Top is the highest priority among the app's consumers.
	Top int32
	// Consumers is their number, in an ordered domain.
	Consumers int
	// Active is the consumer that has the tenure in an exclusive domain, or the zero ID. Epoch is that of the latest tenure.
	Active wire.ConsumerID
	Epoch  uint64
}

// Unsettled returns the messages that are due, and that the app has yet to settle.
// After the next Apply the set may lack new ones, until this is called again.
func (a *App) Unsettled() *offsets.Set {
	a.catchUp()
	return &a.unsettled
}

// Scheduled is like Unsettled, for the messages that are not due yet.
func (a *App) Scheduled() *offsets.Set {
	a.catchUp()
	return &a.scheduled
}

// catchUp takes up what the queue has stored since the app was last looked at.
func (a *App) catchUp() {
	if a.queue == nil || a.seen >= a.queue.Next {
		return
	}
	stored := wire.Ranges{{First: a.seen, End: a.queue.Next}}
	a.seen = a.queue.Next
	a.take(stored, a.queue)
}

// take makes messages of a queue unsettled, or scheduled if they are not due yet.
func (a *App) take(messages wire.Ranges, q *Queue) {
	if later := q.schedule.among(messages); len(later) > 0 {
		a.scheduled.Add(later)
		messages = messages.Subtract(later)
	}
	a.unsettled.Add(messages)
}

// held returns those of some messages that the queue holds for the app.
func (a *App) held(messages wire.Ranges) wire.Ranges {
	return a.Unsettled().Among(messages).Union(a.Dead.Among(messages)).Union(a.scheduled.Among(messages))
}

// release is like held, and also takes those messages from the app.
func (a *App) release(messages wire.Ranges, s *step) wire.Ranges {
	a.forgetAges(messages, s)
	return a.Unsettled().Take(messages).Union(a.Dead.Take(messages)).Union(a.scheduled.Take(messages))
}

// nextHeld returns the first message from an offset on that the queue holds for the app.
func (a *App) nextHeld(from uint64) (offset uint64, found bool) {
	return offsets.NextOf(from, a.Unsettled(), &a.Dead, &a.scheduled)
}

// nextAlive is like nextHeld, without the dead letters.
func (a *App) nextAlive(from uint64) (offset uint64, found bool) {
	return offsets.NextOf(from, a.Unsettled(), &a.scheduled)
}

// Accepts reports whether somebody who brings an app filter, or none, means this app.
func (a *App) Accepts(filter string) bool { return filter == "" || filter == a.Filter }

// FilterConflict refuses an app filter that the app does not accept.
func (q *Queue) FilterConflict(app *App, filter string) *model.Error {
	had := "no app filter"
	if app.Filter != "" {
		had = fmt.Sprintf("the app filter %q", app.Filter)
	}
	return model.Errorf(model.CodeConflict, "app %s of %s was registered with %s, not with %q: leave that out, use another app, or remove this one first",
		app.Name, q.Name, had, filter)
}

func (q *Queue) placeOf(id AppID) (place int, found bool) {
	return slices.BinarySearchFunc(q.Apps, id, func(a *App, id AppID) int { return cmp.Compare(a.ID, id) })
}

// App finds an app by its ID, or returns nil.
func (q *Queue) App(id AppID) *App {
	if place, found := q.placeOf(id); found {
		return q.Apps[place]
	}
	return nil
}

// AppNamed finds an app by its name, or returns nil.
func (q *Queue) AppNamed(name string) *App {
	if q.appsByName != nil {
		return q.appsByName[name]
	}
	if i := slices.IndexFunc(q.Apps, func(a *App) bool { return a.Name == name }); i >= 0 {
		return q.Apps[i]
	}
	return nil
}

// Holders lists the apps that messages are held for. A fan-out queue without apps has a stand-in instead,
// which keeps the messages until the first app is registered.
func (q *Queue) Holders() []*App {
	if len(q.Apps) > 0 {
		return q.Apps
	}
	return q.standIn
}

func (q *Queue) newApp(name, filter string) *App {
	q.lastApp++
	return &App{ID: q.lastApp, Name: name, Filter: filter, Generation: q.generation}
}

// follow makes every message that the queue stores from now on unsettled for the app.
func (a *App) follow(q *Queue) { a.queue, a.seen = q, q.Next }

// unfollow ends that. The app keeps the messages that have been stored so far.
func (a *App) unfollow() {
	a.catchUp()
	a.queue = nil
}

func (q *Queue) addStandIn() {
	q.standIn = []*App{{}}
	q.standIn[0].follow(q)
}

func (q *Queue) join(app *App) {
	app.follow(q)
	q.Apps = append(q.Apps, app)
	if q.appsByName != nil {
		q.appsByName[app.Name] = app
	} else if len(q.Apps) > fewApps {
		q.appsByName = map[string]*App{}
		for _, app := range q.Apps {
			q.appsByName[app.Name] = app
		}
	}
}

func (q *Queue) leave(app *App) {
	app.unfollow()
	delete(q.appsByName, app.Name)
	q.Apps = slices.DeleteFunc(q.Apps, func(a *App) bool { return a == app })
	if len(q.Apps) == 0 {
		q.addStandIn()
	}
}
