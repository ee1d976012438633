package stream

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/routing"
)

const (
	// A channel whose filters match nothing is told where the head is, so that its cursors advance. That happens
	// every progressPerChannel for each channel of the hop, within these bounds.
	progressPerChannel              = time.Millisecond
	soonestProgress, latestProgress = 100 * time.Millisecond, 10 * time.Second

	// readerWork is about what it costs to add, move or remove a reader.
	readerWork = work.Microsecond / 2
	// maxRefusals bounds those of one notice, since each has a text.
	maxRefusals = 1024
)

// channel is what a hop knows of one child that reads, or waits for readers.
type channel struct {
	child   *routing.Child
	readers map[wire.GroupID]*reader
	pulls   []*reader
	// followers counts the readers that are following. withoutLink has those that wait for the link to drain, or is nil.
	followers   int
	withoutLink *btree.BTreeG[*reader]

	ask ask
	// notice gathers what the child is to be told. It goes before any span, and at the end of the flush.
	notice wire.Notice
	// told is the head as the child knows it.
	told uint64
	// targets gathers the readers of the span that is being sent.
	targets []target
	wait    wait
	// leaving has the readers that Detach has yet to remove.
	leaving []*reader
}

// channels has all those of a hop.
type channels struct {
	byChild map[*routing.Child]*channel
	// withNotice has those with something to be told, and backedUp those with readers that wait for the link.
	withNotice, backedUp []*channel
	// progressAt is when those that do not know the head are told, or the zero time.
	progressAt time.Time
}

func (h *Hop) channelOf(child *routing.Child) *channel {
	c := h.channels.byChild[child]
	if c == nil {
		c = &channel{child: child, readers: map[wire.GroupID]*reader{}}
		h.channels.byChild[child] = c
		h.traffic = cmp.Or(child.Traffic, h.traffic)
	}
	return c
}

func (c *channel) sortedReaders() []*reader {
	return slices.SortedFunc(maps.Values(c.readers), bySerial)
}

// FromChild takes a child's frame, as far as the budget goes, and leaves the rest in it. An error is a breach of the protocol.
func (h *Hop) FromChild(child *routing.Child, frame wire.ChannelFrame) (done bool, err error) {
	if child.Closed() {
		return true, nil
	}
	switch f := frame.(type) {
	case *wire.Follow:
		return h.follow(child, f)
	case *wire.Pull:
		return true, h.pull(child, f.Range)
	case *wire.AwaitApplied:
		h.await(child, f.Through)
		return true, nil
	}
	return true, wire.ErrMalformed
}

func (h *Hop) follow(child *routing.Child, f *wire.Follow) (done bool, err error) {
	c := h.channelOf(child)
	if f.Seq != 0 && c.ask.seq != 0 {
		return true, wire.ErrMalformed
	}
	add := func(added wire.NewReader) {
		if c.readers[added.Reader] != nil || added.Relay && (child.Client || len(c.readers) > 0) {
			err = wire.ErrMalformed
		} else {
			h.add(c, added)
		}
	}
	update := func(state wire.ReaderState) {
		if r := c.readers[state.Reader]; r != nil {
			h.update(r, state)
		}
	}
	remove := func(id wire.GroupID) {
		if r := c.readers[id]; r != nil {
			h.remove(r)
		}
	}
	budget := h.slot.Budget()
	done = takeSome(budget, &f.Added, add) && takeSome(budget, &f.States, update) && takeSome(budget, &f.Removed, remove)
	if err != nil {
		return true, err
	}
	if done && f.Seq != 0 {
		h.confirms.add(c, f.Seq)
	}
	return done, nil
}

// takeSome handles the first of a list, as many as the budget allows and at least one, and leaves the rest in it.
func takeSome[T any](budget *work.Budget, list *[]T, handle func(T)) (done bool) {
	for i, item := range *list {
		if i > 0 && budget.Spent() {
			*list = (*list)[i:]
			return false
		}
		budget.Spend(readerWork)
		handle(item)
	}
	*list = nil
	return true
}

func (h *Hop) add(c *channel, added wire.NewReader) {
	var joined *class
	refusal := errTooManyReaders
	if len(c.readers) < wire.MaxGroups {
		joined, refusal = h.classes.join(&h.queue, classKey{added.Topic, added.Filter}, h.slot.Budget())
	}
	if refusal != nil {
		h.addEvent(c, wire.ReaderEvent{Reader: added.Reader, Kind: wire.ReaderRefused, Error: refusal})
		if len(c.notice.Events) >= maxRefusals {
			h.sendNotice(c)
		}
		return
	}
	h.classes.lastSerial++
	r := &reader{channel: c, id: added.Reader, serial: h.classes.lastSerial, class: joined, relay: added.Relay, start: added.Start, place: added.Place}
	c.readers[r.id] = r
	c.ask.starting = append(c.ask.starting, r)
}

var errTooManyReaders = model.Errorf(model.CodeLimit, "one link has %d readers of this queue, which is the limit: use another client", wire.MaxGroups)

