package ws

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/door"
)

const (
	defaultWindowBytes = 8 << 20
	minSecretBytes     = 16
	maxSecretBytes     = 64
	maxDelay           = 24 * time.Hour
)

// consumer is a subscription that takes messages and settles them. A goroutine of its own passes them on.
type consumer struct {
	conn          *conn
	id            uint64
	queue, secret string
	cancel        context.CancelFunc
	// forwarder is nil until the primary knows of the consumer. stopped is closed when its goroutine has ended.
	forwarder atomic.Pointer[driver.Forwarder]
	stopped   chan struct{}
	// lastChange is closed when the latest change has been answered, or is nil. It belongs to the reader.
	lastChange chan struct{}
}

func (c *conn) consume(r *request) error {
	allowed := c.user.allowance
	s := &consumer{conn: c, id: r.id, queue: r.text("queue"), secret: r.text("secret"), stopped: make(chan struct{})}
	options := driver.ForwardOptions{Secret: s.secret, Since: r.since(), Prefetches: r.flag("prefetch"), Account: c.out.account}
	options.ConsumerOptions = leaf.ConsumerOptions{App: r.text("app"), AppFilter: r.text("app_filter"), Dead: r.flag("dead"),
		Paused: r.flag("paused"), WindowBytes: min(defaultWindowBytes, allowed.windowBytes)}
	r.changeOfOptions(allowed)(&options.ConsumerOptions)
	r.need("id")
	switch {
	case s.secret == "":
		r.need("queue")
	case s.queue != "" || len(s.secret) < minSecretBytes || len(s.secret) > maxSecretBytes:
		r.fail(`a "secret" has %d to %d bytes, and takes the place of "queue"`, minSecretBytes, maxSecretBytes)
	default:
		s.queue = model.ReplyQueueOf(s.secret)
	}
	if !c.checkUnused(r.id) {
		return nil
	}
	token := c.user.token
	if err := cmp.Or(r.check(), s.recheck(token)); err != nil {
		return err
	}
	s.queue, _, _ = model.ParseQueueName(s.queue)
	ctx, cancel := context.WithCancel(c.life)
	s.cancel = cancel
	if err := c.add(s); err != nil {
		cancel()
		return err
	}
	c.countConsumers(1)
	c.tasks.Go(func() {
		err := s.run(ctx, token, options)
		close(s.stopped)
		if ctx.Err() == nil {
			c.endSubscription(s, s.id, err)
		}
	})
	return nil
}

// since reads when a consumer was first opened. It is text, since not every language counts so far.
func (r *request) since() time.Time {
	text := r.text("since")
	if text == "" {
		return time.Now()
	}
	nanoseconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil || nanoseconds <= 0 {
		r.fail(`"since" must be given as it was received`)
	}
	return time.Unix(0, nanoseconds)
}

// changeOfOptions takes the options that a consumer can change, and returns what sets those that are given.
func (r *request) changeOfOptions(allowed *allowance) func(*leaf.ConsumerOptions) {
	topic, filter, priority := r.text("topic"), r.text("filter"), r.integer("priority", math.MinInt32, math.MaxInt32)
	window, windowBytes := r.integer("window", 0, int64(allowed.window)), r.integer("window_bytes", 0, int64(allowed.windowBytes))
	hasTopic, hasFilter, hasPriority := r.has("topic"), r.has("filter"), r.has("priority")
	return func(o *leaf.ConsumerOptions) {
		if hasTopic {
			o.Topic = topic
		}
		if hasFilter {
			o.Filter = filter
		}
		if hasPriority {
			o.Priority = int(priority)
		}
		o.Window, o.WindowBytes = cmp.Or(int(window), o.Window), cmp.Or(int(windowBytes), o.WindowBytes)
	}
}

func (s *consumer) number() uint64 { return s.id }

func (s *consumer) recheck(token *door.Token) error { return token.CheckConsume(s.queue, s.secret) }

// run opens the consumer, and passes its messages on until it or ctx ends.
func (s *consumer) run(ctx context.Context, token *door.Token, options driver.ForwardOptions) error {
	opening, cancel := context.WithTimeout(ctx, brokerPatience)
	defer cancel()
	forwarder, err := token.Forwarder(opening, s.queue, options)
	if err != nil {
		return err
	}
	s.forwarder.Store(forwarder)
	s.conn.send(&okFrame{Op: "ok", ID: s.id, Queue: s.queue, Since: strconv.FormatInt(options.Since.UnixNano(), 10)})
	return forwarder.Run(ctx, func(news *driver.News) {
		s.pass(news)
		s.conn.out.awaitRoom(ctx)
	})
}

func (s *consumer) pass(news *driver.News) {
	c := s.conn
	if news.Live != nil {
		c.send(&liveFrame{Op: "live", ID: s.id, Live: *news.Live})
	}
	if len(news.Lost) > 0 {
		c.send(&lostFrame{Op: "lost", ID: s.id, Tags: news.Lost})
	}
	if len(news.Deliveries) == 0 {
		return
	}
	out := c.format.beginMessages(nil, messagesHead{op: "deliveries", id: s.id, timed: news.Timed, count: len(news.Deliveries)})
	for i := range news.Deliveries {
		d := &news.Deliveries[i]
		if i > 0 {
			out = append(out, c.format.separator()...)
		}
		replyTo := replyToOf(&d.Message)
		if s.secret != "" {
			replyTo = d.ReplyTo.String()
		}
		out = c.format.appendDelivery(out, d, replyTo)
	}
	out = c.format.endMessages(out)
	payload := newPayload()
	defer payload.free()
	payload.share(out, budget.NewBlock(cap(out)))
	c.out.add(c.format.opCode(), payload)
}

func (s *consumer) close(how ending, closed func(error)) {
	s.cancel()
	s.conn.countConsumers(-1)
	s.conn.tasks.Go(func() {
		<-s.stopped
		var err error
		if forwarder := s.forwarder.Load(); forwarder != nil {
			if how == vanished {
				forwarder.Crash()
			}
			err = forwarder.Close()
		}
		if closed != nil {
			closed(err)
		}
	})
}
