package demo

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

const (
	pricesQueue              = "broadcast/prices"
	subscribers, connections = 5000, 50
)

var broadcastPlan = load.Plan{Sharing: load.Everyone, Duration: 4 * time.Second, Size: 128, Window: 4096}

// broadcast sends to a crowd as fast as the slowest of it can read.
func (d *demo) broadcast(ctx context.Context) error {
	d.heading(ctx, fmt.Sprintf("4. Broadcast: %s subscribers on %d connections, at full speed for %.0f seconds.",
		commas(subscribers), connections, broadcastPlan.Duration.Seconds()))
	crowd, err := d.gatherCrowd(ctx)
	if err != nil {
		return err
	}
	primary, err := d.cluster.Primary(ctx, pricesQueue)
	if err != nil {
		return err
	}
	c, err := d.dial(ctx, "ticker", primary)
	if err != nil {
		return err
	}
	producer, err := bench.NewProducer(ctx, c, pricesQueue)
	if err != nil {
		return err
	}
	result, err := load.Run(ctx, broadcastPlan, producer, crowd)
	if err = cmp.Or(err, result.Err()); err != nil {
		return err
	}

	tree, err := d.cluster.Admin().Tree(ctx, pricesQueue)
	if err != nil {
		return err
	}
	var copies uint64
	branches, messages := 0, int(result.Messages)
	for _, child := range tree.Children {
		copies += child.Link.Bodies
		if len(child.Groups) > 0 {
			branches++
		}
	}
	if err := cmp.Or(
		expect("the number of deliveries", result.Deliveries, messages*subscribers),
		expect("the number of copies that left the primary", copies, messages*branches)); err != nil {
		return err
	}
	d.say("   %s messages made %s deliveries, %.1f million a second, all in order and none missing.",
		commas(messages), commas(result.Deliveries), float64(result.Deliveries)/result.Elapsed.Seconds()/1e6)
	d.say("   Only %s copies left the primary: %d for each message, not %s.", commas(copies), copies/result.Messages, commas(subscribers))
	return nil
}

func (d *demo) gatherCrowd(ctx context.Context) ([]load.Consumer, error) {
	clients := make([]*client.Client, connections)
	for i := range clients {
		var err error
		if clients[i], err = d.dial(ctx, fmt.Sprintf("crowd-%d", i+1), d.cluster.Proxies[i%proxies]); err != nil {
			return nil, err
		}
	}
	crowd := make([]load.Consumer, subscribers)
	return crowd, load.Each(ctx, subscribers, 4*connections, func(ctx context.Context, i int) (err error) {
		crowd[i], err = bench.Listen(ctx, clients[i%connections], pricesQueue, client.ListenOptions{})
		return err
	})
}
