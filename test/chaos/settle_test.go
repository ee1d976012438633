//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/client"
)

// errOwed is a broker that has nothing left to deliver, and an app that still lacks something.
var errOwed = errors.New("the broker has no backlog, and messages are still owed")

// settle holds the producers back, and demands that the healed cluster finish all that it was given, with no help.
func (r *run) settle() {
	began := time.Now()
	r.await(r.checkHealth)
	r.load.hold()
	r.await(r.checkPutsEnded)
	for _, b := range r.load.broadcasts {
		r.awaitSubscribers(b)
	}
	r.await(r.checkDrained)
	if r.ctx.Err() == nil {
		r.logf("healthy and drained in %v", time.Since(began).Round(time.Millisecond))
	}
}

func (r *run) checkHealth(ctx context.Context) error {
	status, err := r.cluster.Admin().Status(ctx)
	if err == nil && (!status.Healthy || len(status.Nodes) != len(nodeNames)) {
		err = errors.New("the cluster is not healthy")
	}
	return err
}

func (r *run) checkPutsEnded(context.Context) error {
	for _, p := range r.load.producers {
		if count := p.unanswered.Load(); count > 0 {
			return fmt.Errorf("%d puts of %s have no outcome", count, p.name)
		}
	}
	return nil
}

// awaitSubscribers sends probes until each subscriber has one, and so has all that it will get of what came before.
func (r *run) awaitSubscribers(b *broadcast) {
	first := b.prober.sent
	r.await(func(ctx context.Context) error {
		for _, s := range b.subscribers {
			if s.probesPassed.Load() <= first {
				return errors.Join(fmt.Errorf("the subscriber %s gets nothing", s.name), r.probe(ctx, b.prober))
			}
		}
		return nil
	})
}

func (r *run) checkDrained(ctx context.Context) error {
	for _, name := range r.load.storedQueues {
		queue, err := r.cluster.Admin().Queue(ctx, name)
		if err == nil {
			err = backlogOf(queue)
		}
		if err != nil {
			return err
		}
	}
	for name, app := range r.load.apps {
		if owed := app.Owed(); owed > 0 {
			return fmt.Errorf("%w: %d to %s", errOwed, owed, name)
		}
	}
	return nil
}

func backlogOf(queue client.QueueInfo) error {
	for _, app := range queue.Apps {
		if app.Lag > 0 || app.Held > 0 {
			return fmt.Errorf("%s is not drained: %+v", queue.Name, app)
		}
	}
	return nil
}
