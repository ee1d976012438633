package sim

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// maxMessageSize lets one message use up wire.FreePutBytes.
const maxMessageSize = wire.FreePutBytes

// queue is one queue, until it is deleted, and those who use it. Servers look it up here, so that a run can choose
// its partition and its first settings. It has a domain of its own.
type queue struct {
	model.Queue
	*habits
	record *history.Queue
	// A queue with apps has a ledger, a stream or a state queue has a log, and a broadcast has neither.
	ledger *history.Ledger
	log    *history.Log
	// apps has all that may be registered.
	apps    []*app
	deleted bool
	// confirmedEnd is one past the highest offset that a producer has had a receipt for.
	confirmedEnd uint64
	// comingDue is the latest OpDue. A primary logs none until the one before has ended.
	comingDue *order
}

type app struct {
	name      string
	selection selection
}

// selection is a filter as the broker is told it, and as the checker is.
type selection struct {
	topic, expression string
	matches           history.Filter
}

var (
	// appSelections have no topic, as an app's filter has none.
	appSelections = []selection{
		{}, {},
		{expression: "n % 2 == 0", matches: func(m history.Message) bool { return m.Number%2 == 0 }},
		{expression: "n % 8 < 5", matches: func(m history.Message) bool { return m.Number%8 < 5 }},
	}
	selections = append(slices.Clone(appSelections),
		selection{topic: "t.1", matches: func(m history.Message) bool { return m.Number%3 == 1 }})
	nothing = selection{expression: "n < 0", matches: func(history.Message) bool { return false }}
)

func filterOf(interest wire.Interest) history.Filter {
	for _, s := range selections {
		if s.topic == interest.Topic && s.expression == interest.Filter {
			return s.matches
		}
	}
	return nothing.matches
}

// newMessage makes a message whose body has its name, and whose topic and property n follow from its number.
func newMessage(m history.Message, traits history.Traits) *wire.Message {
	extension := wire.Extension(nil).Scheduling(traits.Schedule)
	if traits.Delete {
		extension = extension.Deleting()
	}
	return &wire.Message{
		Extension: extension,
		Topic:     []byte{'t', '.', '0' + byte(m.Number%3)}, Key: []byte(traits.Key), ID: []byte(traits.ID), Urgent: traits.Urgent,
		Props: wire.AppendProp(nil, "n", wire.Value{Kind: wire.KindInt, Int: int64(m.Number)}),
		Body:  append([]byte(m.String()), bytes.Repeat([]byte{' '}, traits.Size)...),
	}
}

// decodeMessage names bytes that are no message as one that was never put.
func decodeMessage(encoded []byte) history.Message {
	var message wire.Message
	message.Decode(encoded)
	if m, ok := history.ParseMessage(message.Body); ok {
		return m
	}
	return history.Message{Producer: -1}
}

func (w *world) addQueue(mode model.Mode) *queue {
	domain := settings.NewDomain(w.newName(string(mode)), mode)
	// The delay doubles up to twenty times, and must still end within healPatience.
	domain.MaxMessageSize = maxMessageSize
	domain.RetryDelay = 20 * time.Microsecond
	var apps []*app
	switch mode {
	case model.Stream, model.State:
		domain.IdleDelete = 0
	case model.Priority:
		apps = []*app{{name: model.DefaultApp}}
	case model.Fanout:
		for i := range 1 + w.IntN(3) {
			apps = append(apps, &app{fmt.Sprint("app-", i), pick(w, appSelections...)})
		}
	}
	q := w.newQueue(domain, apps, new(habits))
	w.queues = append(w.queues, q)
	return q
}

func (w *world) newQueue(domain model.Domain, apps []*app, habits *habits) *queue {
	q := &queue{apps: apps, habits: habits, Queue: model.Queue{ID: model.QueueID(len(w.everyQueue) + 1), Name: domain.Name + "/queue",
		Partition: pick(w, w.shape.partitions...), Domain: domain}}
	switch name := fmt.Sprintf("%s (ID %d)", q.Name, q.ID); {
	case domain.Mode == model.Broadcast:
		q.record = w.history.Broadcast(name)
	case domain.Mode.Followed():
		q.record = w.history.Queue(name)
		q.log = q.record.Log(domain.Mode)
	default:
		q.record = w.history.Queue(name)
		q.ledger = q.record.Ledger()
	}
	w.everyQueue = append(w.everyQueue, q)
	w.log("%s has the ID %d, and is in partition %d", q.Name, q.ID, q.Partition)
	return q
}

