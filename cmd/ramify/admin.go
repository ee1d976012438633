package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
)

// maxAnswerBytes bounds what is read in answer to a question.
const maxAnswerBytes = 256

// adminFlags is what every command that manages a cluster takes.
type adminFlags struct {
	connection
	yes, json bool
}

func (a *adminFlags) addFlags(cmd *cobra.Command) {
	a.connection.addFlags(cmd)
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask before destroying anything")
}

// addViewFlags is addFlags for a command that shows something.
func (a *adminFlags) addViewFlags(cmd *cobra.Command) {
	a.addFlags(cmd)
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
}

// call connects and makes a request, all within the timeout.
func (a *adminFlags) call(ctx context.Context, request func(context.Context, client.Admin) error) error {
	ctx, cancel := a.patience(ctx)
	defer cancel()
	c, err := a.dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return request(ctx, c.Admin())
}

// showOfQueue is the whole of a command that shows one view of the queue that it is given.
func showOfQueue[View any](flags *adminFlags, ask func(client.Admin, context.Context, string) (View, error), draw func(View) string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		queue, err := queueArgument(args[0])
		if err != nil {
			return err
		}
		return flags.call(cmd.Context(), func(ctx context.Context, admin client.Admin) error {
			view, err := ask(admin, ctx, queue)
			if err != nil {
				return err
			}
			return show(view, flags.json, draw)
		})
	}
}

// change is call for a request that the cluster may act on although its answer is lost.
func (a *adminFlags) change(ctx context.Context, request func(context.Context, client.Admin) error) error {
	return a.call(ctx, func(ctx context.Context, admin client.Admin) error {
		err := request(ctx, admin)
		if errors.Is(err, client.ErrUnreachable) {
			return fmt.Errorf("%w\nThe change may yet be made; it is safe to repeat the command", err)
		}
		return err
	})
}

// act is change for a request that has nothing to show but that it is done.
func (a *adminFlags) act(ctx context.Context, done string, request func(context.Context, client.Admin) error) error {
	err := a.change(ctx, request)
	if err == nil {
		fmt.Fprintln(os.Stderr, done)
	}
	return err
}

// remove asks, and then removes a domain, a queue or a node.
func (a *adminFlags) remove(ctx context.Context, kind, name string, request func(client.Admin, context.Context, string) error) error {
	invalid := wire.CheckName(kind, name)
	if kind == "queue" {
		name, _, invalid = wire.ParseQueueName(name)
	}
	if invalid != nil {
		return exitError{exitUsage, invalid}
	}
	if err := a.confirm(ctx, "remove "+kind+" "+name); err != nil {
		return err
	}
	return a.act(ctx, kind+" "+name+" removed", func(ctx context.Context, admin client.Admin) error { return request(admin, ctx, name) })
}

// confirm asks before an action such as "remove domain mail". A script has nobody to ask, and must pass --yes.
func (a *adminFlags) confirm(ctx context.Context, action string) error {
	if a.yes {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return usageErrorf("pass --yes to %s: there is no terminal to ask on", action)
	}
	fmt.Fprintf(os.Stderr, "Really %s? [y/N] ", action)
	answers := make(chan string, 1)
	go func() {
		line, _, _ := bufio.NewReaderSize(os.Stdin, maxAnswerBytes).ReadLine()
		answers <- strings.ToLower(strings.TrimSpace(string(line)))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed")
}
