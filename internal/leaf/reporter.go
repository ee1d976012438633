package leaf

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

// group is what the primary delivers to: a consumer with one interest, or a subscription.
type group interface {
	// report adds what has changed. The group's first report on a channel is fresh, and has everything.
	report(into *wire.Report, fresh bool)
	// confirmed says that the primary has all that was reported up to seq.
	confirmed(seq uint64)
	// refused says that the primary will not have the group, which the reporter has already removed.
	refused(wire.Refusal)
	// fail says that the attachment has ended.
	fail(reason error)
}

// reporter tells the primary about an attachment's groups. Reports are numbered through all channels. The first on a channel
// repeats all that was unconfirmed, so its confirmation also stands for every report before it.
type reporter struct {
	host    Host
	channel *channel

	groups    map[wire.GroupID]group
	lastGroup wire.GroupID
	// changed has the groups with something to report, and whether they are new to the channel.
	changed map[wire.GroupID]bool
	// unconfirmed has each group's last report, until that is confirmed.
	unconfirmed map[wire.GroupID]uint64

	sentSeq, confirmedSeq uint64
	// expectedSeq is the latest report that somebody waits for.
	expectedSeq uint64
	// ids is scratch space for sortedIDs.
	ids []wire.GroupID
}

// sortedIDs lists a map's keys in a buffer. It keeps the order of a map out of all that the package does.
func sortedIDs[V any](buffer []wire.GroupID, groups map[wire.GroupID]V) []wire.GroupID {
	buffer = buffer[:0]
	for id := range groups {
		buffer = append(buffer, id)
	}
	slices.Sort(buffer)
	return buffer
}

func (r *reporter) add(g group) wire.GroupID {
	r.lastGroup++
	r.groups[r.lastGroup] = g
	r.changed[r.lastGroup] = true
	return r.lastGroup
}

func (r *reporter) remove(id wire.GroupID) {
	delete(r.groups, id)
	delete(r.changed, id)
	delete(r.unconfirmed, id)
}

// abandon sends a group's last words, and removes it without waiting for the primary.
func (r *reporter) abandon(id wire.GroupID) {
	if r.groups[id] != nil {
		r.sendNow()
		r.remove(id)
	}
}

// nextSeq is the number of the next report.
func (r *reporter) nextSeq() uint64 { return r.sentSeq + 1 }

// touch notes that a group has something to report, and returns the number of the report that will have it.
// A group that has been removed has nothing more to say.
func (r *reporter) touch(id wire.GroupID) (seq uint64) {
	if r.groups[id] == nil {
		return r.sentSeq
	}
	if _, noted := r.changed[id]; !noted {
		r.changed[id] = false
	}
	return r.nextSeq()
}

func (r *reporter) expect(seq uint64) {
	if seq > r.confirmedSeq {
		r.expectedSeq = max(r.expectedSeq, seq)
		r.sendSoon()
	}
}

// sendSoon sends at once if no report is on its way. Otherwise changes gather until that one is confirmed.
func (r *reporter) sendSoon() {
	if r.sentSeq == r.confirmedSeq {
		r.sendNow()
	}
}

func (r *reporter) sendNow() {
	// An empty report is sent if somebody waits for it, whose group may have been refused since.
	if !r.channel.live || len(r.changed) == 0 && r.expectedSeq <= r.sentSeq {
		return
	}
	r.sentSeq++
	report := wire.Report{Channel: r.channel.id, Seq: r.sentSeq}
	r.ids = sortedIDs(r.ids, r.changed)
	for _, id := range r.ids {
		r.groups[id].report(&report, r.changed[id])
		r.unconfirmed[id] = r.sentSeq
	}
	clear(r.changed)
	for _, part := range report.Split() {
		r.channel.link.Send(part)
	}
}

// sendAfresh introduces every group to a new channel. With no group there is nothing to confirm, and every wait is over.
func (r *reporter) sendAfresh() {
	for id := range r.groups {
		r.changed[id] = true
	}
	if len(r.groups) == 0 {
		r.sentSeq++
		r.advance(r.sentSeq)
	}
	r.sendNow()
}

func (r *reporter) confirmed(confirm *wire.Confirm) {
	for _, refusal := range confirm.Refusals {
		if g := r.groups[refusal.Group]; g != nil {
			r.channel.link.Send(&wire.Report{Channel: r.channel.id, Removed: []wire.GroupID{refusal.Group}})
			r.remove(refusal.Group)
			g.refused(refusal)
		}
	}
	if len(confirm.Refusals) > 0 {
		r.sendNow()
	}
	if confirm.Seq > r.confirmedSeq {
		r.advance(min(confirm.Seq, r.sentSeq))
		r.sendSoon()
	}
}

// advance tells the groups and the host that all reports up to seq are confirmed.
func (r *reporter) advance(seq uint64) {
	r.confirmedSeq = seq
	r.ids = sortedIDs(r.ids, r.unconfirmed)
	for _, id := range r.ids {
		if r.unconfirmed[id] <= seq {
			delete(r.unconfirmed, id)
		}
		r.groups[id].confirmed(seq)
	}
	r.host.Changed()
}

func (r *reporter) fail(reason error) {
	for _, id := range sortedIDs(nil, r.groups) {
		r.groups[id].fail(reason)
		r.remove(id)
	}
}
