package ingress

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
)

const refusalsInFrame = 1024

// channel is what a session knows of one of its channels. The session's mutex guards it.
type channel struct {
	// loop is nil while the queue is looked up.
	loop *runner.Partition
	// endLookUp is set meanwhile. A look-up ends with its channel, so the limit on channels is one on look-ups too.
	endLookUp context.CancelFunc
	rights
	// secret is that of the client's own reply queue, by which the rights of a new token are decided.
	secret string
	// groups has those of a client that count against MaxConsumers.
	groups map[wire.GroupID]struct{}
	// returning is set until the first report of a client that has had the queue open before.
	returning bool
}

func (ss *session) open(f *wire.Open) error {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if _, used := ss.channels[f.Channel]; used {
		return wire.ErrMalformed
	}
	name, _, badName := model.ParseQueueName(f.Queue)
	returning, secret := f.Again, f.Secret
	queue, known := ss.ingress.directory.find(name)
	allowed, forbidden := rightsOf(ss.credential.holder(), f, name)
	c := &channel{rights: allowed, secret: secret, returning: returning}
	switch {
	case badName != nil:
		ss.refuse(f, badName)
	case forbidden != nil:
		ss.refuse(f, forbidden)
	case len(ss.channels) >= wire.MaxChannels:
		ss.refuse(f, model.Errorf(model.CodeLimit, "this link has %d queues open, which is the limit", wire.MaxChannels))
	case known:
		ss.channels[f.Channel] = c
		ss.attach(f.Channel, queue)
	default:
		ctx, cancel := context.WithTimeout(ss.ctx, CallPatience)
		c.endLookUp = cancel
		ss.channels[f.Channel] = c
		ss.proc.Go(func() {
			defer cancel()
			ss.lookUp(ctx, f, c)
		})
	}
	return nil
}

func (ss *session) refuse(f *wire.Open, reason error) {
	ss.link.Send(&wire.Closed{Channel: f.Channel, Error: model.AsError(reason)})
}

