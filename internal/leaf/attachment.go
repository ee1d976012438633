package leaf

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Link is the sending side of a connection. Links are compared, so each is a pointer.
type Link = link.Sender

// Host gives an Attachment the time, chance and a link, and hears what concerns the attachment as a whole.
type Host interface {
	// Now is the time since any fixed moment in the past.
	Now() time.Duration
	// Random is a random number, for producer IDs and for jitter.
	Random() uint64
	// WakeAt asks for a call of Tick at that time. It replaces the earlier request, and a needless Tick is harmless.
	WakeAt(time.Duration)
	// NewChannel returns the present link and an unused channel on it. The link is nil if there is none.
	NewChannel() (Link, wire.Channel)
	// ChannelClosed says that the attachment wants no more frames of a channel.
	ChannelClosed(wire.Channel)
	// Changed says that the queue has become known, that a report has been confirmed, or that the attachment has ended.
	Changed()
	// Broadcast passes on messages of a broadcast. [Attachment.Subscriber] finds whom each of the frame's targets is for.
	Broadcast(*wire.Deliver)
}

// Attachment is a client's one way to a queue, which all its producers, consumers and subscriptions there share.
// It outlives its channels: when a path breaks it opens a new one, and reports and resends everything on that.
// Users are added only once the queue is known.
type Attachment struct {
	host Host
	name string
	// secret proves that a reply queue is this client's own.
	secret string
	// timeout is the silence after which the broker gives this client's messages to others.
	timeout time.Duration
	queue   model.Queue
	level   model.Level
	// origin is for the cursors of a stream or a state queue.
	origin Origin
	err    error

	channel  channel
	outage   outage
	reporter reporter
	readers  readers
	waits    appliedWaits
	alarm    alarm

	producers []*Producer
	consumers []*Consumer
}

// New makes an attachment, which does nothing until Open. The secret is empty but for the client's own reply queue.
func New(host Host, name, secret string, timeout time.Duration) *Attachment {
	a := &Attachment{host: host, name: name, secret: secret, timeout: timeout, alarm: alarm{host: host}}
	a.readers.attachment = a
	a.reporter = reporter{host: host, channel: &a.channel,
		groups: map[wire.GroupID]group{}, changed: map[wire.GroupID]bool{}, unconfirmed: map[wire.GroupID]uint64{}}
	return a
}

// Queue is what the primary last said of the queue. Its ID is 0 until the first channel has opened.
func (a *Attachment) Queue() *model.Queue { return &a.queue }

// Level is that of a priority or a fan-out queue's partition. It is 0 if some server on the path is too old to pass it on.
func (a *Attachment) Level() model.Level { return a.level }

// Live reports whether the path to the queue's primary is up.
func (a *Attachment) Live() bool { return a.channel.live }

// Err is why the attachment has ended, or nil.
func (a *Attachment) Err() error { return a.err }

// Confirmed is the number of the last report that the primary has confirmed.
func (a *Attachment) Confirmed() uint64 { return a.reporter.confirmedSeq }

// Expect says that somebody waits for a report to be confirmed. It is sent as soon as no other is on its way.
func (a *Attachment) Expect(seq uint64) { a.reporter.expect(seq) }

// Report sends what the groups have to say, without waiting for earlier reports to be confirmed.
func (a *Attachment) Report() { a.reporter.sendNow() }

// CheckRoom returns why the attachment cannot have another group with that interest, or nil.
func (a *Attachment) CheckRoom(interest wire.Interest) error {
	if interest.Size() > wire.MaxInterestBytes {
		return Refusal(model.CodeBadFilter, "the filter is too long (%d bytes, and %d of topic): the limits are 4 KiB for a filter and 1 KiB for a topic",
			max(len(interest.Filter), len(interest.AppFilter)), len(interest.Topic))
	}
	if len(a.reporter.groups)+len(a.readers.byID) >= wire.MaxGroups {
		return Refusal(model.CodeLimit, "this client has %d consumers of %s, which is the limit: use another client", wire.MaxGroups, a.name)
	}
	return a.err
}

// Tick does all that is due by now.
func (a *Attachment) Tick() {
	now := a.host.Now()
	if a.err != nil || a.alarm.at == 0 || now < a.alarm.at {
		return
	}
	// The alarm is set again by asking due about every deadline.
	a.alarm.at = 0
	if a.alarm.due(&a.outage.reopenAt, now) {
		a.Open()
	}
	if a.alarm.due(&a.outage.lapseAt, now) {
		a.dropHoldings()
	}
	a.readers.tick(now)
	for _, p := range a.producers {
		p.expire(now)
	}
	for s := range a.attachedConsumers {
		if a.alarm.due(&s.acks.checkAt, now) {
			s.timeOutAcks(now)
		}
		if a.alarm.due(&s.polls.surplusUntil, now) {
			s.returnSurplus()
		}
	}
}

// End ends the attachment and all its users. The first reason stays.
func (a *Attachment) End(reason error) {
	if a.err != nil {
		return
	}
	a.err = reason
	a.closeChannel()
	for _, p := range a.producers {
		p.fail(reason)
	}
	a.reporter.fail(reason)
	a.readers.fail(reason)
	a.waits.finish(0, reason)
	a.host.Changed()
}

// QueueRemoved ends the attachment, because its queue no longer exists.
func (a *Attachment) QueueRemoved() {
	a.End(Refusal(model.CodeNotFound, "queue %s has been removed", a.name))
}

func (a *Attachment) attachedConsumers(yield func(*Consumer) bool) {
	for _, s := range a.consumers {
		if s.Attached() && !yield(s) {
			return
		}
	}
}

// minTickGap is the least time for which a tick sets the alarm again. Each tick looks at every user of the attachment,
// so deadlines that lie close together must share one.
const minTickGap = 10 * time.Millisecond

// alarm has the host call Tick by the earliest of an attachment's deadlines. A deadline of 0 is none.
// To clear or postpone a deadline costs nothing, since the alarm then merely rings too early.
type alarm struct {
	host Host
	at   time.Duration
}

// set makes sure that the alarm rings no later than a deadline, and returns that deadline.
func (a *alarm) set(deadline time.Duration) time.Duration {
	if a.at == 0 || deadline < a.at {
		a.at = deadline
		a.host.WakeAt(deadline)
	}
	return deadline
}

// due reports whether a deadline has come, and then clears it. It sets the alarm for one that has not.
func (a *alarm) due(deadline *time.Duration, now time.Duration) bool {
	switch {
	case *deadline == 0:
		return false
	case *deadline > now:
		a.set(max(*deadline, now+minTickGap))
		return false
	}
	*deadline = 0
	return true
}
