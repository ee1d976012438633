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
	"github.com/ramify-mq/ramify/internal/model"
)

// maxAnswerBytes bounds what is read in answer to a question.
const maxAnswerBytes = 256

// adminFlags is the flags of a command that manages a cluster, with the steps that such commands share: connect, confirm, change.
type adminFlags struct {
	connection
	yes, json bool
}

// addTo gives a command these flags, and returns it.
func (a *adminFlags) addTo(cmd *cobra.Command) *cobra.Command {
	a.addFlags(cmd)
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask before destroying anything")
	return cmd
}

// addToView is addTo for a command that shows something.
func (a *adminFlags) addToView(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return a.addTo(cmd)
}

// acceptYes gives a hidden --yes to a command that never asks, so that a script may pass it to every management command.
func acceptYes(cmd *cobra.Command) {
	cmd.Flags().BoolP("yes", "y", false, "")
	cmd.Flags().Lookup("yes").Hidden = true
}

// adminRequest is what a command does once it is connected.
type adminRequest func(context.Context, client.Admin) error

// call connects and makes a request, all within the timeout.
func (a *adminFlags) call(ctx context.Context, request adminRequest) error {
	ctx, cancel := a.patience(ctx)
	defer cancel()
	c, err := a.dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return request(ctx, c.Admin())
}

// fetch connects and asks for one thing, all within the timeout.
func fetch[Answer any](ctx context.Context, flags *adminFlags, ask func(client.Admin, context.Context) (Answer, error)) (answer Answer, err error) {
	err = flags.call(ctx, func(ctx context.Context, admin client.Admin) (err error) {
		answer, err = ask(admin, ctx)
		return err
	})
	return answer, err
}

// showView connects, asks for a view of the cluster, and prints it.
func showView[View any](ctx context.Context, flags *adminFlags, ask func(client.Admin, context.Context) (View, error), draw func(View) string) error {
	view, err := fetch(ctx, flags, ask)
	if err != nil {
		return err
	}
	return show(view, flags.json, draw)
}

// newClusterView completes a command that takes no argument and shows a view of the cluster.
func newClusterView[View any](ask func(client.Admin, context.Context) (View, error), draw func(View) string, cmd *cobra.Command) *cobra.Command {
	var flags adminFlags
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return showView(cmd.Context(), &flags, ask, draw) }
	return flags.addToView(cmd)
}

// newQueueView completes a command that shows a view of the queue that its argument names.
func newQueueView[View any](ask func(client.Admin, context.Context, string) (View, error), draw func(View) string, cmd *cobra.Command) *cobra.Command {
	var flags adminFlags
	cmd.RunE = onQueue(func(cmd *cobra.Command, queue string) error {
		return showView(cmd.Context(), &flags, func(admin client.Admin, ctx context.Context) (View, error) { return ask(admin, ctx, queue) }, draw)
	})
	return flags.addToView(cmd)
}

// newRemoveCommand completes a command that removes the domain or the node that its argument names.
func newRemoveCommand(kind string, remove func(client.Admin, context.Context, string) error, cmd *cobra.Command) *cobra.Command {
	var flags adminFlags
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := model.CheckName(kind, args[0]); err != nil {
			return asUsage(err)
		}
		return flags.destroy(cmd.Context(), "remove", kind+" "+args[0], func(ctx context.Context, admin client.Admin) error { return remove(admin, ctx, args[0]) })
	}
	return flags.addTo(cmd)
}

// change makes a request that changes the cluster. If no answer comes, its error says that the change may still be made.
func (a *adminFlags) change(ctx context.Context, request adminRequest) error {
	return a.call(ctx, func(ctx context.Context, admin client.Admin) error {
		err := request(ctx, admin)
		if errors.Is(err, client.ErrUnreachable) {
			return fmt.Errorf("%w\nThe change may yet be made; it is safe to repeat the command", err)
		}
		return err
	})
}

// act makes a change that returns nothing, and prints done if it succeeds.
func (a *adminFlags) act(ctx context.Context, done string, request adminRequest) error {
	err := a.change(ctx, request)
	if err == nil {
		fmt.Fprintln(os.Stderr, done)
	}
	return err
}

// destroy asks, and then acts on a thing such as "domain mail". The verb is "remove", "purge" or "revoke".
func (a *adminFlags) destroy(ctx context.Context, verb, what string, request adminRequest) error {
	if err := a.confirm(ctx, verb+" "+what); err != nil {
		return err
	}
	return a.act(ctx, what+" "+verb+"d", request)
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
