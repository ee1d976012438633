package client

import (
	"context"
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// group is a consumer with one interest, or the subscribers that want the same, as its attachment sees it. Its methods are called
// with the attachment's mutex held.
type group interface {
	// report adds what has changed. The first report on a channel is fresh, and has everything.
	report(into *wire.Report, fresh bool)
	// confirmed says that the primary has all that was reported up to seq.
	confirmed(seq uint64)
	fail(reason error)
	beginClosing() awaitClose
}

// reporter tells the primary about an attachment's groups.
type reporter struct {
	groups    map[wire.GroupID]group
	lastGroup wire.GroupID
	// changed has the groups with something to report, and whether they are new to the channel.
	changed map[wire.GroupID]bool
	// Reports are numbered through all channels. A fresh one repeats all that was unconfirmed, and so stands for them.
	sentSeq, confirmedSeq uint64
	// unconfirmed has the groups that have reported since the last Confirm that covered everything.
	unconfirmed map[wire.GroupID]uint64
	waiters     []waiter
}

type waiter struct {
	seq  uint64
	done chan struct{}
}

func (a *attachment) checkRoomFor(interest wire.Interest) error {
	if interest.Size() > wire.MaxInterestBytes {
		return refusal(model.CodeBadFilter, "the filter is too long (%d bytes, and %d of topic): the limits are 4 KiB for a filter and 1 KiB for a topic",
			max(len(interest.Filter), len(interest.AppFilter)), len(interest.Topic))
	}
	if len(a.reporter.groups) >= wire.MaxGroups {
		return refusal(model.CodeLimit, "this client has %d consumers of %s, which is the limit: use another client", wire.MaxGroups, a.name)
	}
	return a.err
}

func (r *reporter) add(g group) wire.GroupID {
	if r.groups == nil {
		r.groups, r.changed, r.unconfirmed = map[wire.GroupID]group{}, map[wire.GroupID]bool{}, map[wire.GroupID]uint64{}
	}
	r.lastGroup++
	r.groups[r.lastGroup], r.changed[r.lastGroup] = g, true
	return r.lastGroup
}

func (r *reporter) remove(id wire.GroupID) {
	delete(r.groups, id)
	delete(r.changed, id)
	delete(r.unconfirmed, id)
}

// touch notes that a group has something to report, and returns the number that its report will have at least.
func (r *reporter) touch(id wire.GroupID) (seq uint64) {
	if _, noted := r.changed[id]; !noted {
		r.changed[id] = false
	}
	return r.sentSeq + 1
}

// reportSoon sends at once if no report is on its way. Otherwise changes gather until that one is confirmed.
func (a *attachment) reportSoon() {
	if a.reporter.sentSeq == a.reporter.confirmedSeq {
		a.reportNow()
	}
}

func (a *attachment) reportNow() {
	r := &a.reporter
	// A caller may wait for the next report although its group has been refused since, and has nothing to say.
	if !a.live || len(r.changed) == 0 && !slices.ContainsFunc(r.waiters, func(w waiter) bool { return w.seq > r.sentSeq }) {
		return
	}
	r.sentSeq++
	report := wire.Report{Channel: a.channel, Seq: r.sentSeq}
	for _, id := range slices.Sorted(maps.Keys(r.changed)) {
		r.groups[id].report(&report, r.changed[id])
		r.unconfirmed[id] = r.sentSeq
	}
	clear(r.changed)
	for _, part := range report.Split() {
		a.link.Send(part)
	}
}

func (a *attachment) reportAfresh() {
	r := &a.reporter
	for id := range r.groups {
		r.changed[id] = true
	}
	if len(r.groups) == 0 {
		r.sentSeq++
		r.pass(r.sentSeq)
	}
	a.reportNow()
}

func (a *attachment) confirmed(confirm *wire.Confirm) {
	r := &a.reporter
	for _, refused := range confirm.Refusals {
		if g := r.groups[refused.Group]; g != nil {
			a.link.Send(&wire.Report{Channel: a.channel, Removed: []wire.GroupID{refused.Group}})
			r.remove(refused.Group)
			if own, ok := g.(*consumerGroup); ok {
				own.refused(refused)
			} else {
				g.fail(publicError(refused.Error))
			}
		}
	}
	if len(confirm.Refusals) > 0 {
		a.reportNow()
	}
	if confirm.Seq > r.confirmedSeq {
		r.pass(min(confirm.Seq, r.sentSeq))
		a.reportSoon()
	}
}

func (r *reporter) pass(seq uint64) {
	r.confirmedSeq = seq
	for id, last := range r.unconfirmed {
		if last <= seq {
			delete(r.unconfirmed, id)
		}
		r.groups[id].confirmed(seq)
	}
	r.waiters = slices.DeleteFunc(r.waiters, func(w waiter) bool {
		if w.seq <= seq {
			close(w.done)
		}
		return w.seq <= seq
	})
}

func (r *reporter) fail(reason error) {
	for _, g := range r.groups {
		g.fail(reason)
	}
	for _, w := range r.waiters {
		close(w.done)
	}
	r.waiters = nil
	clear(r.groups)
	clear(r.changed)
	clear(r.unconfirmed)
}

// await reports whether a report was confirmed before ctx or the attachment ended. It releases the mutex meanwhile.
func (a *attachment) await(ctx context.Context, seq uint64) bool {
	r := &a.reporter
	if r.confirmedSeq >= seq || a.err != nil {
		return r.confirmedSeq >= seq
	}
	at := slices.IndexFunc(r.waiters, func(w waiter) bool { return w.seq == seq })
	if at < 0 {
		at, r.waiters = len(r.waiters), append(r.waiters, waiter{seq, make(chan struct{})})
	}
	done := r.waiters[at].done
	a.reportSoon()
	a.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	}
	a.mu.Lock()
	return r.confirmedSeq >= seq
}

// abandon removes a group without waiting for the primary.
func (a *attachment) abandon(id wire.GroupID) {
	if a.reporter.groups[id] != nil {
		a.reportNow()
		a.reporter.remove(id)
	}
}
