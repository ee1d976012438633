package driver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/renewal"
	"github.com/ramify-mq/ramify/internal/wire"
)

// LocalAddr stands for the server in whose process a connection runs. The dialler's DialFunc must know the way there.
const LocalAddr = "unix://memory"

// Config says how to reach a cluster.
type Config struct {
	// Dialer makes each link, and its Hello must have a Timeout. The connection fills in Addrs, Handle and MayRest.
	Dialer link.Dialer
	// Addrs is the servers to dial, in order of preference. With LearnAddrs, the cluster's other nodes are added as they become known.
	Addrs      []string
	LearnAddrs bool
	// Cluster is the cluster's fingerprint. Connections of one process that have lost the same servers queue up to redial.
	Cluster string
	// Tokens, if set, gives the Hello its token, and renews that. The connection stops it in the end, unless Dial fails.
	Tokens *renewal.Keeper
	// Budget, if set, is that of the server in whose process the connection runs, and is charged for its buffers.
	Budget *budget.Budget
}

// Conn is one connection to a cluster. It is restored after any failure, with all that is open, until Close.
type Conn struct {
	config  Config
	stop    context.CancelFunc
	stopped chan struct{}
	// puts and deliveries are charged for the buffers. Without a budget both are nil, and nothing is counted.
	puts, deliveries *budget.Account
	// unhelpful is a link on which a call has long found no primary.
	unhelpful atomic.Pointer[link.Link]
	// grants are those of the link's token, or nil. They are checked before a queue is opened, which spares the user a queue that is made for nothing.
	grants     atomic.Pointer[model.Grants]
	tokenEnded renewal.Notice
	// hadLease says that a subscriber has been coherent.
	hadLease atomic.Bool
	// consumers counts those that are open. A link without any may rest.
	consumers atomic.Int64
	inbox     inbox
	producers producerPool

	// mu may be taken while an attachment's mutex is held, and never the other way round.
	mu sync.RWMutex
	// link is nil while the connection is being restored. relinked is closed when link or err changes.
	link     *link.Link
	relinked chan struct{}
	// renewing keeps channels from opening while the link's token is being replaced.
	renewing bool
	// err is final, and outage lasts until the next link.
	err, outage error
	// learntAddrs is the cluster's nodes that the configuration does not name.
	learntAddrs []string
	attachments map[string]*attachment
	channels    map[wire.Channel]*attachment
	lastChannel wire.Channel
}

// Dial connects. It keeps trying until ctx ends, or for 10 s if ctx has no deadline. Afterwards ctx has no effect.
func Dial(ctx context.Context, config Config) (*Conn, error) {
	c := &Conn{config: config, stopped: make(chan struct{}), relinked: make(chan struct{}), tokenEnded: renewal.NewNotice(),
		attachments: map[string]*attachment{}, channels: map[wire.Channel]*attachment{}}
	c.inbox = inbox{conn: c, making: make(chan struct{}, 1)}
	c.producers = producerPool{lendable: map[poolKey][]*PooledProducer{}}
	c.config.Dialer.Addrs = c.addrs
	c.config.Dialer.Handle = c.handle
	c.config.Dialer.MayRest = func() bool { return c.consumers.Load() == 0 }
	if config.Budget != nil {
		c.puts, c.deliveries = config.Budget.Account(budget.DoorsIn), config.Budget.Account(budget.DoorsOut)
		c.config.Dialer.Memory.Copies = c.deliveries
		// A batch cache would spend memory to spare a link that crosses no network. Nothing fits in one of this size.
		c.config.Dialer.Hello.BatchCacheBytes = 1
	}
	if config.Tokens != nil {
		c.config.Dialer.Hello.Features = config.Tokens.Features()
	}
	token, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.Background())
	c.stop = stop
	go c.stayConnected(life, token)
	return c, nil
}

// timeout is the silence after which each end gives the link up.
func (c *Conn) timeout() time.Duration { return c.config.Dialer.Hello.Timeout }

// handle is given each frame by the link's readers.
func (c *Conn) handle(l *link.Link, frame wire.Frame) error {
	switch f := frame.(type) {
	case *wire.View:
		if c.config.LearnAddrs {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.learntAddrs = slices.DeleteFunc((*model.View)(f).Addrs(), func(addr string) bool { return slices.Contains(c.config.Addrs, addr) })
		}
	case *wire.Call:
		c.tokenEnded.Take(f)
	case wire.ChannelFrame:
		c.mu.RLock()
		a := c.channels[f.On()]
		c.mu.RUnlock()
		if a == nil {
			return nil
		}
		if c.deliveries != nil && isForSubscribers(f) {
			return a.handleWithinBudget(l, f)
		}
		return a.handle(f)
	}
	return nil
}

// eachAttachment calls do for each attachment, with its mutex held.
func (c *Conn) eachAttachment(do func(*attachment)) {
	c.mu.RLock()
	all := slices.Collect(maps.Values(c.attachments))
	c.mu.RUnlock()
	for _, a := range all {
		a.mu.Lock()
		do(a)
		a.mu.Unlock()
	}
}

// QueueRemoved ends the users of a queue that is known to be removed, without waiting for the server to say so.
func (c *Conn) QueueRemoved(id model.QueueID) {
	c.eachAttachment(func(a *attachment) {
		if a.core.Queue().ID == id {
			a.core.QueueRemoved()
		}
	})
}

// end fails all that is open. The first reason stays.
func (c *Conn) end(reason error) {
	c.mu.Lock()
	c.err = cmp.Or(c.err, reason)
	reason = c.err
	c.signalRelinked()
	c.mu.Unlock()
	c.eachAttachment(func(a *attachment) { a.core.End(reason) })
	c.stop()
}

// Err is nil until the connection has ended for good.
func (c *Conn) Err() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.err
}

// Done is closed when the connection has ended for good.
func (c *Conn) Done() <-chan struct{} { return c.stopped }

// Close closes every user, waits for 10 s at most until their puts and acks are committed, and then closes the link.
func (c *Conn) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	c.inbox.close(ctx)
	var waits []awaitClose
	c.eachAttachment(func(a *attachment) { waits = append(waits, a.beginClosingAll()...) })
	var errs []error
	for _, wait := range waits {
		errs = append(errs, wait(ctx))
	}
	if c.hadLease.Load() {
		c.awaitHeard()
	}
	c.end(leaf.ErrClosed)
	<-c.stopped
	return errors.Join(errs...)
}

// awaitHeard waits until the server has read that the leases are given up, since closing a link drops the frames that wait.
// A call follows them on their lane, so its answer shows that, even though it is a refusal. Without one the leases run out.
func (c *Conn) awaitHeard() {
	c.mu.RLock()
	l := c.link
	c.mu.RUnlock()
	if l != nil {
		ctx, cancel := context.WithTimeout(context.Background(), wire.LeaseLength/2)
		defer cancel()
		_, _ = l.Call(ctx, wire.Call{})
	}
}
