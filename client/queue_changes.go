package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// aim looks up the queue, the app and the last offset that a change is about, so that a retry touches nothing that came later.
// An empty app means all apps.
func (a Admin) aim(ctx context.Context, queue, app string) (wire.Aim, Mode, error) {
	info, err := call[QueueInfo](ctx, a.client, wire.MethodQueueInfo, wire.QueueQuery{Name: queue, Latest: true})
	target := wire.Aim{Location: model.Location{ID: model.QueueID(info.ID), Partition: model.PartitionID(info.Partition)},
		Name: info.Name, Through: info.NextOffset}
	if err != nil || app == "" || info.Mode == Broadcast {
		return target, info.Mode, err
	}
	if mode := model.Mode(info.Mode); mode.Followed() {
		return target, info.Mode, leaf.FromModel(model.NoApps(info.Name, mode))
	}
	at := slices.IndexFunc(info.Apps, func(known AppInfo) bool { return known.Name == app })
	if at < 0 {
		return target, info.Mode, leaf.Refusal(model.CodeNotFound, "queue %s has no app %.140q: see \"ramify queue info\"", info.Name, app)
	}
	target.App, target.Generation = info.Apps[at].ID, info.Apps[at].Generation
	return target, info.Mode, nil
}

// change makes a call about a queue that stores messages. If complete is not nil, it adds to the request.
func (a Admin) change(ctx context.Context, method, queue, app string, complete func(*wire.Aim)) error {
	target, mode, err := a.aim(ctx, queue, app)
	switch {
	case err != nil:
		return err
	case mode == Broadcast:
		return leaf.Refusal(model.CodeInvalid, "%s is a broadcast queue, which stores nothing and has no apps", target.Name)
	case complete != nil:
		complete(&target)
	}
	return command(ctx, a.client, method, target)
}

// PurgeOptions says which messages Purge drops.
type PurgeOptions struct {
	_ extensible

	// App is empty for all apps, and then for those that come later too.
	App string
	// Dead drops the dead letters, and nothing else.
	Dead bool
}

// Purge drops all that was stored before the call and is unsettled, held or not. Dead letters stay, unless the options say Dead.
// A stream or a state queue, which takes no options, loses all that was stored before the call, and its subscribers get a gap.
func (a Admin) Purge(ctx context.Context, queue string, options PurgeOptions) error {
	return a.change(ctx, wire.MethodQueuePurge, queue, options.App, func(t *wire.Aim) { t.Dead = options.Dead })
}

// Redrive has the dead letters of an app, or of all if app is empty, delivered again, with all their attempts.
func (a Admin) Redrive(ctx context.Context, queue, app string) error {
	return a.change(ctx, wire.MethodQueueRedrive, queue, app, nil)
}

// RemoveQueue deletes a queue with its messages and apps. Its producers, consumers and subscribers end with ErrNotFound,
// as may one that another client opens before it has heard. After that, whoever opens the name makes a new queue.
func (a Admin) RemoveQueue(ctx context.Context, name string) error {
	target, _, err := a.aim(ctx, name, "")
	if err == nil {
		err = command(ctx, a.client, wire.MethodQueueRm, target)
	}
	if err != nil {
		return err
	}
	a.client.conn.QueueRemoved(target.ID)
	return nil
}

// AppOptions says how AddApp registers an app.
type AppOptions struct {
	_ extensible

	// Filter discards for the app what does not match. It cannot be changed.
	Filter string
	// From is where a new app starts.
	From Position
	// MaxLag is the age at which the app's messages expire. If it is nil it stays as it is; 0 is none.
	MaxLag *time.Duration
}

// AddApp registers an app of a fan-out queue, and makes the queue if it is new. If the app exists it stays where it is:
// only its MaxLag may change, and another Filter gives ErrConflict. So it is safe to repeat.
// Added is false if the app existed, which after a lost answer may be this call's own doing.
func (a Admin) AddApp(ctx context.Context, queue, app string, options AppOptions) (added bool, err error) {
	from, err := options.From.stored()
	if err != nil {
		return false, err
	}
	return call[bool](ctx, a.client, wire.MethodAppAdd, wire.NewApp{Queue: queue, App: app, Filter: options.Filter, From: from, MaxLag: options.MaxLag})
}

// SeekApp moves one app, which in a priority queue is "default". All that is kept from the position on is delivered
// again, with all its attempts, and what is unsettled before it is dropped. The app's consumers go on, and lose what
// they hold. A position in discarded history gives ErrConflict, with the oldest that is kept.
func (a Admin) SeekApp(ctx context.Context, queue, app string, to Position) error {
	at, err := to.stored()
	if err := cmp.Or(leaf.FromModel(model.CheckName("app", app)), err); err != nil {
		return err
	}
	return a.change(ctx, wire.MethodAppSeek, queue, app, func(t *wire.Aim) { t.To = at })
}

// RemoveApp removes an app of a fan-out queue, with all that is held for it. Its consumers end with an error.
func (a Admin) RemoveApp(ctx context.Context, queue, app string) error {
	if err := model.CheckName("app", app); err != nil {
		return leaf.FromModel(err)
	}
	return a.change(ctx, wire.MethodAppRm, queue, app, nil)
}
