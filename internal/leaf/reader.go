package leaf

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// ReaderOptions says which messages of a stream or a state queue a Reader wants.
type ReaderOptions struct {
	Topic, Filter string
	// Start says where to begin. With wire.StartAt that is From, whose Origin is zero for a bare offset.
	Start wire.Start
	From  Cursor
	// Rescoped says that From was reached under other grants. The reader then begins with a gap, and the oldest message.
	Rescoped bool
	// Coherent makes writers wait for the reader while it has a lease.
	Coherent bool
	// Window is how much may be on its way or not yet applied, as wire.Span.Cost counts.
	Window int64
}

// Mark is a reader's place after something that its handler was given.
type Mark struct {
	Cursor
	// Items counts the gaps and the runs of messages up to here, and Cost is the credit that they have used.
	Items, Cost int64
}

// ReaderHandler hears what happens to a Reader.
type ReaderHandler interface {
	// Admitted is called once, before any message or gap, with the place at which the reader starts.
	Admitted(Mark)
	// Messages gives some of a span's messages. Their cursors are before.At(offset+1).
	Messages(span *wire.Span, offsets wire.Ranges, before Cursor, after Mark)
	// Gap says that messages are missing. For a state queue, all that came before is to be forgotten, and every entry follows.
	Gap(reason string, after Mark)
	// Following says that all has been given which was stored when the reader last attached, and that it now moves with the head.
	Following()
	// CutOff says that the path to the primary has broken. The reader resumes by itself.
	CutOff()
	// Leased says until when a coherent reader may count itself live. The zero time ends its lease, and that must take effect
	// before the call returns, since writers then stop waiting for it.
	Leased(until time.Time)
	// Instant is the present, by the clock on which leases count.
	Instant() time.Time
	// Ended says that the reader has been refused, or that the attachment has ended.
	Ended(reason error)
}

// Reader follows a stream or a state queue from a place on. It keeps that place itself, and so resumes on any path with no gap and no repeat.
type Reader struct {
	all     *readers
	id      wire.GroupID
	options ReaderOptions
	handler ReaderHandler
	err     error
	stage   readerStage

	// admitted is set once the reader has had a place. given has that place, though not how far the head has since carried it.
	admitted       bool
	given, applied Mark
	// costBefore is given.Cost when the reader was added to the present channel.
	costBefore  int64
	subscribers int
	// changed says that it is in readers.changed, and asking that it is in readers.asking.
	changed, asking bool
	lease           lease
}

// readerStage is what the present channel knows of a reader.
type readerStage uint8

const (
	unannounced readerStage = iota
	announced
	behind
	following
)

// NewReader adds a reader for one subscriber.
func (a *Attachment) NewReader(options ReaderOptions, handler ReaderHandler) (*Reader, error) {
	rs := &a.readers
	if err := a.CheckRoom(wire.Interest{Topic: options.Topic, Filter: options.Filter}); err != nil {
		return nil, err
	}
	if options.From.Origin == (Origin{}) {
		options.From.Origin = a.origin
	}
	if options.From.Name != a.origin.Name {
		return nil, Refusal(model.CodeInvalid, "the cursor belongs to another queue than %s: give one that this queue's messages have carried", a.name)
	}
	rs.lastID++
	r := &Reader{all: rs, id: rs.lastID, options: options, handler: handler, given: Mark{Cursor: options.From}, subscribers: 1}
	rs.add(r)
	return r, nil
}

// Err is why the reader has ended, or nil.
func (r *Reader) Err() error { return r.err }

// Following reports whether the reader moves with the head.
func (r *Reader) Following() bool { return r.stage == following }

// Cursor is the place after all that the handler has been given. It advances through what the filter leaves out.
func (r *Reader) Cursor() Cursor {
	if r.stage == following {
		return r.given.At(r.all.head)
	}
	return r.given.Cursor
}

// SetSubscribers says how many the reader stands for, which is only for an operator's eyes.
func (r *Reader) SetSubscribers(count int) {
	r.subscribers = count
	r.all.touch(r)
	r.all.sendSoon()
}

// Applied says that the application is done with all up to a mark. That gives credit and, if the reader is coherent, lets writers go on.
func (r *Reader) Applied(mark Mark) {
	if r.err != nil || mark.Items <= r.applied.Items {
		return
	}
	r.applied = mark
	r.all.touch(r)
	if r.options.Coherent {
		r.appliedCoherently()
	} else {
		r.all.send()
	}
}

