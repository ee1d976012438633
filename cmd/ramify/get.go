package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/shell"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
)

// fileWindow is the default window when the output is a file. It lets one sync cover enough lines to cost little.
const fileWindow = 10_000

// getFlags is the flags of get and reply.
type getFlags struct {
	connection
	options     client.ConsumerOptions
	limit       int
	idle        time.Duration
	json, noAck bool
	ackOnWrite  bool
	// holder keeps the printed messages of --no-ack, and is otherwise nil.
	holder *holder
	// exec is the command for each message. With replies, its output answers the message.
	exec    string
	replies bool
	// following has the flags that only a stream or a state queue takes, with from not yet read.
	following client.ListenOptions
	from      string
	// followingFlag is one of those that was given, and consumingFlag one that only a consumer takes. Either may be empty.
	followingFlag, consumingFlag string
}

func newGetCommand() *cobra.Command {
	var get getFlags
	cmd := &cobra.Command{
		Use:        "get QUEUE",
		SuggestFor: []string{"subscribe", "sub", "consume", "listen", "receive"},
		Short:      "Print a queue's messages as they come",
		Long: `Print each message's body on a line, and ack the message once the line is safe: when the reader of a
pipe has taken it, or when a file has it on disk. So "ramify get jobs | head -1" takes one message.
A reader that fails loses what it has read, so use --exec for work that can fail.
"ready" goes to standard error when the queue's primary knows of this consumer.

With --exec a shell command gets each message instead, one at a time: the body on its standard
input, and the rest in RAMIFY_TOPIC, RAMIFY_KEY, RAMIFY_ATTEMPT, RAMIFY_PROP_name and the like.
Exit 0 acks the message, 65 rejects it, and anything else releases it for another attempt. But 126
and 127 mean that the command cannot be run: the message goes back at no cost, and get exits 1.

A stream or a state queue has no acks. A stream starts now, and state with all its entries. --json
adds each message's cursor, from which --from goes on, and "delete"; without it a delete is a line
on standard error. --exec gets RAMIFY_CURSOR and RAMIFY_DELETE, and a failure is not tried again.
With --coherent, "put --wait-applied" waits until the line is written or the command has ended,
{"live":true} and {"live":false} say whether that holds, and a command that fails ends get. So does
a gap with --exec, if get is coherent or follows state, since the command would keep old values.

It runs until -n, --idle, a signal or a closed pipe ends it. Then it gives back what it has not
acked, and exits 0 when its acks are committed.`,
		Example: `  ramify get jobs -n 1
  ramify get jobs --priority 10 --filter 'size < 1000'
  ramify get fanout/orders --app audit --topic 'eu.#' --json
  ramify get broadcast/logs
  ramify get stream/news --from 1h --json
  ramify get state/prices --snapshot --json
  ramify get mail --exec 'sendmail "$RAMIFY_PROP_to"'
  ramify get mail --dead --json --idle 1s
  ramify get jobs --no-ack --idle 1s     # look, and give everything back`,
		RunE: onQueue(get.run),
	}
	get.addChoosingFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&get.json, "json", false, "print each message as a JSON object, with its topic, key and properties")
	flags.BoolVar(&get.noAck, "no-ack", false, "hold what is printed, and give it back at the end")
	flags.BoolVar(&get.ackOnWrite, "ack-on-write", false, "ack what is written without waiting for a pipe's reader or the disk; faster, but what is never read is lost")
	flags.BoolVar(&get.options.Dead, "dead", false, "take the app's dead letters, and no other messages")
	flags.StringVar(&get.from, "from", "", "start a stream or state at this `POSITION`: a cursor, oldest, now, an offset, a time, or a duration ago")
	flags.BoolVar(&get.following.Snapshot, "snapshot", false, "print what a stream or state has, and end when it has caught up")
	flags.BoolVar(&get.following.Coherent, "coherent", false, "have put --wait-applied wait for this subscriber of a stream or state")
	flags.StringVar(&get.exec, "exec", "", "run this shell `CMD` for each message, and print nothing but its output")
	return cmd
}

// addChoosingFlags adds the flags that say which messages to take, and for how long.
func (g *getFlags) addChoosingFlags(cmd *cobra.Command) {
	g.addFlags(cmd)
	flags := cmd.Flags()
	flags.Var((*appName)(&g.options.App), "app", "consume for this `APP` of a fan-out queue; each app gets every message")
	flags.StringVar(&g.options.AppFilter, "app-filter", "", "when the app is new, hold for it only what matches this `EXPRESSION`")
	flags.StringVar(&g.options.Filter, "filter", "", "take only what matches this `EXPRESSION`; the rest waits")
	flags.StringVar(&g.options.Topic, "topic", "", "take only the topics that match this `PATTERN`: * is one word, # is any number")
	flags.IntVar(&g.options.Priority, "priority", 0, "consumers with the highest `N` get everything")
	flags.IntVar(&g.options.Window, "window", 0, "hold at most `N` messages at a time (default 1000; 10000 into a file; 1 with --exec)")
	flags.IntVarP(&g.limit, "count", "n", 0, "end after `N` messages")
	flags.Var((*positiveDuration)(&g.idle), "idle", "end after this long, while connected, without a message")
}

