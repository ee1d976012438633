package main

import (
	"context"
	"errors"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/lines"
)

// peeker is the flags of peek and, once it has a client, the stream that is printed.
type peeker struct {
	connection
	options client.PeekOptions
	json    bool
	// none is set by -n 0, which asks for no message. To the client, a limit of 0 would mean all.
	none   bool
	client *client.Client
	queue  string
}

func newPeekCommand() *cobra.Command {
	var peek peeker
	cmd := &cobra.Command{
		Use:   "peek QUEUE",
		Short: "Print a queue's messages without taking them",
		Long: `Print the messages that a queue keeps, as get would, up to the end that it has now. Nothing changes:
no consumer waits for it, no attempt is counted, and no queue or app is made.

` + positionHelp,
		Example: `  ramify peek jobs -n 10
  ramify peek fanout/orders --from 1h --filter 'total > 100' --json
  ramify peek fanout/orders --dead --app audit --json     # each with its reason`,
		RunE: onQueue(peek.run),
	}
	peek.addFlags(cmd)
	flags := cmd.Flags()
	flags.Var(position{&peek.options.From}, "from", "start here")
	flags.IntVarP(&peek.options.Limit, "count", "n", 0, "end after `N` messages")
	flags.StringVar(&peek.options.Filter, "filter", "", "print only what matches this `EXPRESSION`")
	flags.StringVar(&peek.options.Topic, "topic", "", "print only the topics that match this `PATTERN`")
	flags.Var((*appName)(&peek.options.App), "app", "print only what this `APP` has not settled")
	flags.BoolVar(&peek.options.Dead, "dead", false, "print the dead letters; a fan-out queue needs --app")
	flags.BoolVar(&peek.options.Scheduled, "scheduled", false, "print the messages that are not due yet")
	flags.BoolVar(&peek.json, "json", false, "print each message as a JSON object, with its offset, time, topic, key and properties")
	acceptYes(cmd)
	return cmd
}

func (p *peeker) run(cmd *cobra.Command, queue string) error {
	if p.options.Limit < 0 {
		return usageErrorf("-n may not be negative")
	}
	signal.Ignore(syscall.SIGPIPE)
	dialling, cancel := p.patience(cmd.Context())
	defer cancel()
	c, err := p.dial(dialling)
	if err != nil {
		return err
	}
	defer c.Close()
	p.options.Timeout = p.timeout
	p.none = cmd.Flags().Changed("count") && p.options.Limit == 0
	p.client, p.queue = c, queue
	to, err := openOutput()
	if err != nil {
		return err
	}
	defer to.close()
	err = printStream(cmd.Context(), p, to, to.plainPrinter(), 0)
	if cmd.Context().Err() != nil {
		return errors.New("interrupted before the end of the queue")
	}
	return err
}

func (*peeker) Live() bool { return true }

func (p *peeker) copyTo(ctx context.Context, out printer) error {
	var scratch []byte
	for m, err := range p.client.Peek(ctx, p.queue, p.options) {
		if ctx.Err() != nil {
			// The reader has gone, or there was a signal. Neither means that the cluster was not reached.
			return nil
		}
		if err != nil || p.none {
			return err
		}
		if m.Delete && !p.json {
			// A peek has nothing to ack, and so always gets the plain printer.
			if !out.(*pagePrinter).note(deletedNote(&m.Message)) {
				break
			}
			continue
		}
		line := m.Body
		if p.json {
			stored := client.Delivery{Message: m.Message, Offset: m.Offset, Time: m.Time, Reason: m.Reason}
			if p.options.Dead {
				stored.Attempt = m.Attempts
			}
			scratch = lines.AppendDelivery(scratch[:0], &stored)
			line = scratch
		}
		if !out.add(line, nil) {
			break
		}
	}
	return nil
}
