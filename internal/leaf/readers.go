package leaf

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// maxAnnouncedBytes bounds the new readers of one frame.
	maxAnnouncedBytes = wire.MaxControlFrame / 4
	// gatherFor is how long news that is not urgent waits for more.
	gatherFor = 5 * time.Millisecond
)

// readers speaks for an attachment's readers to the server.
type readers struct {
	attachment *Attachment
	byID       map[wire.GroupID]*Reader
	lastID     wire.GroupID
	// head is the server's, as the present channel last told it.
	head uint64

	// asking has the readers that wait to be announced or to ask for a lease. Both need an answer, and only one question
	// is on its way at a time: the one numbered seq, unless that has been answered.
	asking        []*Reader
	seq, answered uint64
	// changed and removed have what else there is to say. sendAt is when that goes, at the latest.
	changed []*Reader
	removed []wire.GroupID
	sendAt  time.Duration

	coherence coherence
}

func (rs *readers) sorted(yield func(*Reader) bool) {
	for _, id := range sortedIDs(nil, rs.byID) {
		if r := rs.byID[id]; r != nil && !yield(r) {
			return
		}
	}
}

func (rs *readers) add(r *Reader) {
	if rs.byID == nil {
		rs.byID = map[wire.GroupID]*Reader{}
	}
	rs.byID[r.id] = r
	if r.options.Coherent {
		rs.addCoherent(r)
	}
	rs.ask(r)
	rs.send()
}

func (rs *readers) ask(r *Reader) {
	if !r.asking && rs.attachment.channel.live {
		r.asking = true
		rs.asking = append(rs.asking, r)
	}
}

func (rs *readers) touch(r *Reader) {
	if !r.changed && r.stage != unannounced {
		r.changed = true
		rs.changed = append(rs.changed, r)
	}
}

func (rs *readers) sendSoon() {
	if a := rs.attachment; rs.sendAt == 0 {
		rs.sendAt = a.alarm.set(a.host.Now() + gatherFor)
	}
}

// send says all that can be said now.
func (rs *readers) send() {
	c := &rs.attachment.channel
	if !c.live {
		return
	}
	f := &wire.Follow{Channel: c.id, Removed: rs.removed}
	if rs.seq == rs.answered {
		rs.addQuestions(f)
	}
	for _, r := range rs.changed {
		if r.changed && r.err == nil {
			f.States = append(f.States, r.state())
		}
		r.changed = false
	}
	rs.changed = slices.Delete(rs.changed, 0, len(rs.changed))
	rs.removed = nil
	if len(f.States)+len(f.Removed) > 0 {
		c.link.Send(f)
	}
}

// addQuestions announces the readers that wait, and asks for their leases.
func (rs *readers) addQuestions(f *wire.Follow) {
	for size := 0; len(rs.asking) > 0 && size < maxAnnouncedBytes; rs.asking = rs.asking[1:] {
		r := rs.asking[0]
		rs.asking[0] = nil
		r.asking, r.changed = false, false
		if r.err != nil {
			continue
		}
		if r.stage == unannounced {
			r.stage = announced
			r.costBefore = r.given.Cost
			f.Added = append(f.Added, r.announcement(rs.attachment.origin))
			size += 64 + len(r.options.Topic) + len(r.options.Filter)
		}
		state := r.state()
		state.Renew = r.askForLease()
		f.States = append(f.States, state)
	}
	if len(f.States) > 0 {
		rs.seq++
		f.Seq = rs.seq
	}
}

// notice takes the server's word. An error is a breach of the protocol.
func (rs *readers) notice(f *wire.Notice) error {
	if f.Seq != 0 && f.Seq != rs.seq {
		return wire.ErrMalformed
	}
	for _, event := range f.Events {
		if r := rs.byID[event.Reader]; r != nil {
			if err := r.handle(event); err != nil {
				return err
			}
		}
	}
	rs.head = max(rs.head, f.Head)
	rs.answered = max(rs.answered, f.Seq)
	if len(rs.asking)+len(rs.removed) > 0 {
		rs.send()
	}
	return nil
}

// span gives each reader its messages. An error is a breach of the protocol.
func (rs *readers) span(f *wire.Span) error {
	for _, target := range f.Targets {
		if r := rs.byID[target.Reader]; r != nil {
			if err := r.receive(f, target.Offsets); err != nil {
				return err
			}
		}
	}
	if f.Kind == wire.SpanHead {
		rs.head = f.Covers.End
	}
	return nil
}

// cutOff forgets the channel. It must come before the server is told that the channel is closed, since that ends the leases there.
func (rs *readers) cutOff() {
	for r := range rs.sorted {
		r.cutOff()
	}
	rs.asking, rs.changed, rs.removed = nil, nil, nil
	rs.head, rs.answered = 0, rs.seq
}

// resume announces every reader to a new channel.
func (rs *readers) resume() {
	for r := range rs.sorted {
		rs.ask(r)
	}
	rs.send()
}

func (rs *readers) tick(now time.Duration) {
	rs.tickLeases(now)
	if rs.attachment.alarm.due(&rs.sendAt, now) {
		rs.coherence.endBurst()
		rs.send()
	}
}

func (rs *readers) fail(reason error) {
	for r := range rs.sorted {
		r.end(reason)
		r.handler.Ended(reason)
	}
}
