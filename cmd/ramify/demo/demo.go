// Package demo shows what Ramify does, on a cluster of real processes. Every number that it prints is counted
// from that run, and one that is wrong ends it with an error.
package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const (
	nodes, proxies = 3, 2
	// scenePatience bounds a scene, since the client itself waits for ever.
	scenePatience = time.Minute
)

// Options says how to run the demo.
type Options struct {
	// Binary is the ramify program.
	Binary string
	Out    io.Writer
	// Pause is the time that a reader is given before each scene.
	Pause time.Duration
	// Keep leaves the cluster up until the context ends, and prints a link to its console and commands to try on it.
	Keep bool
}

type demo struct {
	Options
	cluster *launch.Cluster
	// clients stay connected to the end, so that a cluster that is kept has trees to look at.
	clients []*client.Client
}

// Run starts a cluster in a temporary directory, plays the scenes, and removes both.
func Run(ctx context.Context, options Options) error {
	dir, err := os.MkdirTemp("", "ramify-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}

	d := &demo{Options: options}
	d.say("Starting %d nodes and %d proxies on this machine, each a process of its own.", nodes, proxies)
	// The usual HTTP port of a server may be taken, and the console needs one.
	config := launch.Config{Binary: d.Binary, Dir: dir, Nodes: nodes, Flags: []string{"--http", "127.0.0.1:0"}}
	if d.cluster, err = launch.Start(ctx, config); err != nil {
		return err
	}
	defer d.close()
	for range proxies {
		if _, err := d.cluster.AddProxy(ctx, launch.ProxyConfig{}); err != nil {
			return err
		}
	}
	for _, scene := range []func(context.Context) error{d.fanOut, d.standby, d.broadcast, d.stream} {
		playing, cancel := context.WithTimeout(ctx, scenePatience)
		err := scene(playing)
		cancel()
		if err != nil {
			return err
		}
	}
	if !d.Keep {
		d.say("\nEvery count was checked. To try the cluster yourself, run the demo with --keep.")
		return nil
	}
	return d.keep(ctx, dir)
}

// keep restarts the servers that were killed, prints a link to the console and commands to try, and waits for ctx to end.
// It links the program into dir, since after "go run" it is on no PATH.
func (d *demo) keep(ctx context.Context, dir string) error {
	for _, server := range d.cluster.Processes() {
		if server.Running() {
			continue
		}
		if err := server.Restart(ctx); err != nil {
			return err
		}
	}
	if err := os.Symlink(d.Binary, filepath.Join(dir, "ramify")); err != nil {
		return err
	}
	ticket, err := d.cluster.Admin().ConsoleTicket(ctx)
	if err != nil {
		return err
	}
	d.say("\nEvery count was checked, and the cluster is still up. This link opens its console, once and within 5 minutes:\n")
	d.say("   %s", ticket.URL)
	d.say("\nTo try the command line, or to get another link, paste these in another terminal:\n")
	d.say(`   export PATH=%s:"$PATH"`, shellQuoted(dir))
	d.say("   export RAMIFY_TOKEN=%s", shellQuoted("@"+d.cluster.AdminTokenFile))
	d.say("   export RAMIFY_SERVER=%s", strings.Join(launch.Addrs(d.cluster.Nodes), ","))
	d.say("   ramify console")
	d.say("   ramify status")
	d.say("   ramify tree %s", ordersQueue)
	d.say("   ramify put jobs hello")
	d.say("   ramify get jobs -n 1")
	d.say("   ramify get %s --app mine --app-filter 'total > 100' -n 3", ordersQueue)
	d.say("\nCtrl-C here stops the cluster and removes its data.")
	<-ctx.Done()
	return nil
}

func shellQuoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func (d *demo) close() {
	for _, c := range d.clients {
		c.Close()
	}
	d.cluster.Close()
}

// dial connects a client to a process, under the name that a tree shows.
// Its timeout is long, because on a slow machine its heartbeats can wait behind the crowd's messages for longer than the default.
func (d *demo) dial(ctx context.Context, name string, at *launch.Process) (*client.Client, error) {
	return d.connect(ctx, client.Config{Addrs: []string{at.Addr}, Name: name, Timeout: scenePatience})
}

// connect makes a client that stays until the demo ends.
func (d *demo) connect(ctx context.Context, config client.Config) (*client.Client, error) {
	config.Token = d.cluster.AdminToken
	c, err := client.Dial(ctx, config)
	if err == nil {
		d.clients = append(d.clients, c)
	}
	return c, err
}

func (d *demo) consumer(ctx context.Context, name string, at *launch.Process, queue string, options client.ConsumerOptions) (*client.Consumer, error) {
	c, err := d.dial(ctx, name, at)
	if err != nil {
		return nil, err
	}
	return c.Consumer(ctx, queue, options)
}

// put stores messages, and waits for their receipts.
func (d *demo) put(ctx context.Context, queue string, messages []client.Message) error {
	c, err := d.cluster.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	producer, err := c.Producer(ctx, queue, client.ProducerOptions{})
	if err != nil {
		return err
	}
	for _, m := range messages {
		if _, err := producer.PutAsync(ctx, m); err != nil {
			return err
		}
	}
	return producer.Flush(ctx)
}

// take acks a consumer's next messages, which must be the wanted ones, in order. It returns how many it took.
func take(ctx context.Context, who string, consumer *client.Consumer, wanted []client.Message) (taken int, err error) {
	for delivery, err := range consumer.Messages(ctx) {
		if err != nil {
			return taken, fmt.Errorf("%s got %d messages of %d: %w", who, taken, len(wanted), err)
		}
		if want := wanted[taken].Body; string(delivery.Body) != string(want) {
			return taken, fmt.Errorf("%s got %.40q in place of %q", who, delivery.Body, want)
		}
		taken++
		if taken == len(wanted) {
			return taken, delivery.AckWait(ctx)
		}
		delivery.Ack()
	}
	return taken, client.ErrClosed
}

// heading begins a scene, after time to read the last one.
func (d *demo) heading(ctx context.Context, text string) {
	select {
	case <-ctx.Done():
	case <-time.After(d.Pause):
		d.say("\n%s", text)
	}
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.Out, format+"\n", args...) }

type integer interface{ ~int | ~int64 | ~uint64 }

func commas[N integer](n N) string { return humanize.Comma(int64(n)) }

func expect[N integer](what string, got N, want int) error {
	if int64(got) != int64(want) {
		return fmt.Errorf("a count is wrong: %s is %s, and should be %s", what, commas(got), commas(want))
	}
	return nil
}
