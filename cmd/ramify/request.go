package main

import (
	"bytes"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/lines"
)

type requestFlags struct {
	connection
	messageFlags
	json    bool
	replies int
}

func newRequestCommand() *cobra.Command {
	var request requestFlags
	cmd := &cobra.Command{
		Use:   "request QUEUE BODY",
		Short: "Put a request, and print its reply",
		Long: `Put BODY in a queue of any mode, and print the first reply on a line, or with --replies each of
the first N as it comes. A fan-out queue gives one for each app, and a broadcast one for each subscriber.

--timeout covers it all. If the replies have not come by then it exits 4: the request may still be
worked on. A broadcast that reaches too few subscribers exits 1, as soon as they have answered.`,
		Example: `  ramify request upper hello
  ramify request resize cat.png -p megapixels=12 --timeout 1m
  ramify request broadcast/roll-call 'who is there?' --replies 3`,
		RunE: onQueue(request.run),
	}
	request.addFlags(cmd)
	flags := cmd.Flags()
	flags.Lookup("timeout").Usage = "how long to wait for the cluster and the replies"
	flags.IntVar(&request.replies, "replies", 1, "wait for `N` replies")
	request.addMessageFlags(flags)
	flags.BoolVar(&request.json, "json", false, "print each reply as a JSON object, with the time at which it came")
	return cmd
}

func (r *requestFlags) run(cmd *cobra.Command, queue string) error {
	if r.replies < 1 {
		return usageErrorf("--replies is at least 1; to wait for none, use ramify put")
	}
	props, err := lines.ParseProps(r.typedProps)
	if err != nil {
		return asUsage(err)
	}
	// A closed pipe must be an error of the write, so that the reply queue is still removed.
	signal.Ignore(syscall.SIGPIPE)

	ctx, cancel := r.patience(cmd.Context())
	defer cancel()
	c, err := r.dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	got := 0
	for reply, err := range c.Replies(ctx, queue, client.Message{Body: []byte(cmd.Flags().Arg(1)), Topic: r.topic, Key: r.key, Props: props, Urgent: r.urgent}) {
		if err != nil && got > 0 {
			return fmt.Errorf("%d of %d replies came: %w", got, r.replies, err)
		} else if err != nil {
			return err
		}
		if err := r.print(reply); errors.Is(err, syscall.EPIPE) {
			return nil
		} else if err != nil {
			return fmt.Errorf("cannot print the reply: %w", err)
		}
		got++
		if got == r.replies {
			return nil
		}
	}
	return fmt.Errorf("%d of %d replies came, since the request reached only %s", got, r.replies, counted(got, "subscriber"))
}

func (r *requestFlags) print(reply client.Message) error {
	// Most commands end their output with a line end, and a second would be a blank line.
	line := bytes.TrimSuffix(reply.Body, []byte("\n"))
	if r.json {
		line = lines.AppendEvent(nil, &client.Event{Message: reply, Time: time.Now()})
	}
	_, err := fmt.Printf("%s\n", line)
	return err
}