func (h *Hop) update(r *reader, state wire.ReaderState) {
	h.classes.subscribers += state.Subscribers - r.subscribers
	r.subscribers = state.Subscribers
	r.credit = state.Credit
	r.applied = min(state.Applied, h.cache.head)
	h.trackLease(r)
	if state.Renew && !r.renewing {
		r.renewing = true
		r.channel.ask.renewing = append(r.channel.ask.renewing, r)
	}
	if r.stage == withoutCredit {
		h.schedule(r)
	}
}

// pull takes a hop's request for a page.
func (h *Hop) pull(child *routing.Child, wanted wire.Range) error {
	c := h.channelOf(child)
	if child.Client || c.followers == 0 || len(c.pulls) >= wire.MaxPulls || wanted.End > h.cache.head {
		return wire.ErrMalformed
	}
	h.classes.lastSerial++
	r := &reader{channel: c, serial: h.classes.lastSerial, place: wire.Place{Next: wanted.First}, pullEnd: wanted.End}
	c.pulls = append(c.pulls, r)
	h.schedule(r)
	return nil
}

// Detach forgets a channel, as far as the budget goes. It must be called until it is done, with no Flush between.
// A client that has closed its own channel has stopped being live first. In any other case the leases run out.
func (h *Hop) Detach(child *routing.Child, closedByClient bool) (done bool) {
	c := h.channels.byChild[child]
	if c == nil {
		return true
	}
	if c.leaving == nil {
		c.leaving = append(c.sortedReaders(), c.pulls...)
	}
	done = takeSome(h.slot.Budget(), &c.leaving, func(r *reader) {
		if !closedByClient {
			h.abandonLease(r)
		}
		h.remove(r)
	})
	if done {
		c.wait = wait{}
		delete(h.channels.byChild, child)
	}
	return done
}

// tell notes an event of a reader, with its present place.
func (h *Hop) tell(r *reader, kind wire.ReaderEventKind) {
	h.addEvent(r.channel, wire.ReaderEvent{Reader: r.id, Kind: kind, Place: r.place})
}

func (h *Hop) addEvent(c *channel, event wire.ReaderEvent) {
	h.expectNotice(c)
	c.notice.Events = append(c.notice.Events, event)
}

func (c *channel) hasNotice() bool { return c.notice.Seq != 0 || len(c.notice.Events) > 0 }

// expectNotice must come before anything is added to a channel's notice.
func (h *Hop) expectNotice(c *channel) {
	if !c.hasNotice() {
		h.channels.withNotice = append(h.channels.withNotice, c)
	}
}

func (h *Hop) sendNotice(c *channel) {
	notice := c.notice
	notice.Channel, notice.Head, notice.Floor = c.child.Channel(), h.cache.head, h.cache.floor
	c.child.Send(&notice)
	c.notice = wire.Notice{}
	c.told = h.cache.head
}

func (h *Hop) sendNotices() {
	for _, c := range h.channels.withNotice {
		if c.hasNotice() {
			h.sendNotice(c)
		}
	}
	h.channels.withNotice = slices.Delete(h.channels.withNotice, 0, len(h.channels.withNotice))
}

// expectProgress is called when the head has moved.
func (h *Hop) expectProgress() {
	if h.channels.progressAt.IsZero() && h.classes.readers > 0 {
		pause := time.Duration(len(h.channels.byChild)) * progressPerChannel
		h.channels.progressAt = h.now.Add(min(max(pause, soonestProgress), latestProgress))
	}
}

// tellProgress tells the head to the channels that follow it and have not been sent it. It returns when to call it again, or the zero time.
func (h *Hop) tellProgress() time.Time {
	if at := h.channels.progressAt; at.IsZero() || h.now.Before(at) {
		return at
	}
	h.channels.progressAt = time.Time{}
	for _, child := range h.router.Children() {
		switch c := h.channels.byChild[child]; {
		case c == nil || c.followers == 0 || c.told == h.cache.head:
		case child.TakesLive(nil):
			h.sendNotice(c)
		default:
			h.expectProgress()
		}
	}
	h.slot.Budget().Spend(work.Items(len(h.router.Children())))
	return h.channels.progressAt
}

// awaitLink lists a reader with its channel, until the link takes more.
func (h *Hop) awaitLink(r *reader) {
	c := r.channel
	if c.withoutLink == nil {
		c.withoutLink = newReaderTree()
		h.channels.backedUp = append(h.channels.backedUp, c)
	}
	c.withoutLink.Set(r)
}

// resumeDrained schedules the readers whose links have drained.
func (h *Hop) resumeDrained() {
	backedUp := h.channels.backedUp
	h.channels.backedUp = nil
	for _, c := range backedUp {
		if c.child.BackedUp() && c.withoutLink.Len() > 0 {
			h.channels.backedUp = append(h.channels.backedUp, c)
			continue
		}
		h.slot.Budget().Spend(readerWork * work.Units(c.withoutLink.Len()))
		for _, r := range c.withoutLink.Items() {
			h.schedule(r)
		}
		c.withoutLink = nil
	}
}
