package edge

import (
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

const (
	// parallelDials bounds the users of one load process that wait for a welcome.
	parallelDials = 64
	// retryPause is the longest pause of a user that every proxy has refused.
	retryPause = time.Second
	// patience is how long a run goes without a delivery before the rest counts as missing.
	patience = time.Minute
)

// share is the order for one load process, which has its own users and puts their messages.
type share struct {
	Index, Users, Rate int
	Duration           time.Duration
	Issuer             Issuer
	AdminToken         string
	URLs               [Proxies]string
}

// outcome is what a load process says when all its users are connected, and again at the end.
type outcome struct {
	// Held counts the users at each proxy.
	Held            [Proxies]int
	LostConnections int
	// CaughtUp is when a user that had lost its connection last got a frame before it was live.
	CaughtUp time.Time
	Result   load.Result
}

// crowd is the users of one load process.
type crowd struct {
	share
	// dialing has an element for each user that is reconnecting.
	dialing chan struct{}

	mu      sync.Mutex
	outcome outcome
}

// RunShare is a load process. It reads its share, connects, answers, waits for the word to start, runs, and answers again.
func RunShare(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	orders, answers := gob.NewDecoder(in), gob.NewEncoder(out)
	c := &crowd{dialing: make(chan struct{}, parallelDials)}
	if err := orders.Decode(&c.share); err != nil {
		return fmt.Errorf("reading the share of a load process: %w", err)
	}
	admin, err := client.Dial(ctx, client.Config{Token: c.AdminToken})
	if err != nil {
		return err
	}
	defer admin.Close()
	producer, err := admin.Producer(ctx, queue, client.ProducerOptions{})
	if err != nil {
		return err
	}

	consumers := make([]load.Consumer, c.Users)
	err = load.Each(ctx, c.Users, parallelDials, func(_ context.Context, user int) (err error) {
		consumers[user], err = c.connect(ctx, hangUp, user)
		return err
	})
	if err != nil {
		return err
	}
	if err := answers.Encode(c.note(func(*outcome) {})); err != nil {
		return err
	}
	if err := orders.Decode(new(bool)); err != nil {
		return err
	}

	plan := load.Plan{Sharing: load.Addressed, Duration: c.Duration, Size: bodyBytes, Rate: c.Rate, Patience: patience}
	result, err := load.Run(ctx, plan, addresser{producer, c.share}, consumers)
	if err != nil {
		return err
	}
	return answers.Encode(c.note(func(o *outcome) { o.Result = result }))
}

// note changes the outcome, and returns it.
func (c *crowd) note(change func(*outcome)) outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.outcome)
	return c.outcome
}

// number is a user's among those of all load processes.
func (s share) number(user int) int { return s.Index*s.Users + user }

func (s share) topic(user int) string { return fmt.Sprint("user.", s.number(user)) }

func (s share) endpoint(proxy int) Endpoint {
	return Endpoint{URL: s.URLs[proxy], Source: net.IPv4(127, 0, 0, byte(2+s.Index))}
}

// connect subscribes a user to the whole stream. Only its grant keeps the messages of others from it.
func (c *crowd) connect(ctx context.Context, hangUp func(), user int) (load.Consumer, error) {
	token, err := c.Issuer.Token(c.number(user), queue+"?topic="+c.topic(user))
	if err != nil {
		return nil, err
	}
	l, proxy := &Listener{Token: token, Queue: queue}, user%Proxies
	if err := l.Listen(ctx, c.endpoint(proxy)); err != nil {
		return nil, fmt.Errorf("connecting user %d: %w", c.number(user), err)
	}
	c.note(func(o *outcome) { o.Held[proxy]++ })
	return Follow(hangUp, func(tally func() *load.Tally) error { return c.stay(ctx, l, proxy, tally) }), nil
}

// stay listens until ctx ends, and resumes whenever the connection is lost.
func (c *crowd) stay(ctx context.Context, l *Listener, proxy int, tally func() *load.Tally) error {
	for {
		var err error
		for err == nil && !l.live {
			if err = l.step(tally); err == nil {
				c.note(func(o *outcome) { o.CaughtUp = time.Now() })
			}
		}
		if err == nil {
			_ = l.Loop(tally)
		}
		if ctx.Err() != nil {
			return nil
		}
		c.note(func(o *outcome) { o.Held[proxy], o.LostConnections = o.Held[proxy]-1, o.LostConnections+1 })
		if proxy, err = c.reconnect(ctx, l, proxy); err != nil {
			return err
		}
		c.note(func(o *outcome) { o.Held[proxy]++ })
	}
}

// reconnect tries the other proxies in a random order, and the lost one only when they have all refused.
func (c *crowd) reconnect(ctx context.Context, l *Listener, lost int) (proxy int, err error) {
	c.dialing <- struct{}{}
	defer func() { <-c.dialing }()
	for ctx.Err() == nil {
		for _, other := range append(rand.Perm(Proxies-1), Proxies-1) {
			proxy = (lost + 1 + other) % Proxies
			if l.connect(ctx, c.endpoint(proxy)) == nil {
				return proxy, nil
			}
		}
		time.Sleep(rand.N(retryPause))
	}
	return 0, ctx.Err()
}

// addresser puts message n on the topic of user n, modulo their number.
type addresser struct {
	*client.Producer
	share share
}

func (a addresser) Put(ctx context.Context, seq uint64, body []byte) error {
	_, err := a.PutAsync(ctx, client.Message{Topic: a.share.topic(int(seq % uint64(a.share.Users))), Body: body})
	return err
}