func (g *getFlags) run(cmd *cobra.Command, queue string) error {
	if err := g.complete(cmd); err != nil {
		return err
	}
	if strings.HasSuffix("."+g.options.Topic, ".>") {
		fmt.Fprintln(os.Stderr, "note: > is an ordinary word in a topic pattern; # matches any number of words")
	}
	// A closed pipe must be an error of the write, so that the consumer can still close cleanly.
	// Ignoring the signal would do that too, but the commands of --exec would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, stop := untilHangUp(cmd.Context())
	defer stop()
	to, err := openOutput()
	if err != nil {
		return err
	}
	defer to.close()
	// awaitsReader says that an ack waits until a pipe's reader, or the disk, has the output.
	awaitsReader := !g.noAck && !g.ackOnWrite
	if to.isRegular && g.exec == "" && awaitsReader {
		g.options.Window = cmp.Or(g.options.Window, fileWindow)
	}

	c, from, err := dialAndOpen(ctx, &g.connection, func(ctx context.Context, c *client.Client) (jobStream, error) {
		return g.attach(driver.WithKeeps(ctx, to.inPipe.has), c, queue)
	})
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	// A subscriber has no acks.
	_, isConsumer := from.(consumerStream)
	awaitsReader = awaitsReader && isConsumer
	if to.pipe != nil && awaitsReader {
		to.pipe.Announce()
	}
	fmt.Fprintln(os.Stderr, "ready")
	if g.noAck {
		go g.holder.keepExtending(ctx)
	}
	switch {
	case g.limit == 0:
		// -n 0 only attaches.
	case g.exec != "":
		w := worker{env: newEnvironment(queue, g.options.App), output: to, replies: g.replies, awaitsReader: awaitsReader}
		err = w.work(ctx, g.exec, from, g.idle)
	case awaitsReader:
		err = printStream(ctx, from, to, to.safePrinter(), g.idle)
	default:
		err = printStream(ctx, from, to, to.plainPrinter(), g.idle)
	}
	return errors.Join(err, c.Close())
}

// untilHangUp has SIGHUP end a command as cleanly as SIGTERM does, unless it runs under nohup.
func untilHangUp(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// complete checks the flags against each other, and derives the consumer's window and limit from them.
func (g *getFlags) complete(cmd *cobra.Command) error {
	given, options := cmd.Flags().Changed, &g.options
	g.followingFlag = firstGiven(cmd, "from", "snapshot", "coherent")
	g.consumingFlag = firstGiven(cmd, "app", "app-filter", "priority", "window", "dead", "no-ack", "ack-on-write")
	if given("from") {
		var err error
		if g.following.From, err = client.ParsePosition(g.from); err != nil {
			return usageErrorf("--from: %w", err)
		}
	}
	switch {
	case g.followingFlag != "" && g.consumingFlag != "":
		return usageErrorf("%s is for a stream or a state queue, which has no apps, priorities or acks, so it cannot go with %s", g.followingFlag, g.consumingFlag)
	case g.limit < 0:
		return usageErrorf("-n may not be negative")
	case given("window") && (options.Window < 1 || options.Window > wire.MaxWindow):
		return usageErrorf("--window is from 1 to %d", wire.MaxWindow)
	case options.Priority < math.MinInt32 || options.Priority > math.MaxInt32:
		return usageErrorf("--priority is from %d to %d", math.MinInt32, math.MaxInt32)
	case given("exec") && (g.json || g.noAck):
		return usageErrorf("--exec prints no message and settles each by its exit code, so it cannot go with --json or --no-ack")
	case g.noAck && g.limit > wire.MaxWindow:
		return usageErrorf("--no-ack holds all that it prints, so -n is at most %d", wire.MaxWindow)
	}
	if given("exec") {
		// What waited here behind a slow command could be with a worker that is idle.
		options.Window = cmp.Or(options.Window, 1)
		if err := shell.Check(g.exec); err != nil {
			return usageErrorf("the shell cannot read the command of --exec: %w", err)
		}
	}
	if g.noAck {
		g.holder = &holder{wantsAll: given("idle") && !given("count") && !given("window")}
		if g.holder.wantsAll {
			// A full window would look like the end of the queue.
			options.Window, options.WindowBytes = wire.MaxWindow, wire.MaxWindowBytes
		}
	}
	if !given("count") {
		g.limit = math.MaxInt
		return nil
	}
	// To the client, a limit of 0 is none.
	options.Limit = max(g.limit, 1)
	if g.noAck {
		options.Window, options.WindowBytes = cmp.Or(options.Window, options.Limit), wire.MaxWindowBytes
	}
	return nil
}

// firstGiven returns the first of some flags that was given, with its dashes, or nothing.
func firstGiven(cmd *cobra.Command, names ...string) string {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && (flag.Value.Type() != "bool" || flag.Value.String() == "true") {
			return "--" + name
		}
	}
	return ""
}

// attach opens a consumer or, if the queue turns out to have none, a subscriber.
func (g *getFlags) attach(ctx context.Context, c *client.Client, queue string) (jobStream, error) {
	if g.followingFlag == "" {
		consumer, err := c.Consumer(ctx, queue, g.options)
		if !errors.Is(err, client.ErrWrongMode) {
			return consumerStream{Consumer: consumer, json: g.json, holder: g.holder}, err
		}
	}
	return g.listen(ctx, c, queue)
}
