package sim

import (
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// readerPlan is what outlives a restart of a reader.
type readerPlan struct {
	wanted   selection
	from     wire.Start
	coherent bool
	window   int64
	// pace is about the time that the application takes for a message. A fitful one also stalls, and restarts in a snapshot.
	pace   time.Duration
	fitful bool
	// record is nil until the reader has first been admitted. cursor is then the place after what it has applied.
	record *history.Reader
	cursor leaf.Cursor
}

// reader is the part of an application that follows a stream or a state queue, and is its core's leaf.ReaderHandler.
type reader struct {
	*client
	readerPlan
	// core is nil until the queue has been opened.
	core *leaf.Reader
	// inbox has what the core has given and the application has yet to apply. resting says that it will go on later.
	inbox   []readerStep
	resting bool
	// headWhenAsked is the end of the offsets that had receipts when the reader last asked a server for its place.
	headWhenAsked uint64
	leasedUntil   time.Time
}

// readerStep is a message, a gap or the arrival at the head.
type readerStep struct {
	cursor leaf.Cursor
	// message is nil unless the step is one.
	message []byte
	gap     bool
	// mark is set in the last step of something that the core has given.
	mark *leaf.Mark
}

func (w *world) planReader(q *queue) readerPlan {
	choices := selections
	if q.Domain.Mode == model.State {
		choices = entrySelections
	}
	return readerPlan{wanted: pick(w, choices...), from: pick(w, wire.StartOldest, wire.StartOldest, wire.StartNow, wire.StartAt),
		coherent: w.oneIn(2), window: pick[int64](w, 1, 1<<10, 1<<20), pace: pick(w, 0, 0, 2*ms, 30*ms), fitful: w.oneIn(3)}
}

func (c *client) addReader(plan readerPlan) *reader {
	r := &reader{client: c, readerPlan: plan}
	c.readers = append(c.readers, r)
	c.onceOpened(r.open)
	return r
}

func (r *reader) open() {
	options := leaf.ReaderOptions{Topic: r.wanted.topic, Filter: r.wanted.expression, Start: r.from, Coherent: r.coherent, Window: r.window}
	r.headWhenAsked = r.queue.confirmedEnd
	var err error
	if r.record != nil {
		r.counts["readers restarted"]++
		r.counts.countIf(r.cursor.Since > 0, "readers restarted in a snapshot")
		options.Start = wire.StartAt
		options.From, err = leaf.ParseCursor(r.cursor.String())
	} else if r.from == wire.StartAt {
		options.From.Next = r.Uint64N(r.headWhenAsked + 1)
	}
	if err == nil {
		r.core, err = r.attachment.NewReader(options, r)
	}
	if err != nil {
		r.history.Report(breach, "%s cannot add a reader: %v", r.name, err)
	}
}

func (r *reader) placeOf(cursor leaf.Cursor) history.Place {
	return history.Place{Log: r.everyQueue[cursor.Queue-1].log, Generation: cursor.Generation, Place: cursor.Place}
}

// The methods of leaf.ReaderHandler.

func (r *reader) Admitted(mark leaf.Mark) {
	if r.record != nil {
		return
	}
	r.cursor = mark.Cursor
	r.record = r.placeOf(mark.Cursor).Reader(r.newName(r.name+"/reader"), r.wanted.matches)
	switch r.from {
	case wire.StartOldest:
		r.record.BeganAtOldest()
	case wire.StartNow:
		r.checkReachedHead("starts now")
	}
}

func (r *reader) Messages(span *wire.Span, offsets wire.Ranges, before leaf.Cursor, after leaf.Mark) {
	for offset, encoded := range span.Parcel.Messages(offsets) {
		r.inbox = append(r.inbox, readerStep{cursor: before.At(offset + 1), message: encoded})
	}
	r.inbox[len(r.inbox)-1].mark = &after
}

func (r *reader) Gap(_ string, after leaf.Mark) {
	r.counts["gaps of readers"]++
	r.inbox = append(r.inbox, readerStep{cursor: after.Cursor, gap: true, mark: &after})
}

func (r *reader) Following() {
	r.checkReachedHead("has caught up")
	r.inbox = append(r.inbox, readerStep{cursor: r.core.Cursor()})
}

func (r *reader) checkReachedHead(claim string) {
	if next := r.core.Cursor().Next; next < r.headWhenAsked {
		r.history.Report(history.Stale, "a reader at %s %s at offset %d, and the head was at %d when it asked", r.name, claim, next, r.headWhenAsked)
	}
}

func (r *reader) CutOff() {}

func (r *reader) Leased(until time.Time) {
	r.counts.countIf(!until.IsZero(), "leases")
	r.leasedUntil = until
	r.read()
}

func (r *reader) Instant() time.Time { return epoch.Add(r.elapsed()) }

func (r *reader) Ended(reason error) {
	if r.attachment.Err() == nil {
		r.history.Report(breach, "a reader at %s has ended: %v", r.name, reason)
	}
}

func (r *reader) leased() bool { return r.Instant().Before(r.leasedUntil) }

// read is a look into the application's cache, which may come at any moment. It is judged at each that can make it stale.
func (r *reader) read() {
	if r.leased() {
		r.counts["reads of coherent caches"]++
		r.record.Live()
	}
}

// act applies what the core has given, as fast as the application goes.
func (r *reader) act() {
	if r.record == nil || r.core == nil || r.core.Err() != nil {
		return
	}
	for len(r.inbox) > 0 && !r.resting {
		step := r.inbox[0]
		r.inbox = r.inbox[1:]
		r.apply(step)
		if r.fitful && !r.calm && r.cursor.Since > 0 && r.oneIn(8) {
			r.restart(r.spell() / 4)
			return
		}
		r.rest()
	}
	if cursor := r.core.Cursor(); len(r.inbox) == 0 && cursor != r.cursor {
		r.record.Passed(r.placeOf(cursor), r.core.Following())
		r.cursor = cursor
	}
}

func (r *reader) apply(step readerStep) {
	r.cursor = step.cursor
	switch place := r.placeOf(step.cursor); {
	case step.message != nil:
		r.counts["messages read"]++
		r.record.Applied(decodeMessage(step.message), place.Next-1, traitsOf(step.message), place)
	case step.gap:
		r.record.Gap(place)
	default:
		r.record.Passed(place, true)
	}
	r.read()
	if step.mark != nil {
		r.core.Applied(*step.mark)
	}
}

func (r *reader) rest() {
	pause := r.between(0, r.pace)
	if r.fitful && r.oneIn(40) {
		pause = r.spell()
	}
	if r.calm || pause == 0 {
		return
	}
	r.resting = true
	r.after(pause, func() {
		r.resting = false
		r.act()
	})
}

// restart closes the reader, and later starts another from its saved cursor, in the same client.
func (r *reader) restart(absence time.Duration) {
	r.core.Close()
	r.core, r.inbox = nil, nil
	r.after(absence, r.open)
}

// replace has the application go on from its cursor, or makes room for a new one.
func (r *reader) replace() {
	switch {
	case r.core == nil:
	case r.oneIn(2):
		r.restart(r.spell())
	default:
		r.core.Close()
		r.readers = without(r.readers, r)
		r.addReader(r.planReader(r.queue))
	}
}

// unfinished reports whether the reader has yet to reach the head and, if it is coherent, to be live.
func (r *reader) unfinished() bool {
	return r.core == nil || !r.core.Following() || len(r.inbox) > 0 || r.cursor.Next != r.queue.log.Head() || r.coherent && !r.leased()
}

// awaitApplied begins a wait for all that the producer has receipts for. When it returns, every coherent reader is read.
func (p *producer) awaitApplied() {
	q, through := p.queue, p.confirmedEnd
	p.awaitedEnd = through
	p.waits++
	p.core.AwaitApplied(func(err error) {
		p.waits--
		if err != nil {
			return
		}
		p.counts["waits returned"]++
		p.log("%s has waited for all below %d", p.name, through)
		q.log.Awaited(through)
		for _, c := range p.clients {
			for _, r := range c.readers {
				r.read()
			}
		}
	})
}
