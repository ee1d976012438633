package main

import (
	"context"
	"errors"
	"slices"

	"github.com/ramify-mq/ramify/client"
)

func findApp(queue client.QueueInfo, name string) (app client.AppInfo, found bool) {
	at := slices.IndexFunc(queue.Apps, func(app client.AppInfo) bool { return app.Name == name })
	if at < 0 {
		return app, false
	}
	return queue.Apps[at], true
}

// findSeekLosses finds the unsettled messages that a seek would skip. It leaves an unknown app for the seek itself to refuse.
func findSeekLosses(ctx context.Context, found *losses, queueName, appName string, to client.Position) error {
	queue, err := found.client.Admin().Queue(ctx, queueName)
	app, exists := findApp(queue, appName)
	if err != nil || !exists || app.Lag == 0 {
		return err
	}
	before, err := found.offsetOf(ctx, queue, to)
	if err != nil {
		return err
	}
	return found.addUnsettled(ctx, queue, app, before)
}

// findAddLosses finds what a shorter --max-lag expires for an app that exists, and what a queue's first app leaves behind.
func findAddLosses(ctx context.Context, found *losses, queueName, appName string, options client.AppOptions) error {
	queue, err := found.client.Admin().Queue(ctx, queueName)
	if errors.Is(err, client.ErrNotFound) {
		return nil
	}
	if err != nil || queue.Messages == 0 {
		return err
	}
	if app, exists := findApp(queue, appName); exists && tightens(app.MaxLag, options.MaxLag) {
		return found.addExpiry(ctx, queue, []client.AppInfo{app}, *options.MaxLag)
	}
	if len(queue.Apps) > 0 {
		return nil
	}
	start, err := found.offsetOf(ctx, queue, options.From)
	if err != nil {
		return err
	}
	if tightens(0, options.MaxLag) {
		young, err := found.offsetOf(ctx, queue, client.Ago(*options.MaxLag))
		if err != nil {
			return err
		}
		start = max(start, young)
	}
	found.addUnclaimed(queue, start, ", unless the domain retains them for replay")
	return nil
}