// remake gives the name of a deleted queue to a new one, after the time that the topology would take.
func (q *queue) remake(w *world) {
	q.deleted = true
	w.after(w.lag(20*ms), func() { w.queues[slices.Index(w.queues, q)] = w.newQueue(q.Domain, q.apps, q.habits) })
}

func (w *world) queueNamed(name string) *queue {
	return find(w.queues, func(q *queue) bool { return q.Name == name })
}

// latestDomain has the settings of a view, unless the queue's first are not in it yet.
func (q *queue) latestDomain(view *model.View) model.Domain {
	if domain, _ := view.Domain(q.Domain.Name); domain.Version > q.Domain.Version {
		return domain
	}
	return q.Domain
}

func (q *queue) app(name string) *app {
	return find(q.apps, func(a *app) bool { return a.name == name })
}

func (q *queue) era(interest wire.Interest) *history.App {
	return q.ledger.App(history.Era{App: interest.App, Generation: interest.Generation}, q.app(interest.App).selection.matches)
}

// habits is how a queue's clients behave during the faults. The zero value is plain messages, and consumers that stay as they are.
type habits struct {
	// keys and ids are the numbers of different ones that producers choose from.
	keys, ids int
	urgent    bool
	// scheduleOneIn, unless 0, is how many messages it takes for one to be scheduled. If distant is set, some are not due within the run.
	scheduleOneIn int
	distant       bool
	// stubborn is that some messages are released every time, and poisonings how many more crashes some others will cause.
	stubborn   bool
	poisonings int
	// picky consumers reject many messages.
	picky bool
	// impatient is that the operator answers each release with a retry.
	impatient bool
	// restless consumers change their priority and filter, and pause.
	restless bool
	// deletes is that some messages delete their entry, and awaits that producers wait for the coherent readers.
	deletes, awaits bool
	// bulky is that many messages are so large that a reader needs several pages to catch up.
	bulky bool
}

// settingDraws each draw one thing about a domain. Their times fit into a run.
var settingDraws = []func(*world, *model.Domain){
	func(w *world, d *model.Domain) { d.MaxAttempts = pick(w, 0, 1, 2, 3, 5) },
	func(w *world, d *model.Domain) { d.RetryDelay = pick(w, 0, 20*time.Microsecond, 2*ms) },
	func(w *world, d *model.Domain) { d.AckTimeout = pick(w, 0, 500*ms, time.Minute) },
	func(w *world, d *model.Domain) { d.Ordered = !d.Ordered },
	func(w *world, d *model.Domain) { d.Exclusive = !d.Exclusive },
	func(w *world, d *model.Domain) { d.Spill = !d.Spill },
	func(w *world, d *model.Domain) { d.TTL = pick(w, 0, 300*ms, 2000*ms) },
	func(w *world, d *model.Domain) { d.DeadTTL, d.HasDeadTTL = pick(w, 0, 300*ms, 2000*ms), true },
	func(w *world, d *model.Domain) { d.MaxMessages = pick[int64](w, 0, 5, 30) },
	func(w *world, d *model.Domain) { d.Dedup = pick(w, 0, 200*ms, 2000*ms, time.Minute) },
	func(w *world, d *model.Domain) {
		d.Retain, d.RetainBytes = pick(w, 0, 0, 2000*ms, time.Hour), pick[int64](w, 0, 0, 4<<10)
	},
}

func (w *world) drawSettings(q *queue) {
	for _, draw := range settingDraws {
		if w.oneIn(3) {
			draw(w, &q.Domain)
		}
	}
	// Package admin would refuse this setting.
	if w.shape.firstLevel < model.Level5 {
		q.Domain.DeadTTL, q.Domain.HasDeadTTL = 0, false
	}
	q.Domain.ConfirmAll = w.oneIn(6)
	q.Domain.IdleDelete = pick(w, 0, 300*ms, 1000*ms)
	*q.habits = habits{keys: pick(w, 1, 3, 20), ids: pick(w, 0, 0, 10, 100), urgent: w.oneIn(2), stubborn: w.oneIn(2), picky: w.oneIn(3),
		impatient: w.oneIn(3), poisonings: pick(w, 0, 0, 12), restless: w.oneIn(2), scheduleOneIn: pick(w, 0, 2, 2, 6), distant: w.oneIn(3)}
	w.log("%s has %+v, and %+v", q.Name, q.Domain, *q.habits)
}