func (ss *session) lookUp(ctx context.Context, f *wire.Open, c *channel) {
	queue, err := ss.ingress.config.Calls.OpenQueue(ctx, *f)
	if err == nil {
		ss.ingress.directory.add(queue)
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	c.endLookUp = nil
	switch {
	case ss.channels[f.Channel] != c:
		// The channel has been closed meanwhile.
	case err == nil:
		ss.attach(f.Channel, queue)
	case model.AsError(err).Code == model.CodeUnauthorized:
		// The token that was refused is a proxy's, and the client can go on elsewhere.
		ss.refuse(f, process.ErrStopping)
	default:
		ss.refuse(f, err)
	}
}

// attach posts under the mutex, so that the loop hears of the channel before it hears of its end.
func (ss *session) attach(channel wire.Channel, queue model.Queue) {
	if queue.Domain.Mode.Followed() && !ss.knowsStreams {
		ss.link.Send(&wire.Closed{Channel: channel, Error: model.Errorf(model.CodeVersion,
			"%s has the mode %s, which %s %s is too old to know: upgrade it", queue.Name, queue.Domain.Mode, ss.who.Role, ss.who.Name)})
		return
	}
	who := ss.who
	if ss.doorAt != nil {
		who.Name = ss.doorAt(queue.Name)
	}
	if r := ss.ingress.config.Loops.Partition(queue.Partition); r != nil {
		ss.channels[channel].loop = r
		ss.channels[channel].mode = queue.Domain.Mode
		ss.loops[r] = struct{}{}
		r.Post(func() { r.Core.Attach(ss.link, who, channel, queue) })
	}
}

// screen answers what the token or a limit does not allow, and reports whether the frame is to go on to the loop.
// It answers puts only if it refuses all of the channel's, so that its receipts keep their order. See also rights.refusePut.
func (ss *session) screen(c *channel, frame wire.ChannelFrame) bool {
	switch f := frame.(type) {
	case *wire.Ask:
		if c.noPut != nil {
			// The put is dropped as it comes, so it needs no credit.
			ss.link.Send(&wire.Grant{Channel: f.Channel})
		}
		return c.noPut == nil
	case *wire.Put:
		if c.noPut != nil {
			ss.link.Send(&wire.Receipt{Channel: f.Channel, Tag: f.Tag, Outcome: wire.Refused, Error: c.noPut})
		}
		return c.noPut == nil
	case *wire.Report:
		if len(f.Added)+len(f.Removed) > 0 && ss.isClient() {
			for part := range slices.Chunk(c.screenGroups(f, ss.ingress.quotas), refusalsInFrame) {
				ss.link.Send(&wire.Confirm{Channel: f.Channel, Refusals: part})
			}
		}
	case *wire.Follow:
		if len(f.Added)+len(f.Removed) > 0 && ss.isClient() {
			for part := range slices.Chunk(c.screenReaders(f, ss.ingress.quotas), refusalsInFrame) {
				ss.link.Send(&wire.Notice{Channel: f.Channel, Events: part})
			}
		}
	case *wire.Close:
		ss.forget(f.Channel, c)
	}
	return true
}

// forget gives back all that a channel holds in the session. It is called under the mutex.
func (ss *session) forget(id wire.Channel, c *channel) {
	if c.endLookUp != nil {
		c.endLookUp()
	}
	ss.ingress.quotas.consumers.Free(len(c.groups))
	delete(ss.channels, id)
}

// isClient reports false for a node or a proxy, which has screened its own clients.
func (ss *session) isClient() bool {
	return ss.who.Role != auth.RoleNode && ss.who.Role != auth.RoleProxy
}

// screenGroups confines and counts a report's new groups, and takes out those that the token or the limit refuses.
// The loop ignores all that is said of a group that it does not know.
func (c *channel) screenGroups(report *wire.Report, qs *quotas) (refused []wire.Refusal) {
	admit := c.admitter(qs, !c.returning && !c.retiresGroup(report))
	kept := report.Added[:0]
	for _, added := range report.Added {
		refusal := c.confineGroup(&added.Interest)
		if refusal == nil {
			refusal = admit(added.Group)
		}
		if refusal == nil {
			kept = append(kept, added)
		} else {
			refused = append(refused, wire.Refusal{Group: added.Group, Error: refusal})
		}
	}
	report.Added = kept
	c.release(report.Removed, qs)
	return refused
}

// screenReaders does the same for the readers of a stream or a state queue.
func (c *channel) screenReaders(f *wire.Follow, qs *quotas) (refused []wire.ReaderEvent) {
	admit := c.admitter(qs, !c.returning)
	kept := f.Added[:0]
	for _, added := range f.Added {
		refusal := c.confine(&added.Topic, &added.Filter)
		if refusal == nil {
			refusal = admit(added.Reader)
		}
		if refusal == nil {
			kept = append(kept, added)
		} else {
			refused = append(refused, wire.ReaderEvent{Reader: added.Reader, Kind: wire.ReaderRefused, Error: refusal})
		}
	}
	f.Added = kept
	c.release(f.Removed, qs)
	return refused
}

// admitter returns a function that counts each new group of one frame, or says why it is refused. All after a refusal are refused too.
func (c *channel) admitter(qs *quotas, newcomer bool) func(wire.GroupID) *model.Error {
	var refusal *model.Error
	c.returning = false
	return func(id wire.GroupID) *model.Error {
		if c.has(id) {
			return nil
		}
		if refusal == nil {
			refusal = qs.takeConsumer(newcomer)
		}
		if refusal == nil {
			if c.groups == nil {
				c.groups = map[wire.GroupID]struct{}{}
			}
			c.groups[id] = struct{}{}
		}
		return refusal
	}
}

func (c *channel) release(removed []wire.GroupID, qs *quotas) {
	before := len(c.groups)
	for _, id := range removed {
		delete(c.groups, id)
	}
	qs.consumers.Free(before - len(c.groups))
}

func (c *channel) has(group wire.GroupID) bool {
	_, ok := c.groups[group]
	return ok
}

func (c *channel) retiresGroup(report *wire.Report) bool {
	return slices.ContainsFunc(report.Removed, c.has) ||
		slices.ContainsFunc(report.Demands, func(d wire.Demand) bool { return d.Consumers == 0 && c.has(d.Group) })
}

// A directory remembers at least this many of the latest queues, and at most twice as many.
const directoryQueues = 1 << 15

// directoryLife is how long a name may go on meaning a queue that has been replaced.
const directoryLife = 3 * time.Second

// directory spares the topology a question for each of the many clients that open a queue, or come back to it.
type directory struct {
	mu            sync.Mutex
	latest, older map[string]listing
}

type listing struct {
	queue model.Queue
	at    time.Time
}

func (d *directory) find(name string) (model.Queue, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	found, ok := d.latest[name]
	if !ok {
		found, ok = d.older[name]
	}
	return found.queue, ok && time.Since(found.at) < directoryLife
}

func (d *directory) add(queue model.Queue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.latest == nil || len(d.latest) >= directoryQueues {
		d.latest, d.older = map[string]listing{}, d.latest
	}
	d.latest[queue.Name] = listing{queue, time.Now()}
}

func (d *directory) clear() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.latest, d.older = nil, nil
}
