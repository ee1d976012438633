package demo

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

const (
	newsQueue = "stream/news"
	// newsCount messages are put, with newsPause after each. The proxy is killed after a third, and the primary after two thirds.
	newsCount, newsPause = 900, 3 * time.Millisecond
)

// readership is what all the subscribers of the stream have seen.
type readership struct{ deliveries, misplaced, gaps atomic.Int64 }

// stream kills a proxy and then the primary, while a crowd follows a stream.
func (d *demo) stream(ctx context.Context) error {
	d.heading(ctx, fmt.Sprintf("5. Stream: %s subscribers keep their places while servers are killed under them.", commas(subscribers)))
	crowd, err := d.gatherReaders(ctx)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var seen readership
	finished := make(chan error, 1)
	go func() {
		finished <- load.Each(ctx, subscribers, subscribers, func(ctx context.Context, i int) error { return seen.follow(ctx, crowd[i]) })
	}()
	if err := d.putThroughKills(ctx); err != nil {
		return err
	}
	if err := <-finished; err != nil {
		return err
	}

	deliveries, misplaced, gaps := seen.deliveries.Load(), seen.misplaced.Load(), seen.gaps.Load()
	if err := cmp.Or(
		expect("the number of deliveries", deliveries, newsCount*subscribers),
		expect("the number of messages that were out of place", misplaced, 0),
		expect("the number of gaps", gaps, 0)); err != nil {
		return err
	}
	d.say("   Each got all %s messages: %s deliveries, %d repeated or out of order, %d gaps.", commas(newsCount), commas(deliveries), misplaced, gaps)
	return nil
}

// gatherReaders spreads subscribers over the proxies. Each client has the next proxy to fall back on.
func (d *demo) gatherReaders(ctx context.Context) ([]*client.Subscriber, error) {
	clients := make([]*client.Client, connections)
	for i := range clients {
		addrs := []string{d.cluster.Proxies[i%proxies].Addr, d.cluster.Proxies[(i+1)%proxies].Addr}
		var err error
		if clients[i], err = d.connect(ctx, client.Config{Name: fmt.Sprintf("reader-%d", i+1), Addrs: addrs}); err != nil {
			return nil, err
		}
	}
	crowd := make([]*client.Subscriber, subscribers)
	return crowd, load.Each(ctx, subscribers, 4*connections, func(ctx context.Context, i int) (err error) {
		crowd[i], err = clients[i%connections].Listen(ctx, newsQueue, client.ListenOptions{})
		return err
	})
}

// follow reads up to the last message. Each body is the message's number, so the check does not rest on the broker's offsets.
func (r *readership) follow(ctx context.Context, subscriber *client.Subscriber) error {
	var got int64
	var last uint64
	for event, err := range subscriber.Messages(ctx) {
		if err != nil {
			return fmt.Errorf("a subscriber got %d messages of %d: %w", got, newsCount, err)
		}
		if event.Gap != nil {
			r.gaps.Add(1)
			continue
		}
		got++
		number, _ := binary.Uvarint(event.Body)
		if number != last+1 {
			r.misplaced.Add(1)
		}
		last = number
		if number == newsCount {
			break
		}
	}
	r.deliveries.Add(got)
	return nil
}

// putThroughKills puts the numbered messages, and does not wait for their receipts before a kill.
func (d *demo) putThroughKills(ctx context.Context) error {
	c, err := d.connect(ctx, client.Config{Name: "newsroom"})
	if err != nil {
		return err
	}
	producer, err := c.Producer(ctx, newsQueue, client.ProducerOptions{})
	if err != nil {
		return err
	}
	kills := map[int]func(context.Context, int) error{newsCount / 3: d.killProxy, newsCount * 2 / 3: d.killPrimary}
	for number := 1; number <= newsCount; number++ {
		if _, err := producer.PutAsync(ctx, client.Message{Body: binary.AppendUvarint(nil, uint64(number))}); err != nil {
			return err
		}
		if kill := kills[number]; kill != nil {
			if err := kill(ctx, number); err != nil {
				return err
			}
		}
		time.Sleep(newsPause)
	}
	return producer.Flush(ctx)
}

func (d *demo) killProxy(ctx context.Context, after int) error {
	tree, err := d.cluster.Admin().Tree(ctx, newsQueue)
	if err != nil {
		return err
	}
	proxy, behind := d.cluster.Proxies[0], 0
	for _, group := range hopNamed(tree, proxy.Name).Groups {
		behind += group.Consumers
	}
	proxy.Kill()
	d.say("   After message %d: kill -9 %s, with %s subscribers behind it.", after, proxy.Name, commas(behind))
	return nil
}

func (d *demo) killPrimary(ctx context.Context, after int) error {
	primary, err := d.cluster.Primary(ctx, newsQueue)
	if err != nil {
		return err
	}
	primary.Kill()
	d.say("   After message %d: kill -9 %s, the primary.", after, primary.Name)
	return nil
}