// Close ends the reader. Writers stop waiting for it at once.
func (r *Reader) Close() {
	if r.err != nil {
		return
	}
	r.end(ErrClosed)
	if r.stage != unannounced {
		r.all.removed = append(r.all.removed, r.id)
		r.all.send()
	}
}

func (r *Reader) end(reason error) {
	r.given.Cursor = r.Cursor()
	r.stage = min(r.stage, behind)
	r.err = reason
	r.endLease()
	delete(r.all.byID, r.id)
}

// announcement says where the reader starts on a new channel. A place from before the queue's offsets changed their meaning is void.
func (r *Reader) announcement(origin Origin) wire.NewReader {
	added := wire.NewReader{Reader: r.id, Topic: r.options.Topic, Filter: r.options.Filter, Start: r.options.Start}
	switch {
	case r.hasPlace() && r.given.Origin == origin && !r.options.Rescoped:
		added.Start, added.Place = wire.StartAt, r.given.Place
	case r.hasPlace():
		added.Start = wire.StartOldest
	}
	return added
}

func (r *Reader) hasPlace() bool { return r.admitted || r.options.Start == wire.StartAt }

func (r *Reader) state() wire.ReaderState {
	state := wire.ReaderState{Reader: r.id, Subscribers: r.subscribers, Credit: r.applied.Cost + r.options.Window - r.costBefore}
	if r.options.Coherent && r.applied.Origin == r.all.attachment.origin {
		state.Applied = r.applied.Next
	}
	return state
}

// handle takes an event. An error is a breach of the protocol.
func (r *Reader) handle(event wire.ReaderEvent) error {
	started := r.stage > announced
	switch {
	case event.Kind == wire.ReaderRefused:
		// The server counts a reader until it is removed, even one that it has refused.
		r.all.removed = append(r.all.removed, r.id)
		r.end(FromModel(event.Error))
		r.handler.Ended(r.err)
	case r.stage == announced && event.Kind == wire.ReaderStarted:
		r.start(event.Place)
	case !started:
		return wire.ErrMalformed
	case event.Kind == wire.ReaderFollowing:
		r.stage = following
		r.handler.Following()
		r.renewWhenApplied()
	case event.Kind == wire.ReaderBehind:
		r.stage = behind
		r.given.Cursor = r.given.At(event.Place.Next)
	case event.Kind == wire.ReaderGap:
		r.gap(event.Place, r.all.attachment.whyDiscarded())
	case event.Kind == wire.ReaderLeased:
		r.granted()
	}
	return nil
}

func (a *Attachment) whyDiscarded() string {
	if a.queue.Domain.Mode == model.State {
		return "the subscriber was away for longer than deletes are kept (--retain), so every entry follows"
	}
	return "the subscriber's place is older than what the stream keeps (--retain, --retain-bytes)"
}

func (r *Reader) start(place wire.Place) {
	origin := r.all.attachment.origin
	r.stage = behind
	if !r.hasPlace() {
		r.given.Cursor = Cursor{origin, place}
	}
	if !r.admitted {
		r.admitted = true
		r.handler.Admitted(r.given)
	}
	switch {
	case r.options.Rescoped:
		r.options.Rescoped = false
		r.gap(place, "the topics that the token is granted have changed, so every entry follows")
	case r.given.Origin != origin:
		r.gap(place, "the queue has been purged, made anew, restored or recovered since the subscriber's place")
	}
}

func (r *Reader) gap(place wire.Place, reason string) {
	r.endLease()
	r.stage = behind
	r.given.Cursor = Cursor{r.all.attachment.origin, place}
	r.given.Items++
	r.handler.Gap(reason, r.given)
}

// receive moves the reader to the end of a span that names it.
func (r *Reader) receive(span *wire.Span, offsets wire.Ranges) error {
	before := r.Cursor()
	if r.stage < behind || len(offsets) > 0 && offsets[0].First < before.Next {
		return wire.ErrMalformed
	}
	r.given.Cursor = before.At(span.Covers.End)
	if len(offsets) == 0 {
		return nil
	}
	r.expectApplied()
	r.given.Items++
	r.given.Cost += span.Cost(offsets)
	r.handler.Messages(span, offsets, before, r.given)
	return nil
}

// cutOff keeps the reader's place for the next channel.
func (r *Reader) cutOff() {
	r.given.Cursor = r.Cursor()
	r.stage = unannounced
	r.changed, r.asking = false, false
	r.endLease()
	r.handler.CutOff()
}
