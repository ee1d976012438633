//go:build unix

package chaos

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/program"
)

const (
	fewMessages = 20
	// bulkQueues is enough for every partition to fill segments.
	bulkQueues = 12
	bulkBytes  = 128 << 10
)

var errands = map[string]func(context.Context, visit) error{
	"new queue": withClient(func(ctx context.Context, v visit, c *client.Client) error {
		return v.putAndTake(ctx, c, fmt.Sprint("brief/q", v.number), 100, client.ConsumerOptions{}, (*client.Delivery).Ack)
	}),
	"bulk": withClient(func(ctx context.Context, v visit, c *client.Client) error {
		return v.putAndTake(ctx, c, fmt.Sprint("single/bulk", v.number%bulkQueues), bulkBytes, client.ConsumerOptions{}, (*client.Delivery).Ack)
	}),
	"keys, retries and dead letters": withClient(func(ctx context.Context, v visit, c *client.Client) error {
		return v.putAndTake(ctx, c, "keyed/work", 100, client.ConsumerOptions{Filter: v.filter()}, func(d *client.Delivery) {
			[]func(){d.Ack, d.Release, func() { d.Reject("unwanted") }}[d.Offset%3]()
		})
	}),
	"new app": withClient(replayAsNewApp),
	"listen":  withClient(listenOnce),
	"request": withClient(requestOnce),
	"crash":   withClient(crashWhileHolding),
	"HTTP":    leaseOverHTTP,
	"events":  listenOverHTTP,
	"Redis":   listenOverRedis,
}

// withClient leaves it to the client's Close to end all that the errand has opened.
func withClient(errand func(context.Context, visit, *client.Client) error) func(context.Context, visit) error {
	return func(ctx context.Context, v visit) error {
		c, err := client.Dial(ctx, client.Config{Token: v.cluster.AdminToken, Addrs: []string{v.address()}, Name: fmt.Sprint("visitor-", v.number)})
		if err != nil {
			return err
		}
		defer c.Close()
		return errand(ctx, v, c)
	}
}

func (v visit) filter() string { return fmt.Sprint("visit == ", v.number) }

func (v visit) put(ctx context.Context, c *client.Client, queue string, size int) error {
	p, err := c.Producer(ctx, queue, client.ProducerOptions{})
	if err != nil {
		return err
	}
	for i := range fewMessages {
		name := fmt.Sprint(v.number, "-", i)
		m := client.Message{Body: make([]byte, size), Key: name, ID: name, Props: client.Props{"visit": v.number}}
		if _, err := p.PutAsync(ctx, m); err != nil {
			return err
		}
	}
	return p.Flush(ctx)
}

func (v visit) putAndTake(ctx context.Context, c *client.Client, queue string, size int, options client.ConsumerOptions, settle func(*client.Delivery)) error {
	if err := v.put(ctx, c, queue, size); err != nil {
		return err
	}
	consumer, err := c.Consumer(ctx, queue, options)
	if err != nil {
		return err
	}
	taken := 0
	for d, err := range consumer.Messages(ctx) {
		if err != nil {
			return err
		}
		settle(d)
		taken++
		if taken == fewMessages {
			return nil
		}
	}
	return ctx.Err()
}

func replayAsNewApp(ctx context.Context, v visit, c *client.Client) error {
	const queue = "shared/log"
	// Few names, since a spoilt visit leaves its app registered.
	app := fmt.Sprint("app", v.number%8)
	if err := v.putAndTake(ctx, c, queue, 100, client.ConsumerOptions{App: app}, (*client.Delivery).Ack); err != nil {
		return err
	}
	return errors.Join(c.Admin().SeekApp(ctx, queue, app, client.Oldest()), c.Admin().RemoveApp(ctx, queue, app))
}

func listenOnce(ctx context.Context, v visit, c *client.Client) error {
	queue := []string{"broadcast/visits", fmt.Sprint("passing/q", v.number)}[v.number/2%2]
	subscriber, err := c.Listen(ctx, queue, client.ListenOptions{Filter: v.filter()})
	if err != nil {
		return err
	}
	p, err := c.Producer(ctx, queue, client.ProducerOptions{})
	if err != nil {
		return err
	}
	if _, err := p.Put(ctx, client.Message{Props: client.Props{"visit": v.number}}); err != nil {
		return err
	}
	for _, err := range subscriber.Messages(ctx) {
		return err
	}
	return ctx.Err()
}

func requestOnce(ctx context.Context, v visit, c *client.Client) error {
	const queue = "brief/service"
	service, err := c.Consumer(ctx, queue, client.ConsumerOptions{Filter: v.filter()})
	if err != nil {
		return err
	}
	go func() {
		_ = service.Run(ctx, 1, func(ctx context.Context, d *client.Delivery) error { return d.Reply(ctx, client.Message{}) })
	}()
	_, err = c.Request(ctx, queue, client.Message{Props: client.Props{"visit": v.number}})
	return err
}

func crashWhileHolding(ctx context.Context, v visit, c *client.Client) error {
	const queue = "brief/risky"
	if err := v.put(ctx, c, queue, 100); err != nil {
		return err
	}
	get := exec.CommandContext(ctx, program.Path, "get", queue, "--no-ack", "--filter", v.filter(), "--server", v.address(), "--token", "@"+v.cluster.AdminTokenFile)
	stdout, err := get.StdoutPipe()
	if err == nil {
		err = get.Start()
	}
	if err != nil {
		return err
	}
	_, err = bufio.NewReader(stdout).ReadString('\n')
	_ = get.Process.Kill()
	_ = get.Wait()
	return err
}
