package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

const (
	parallelOpens = 256
	// callPatience bounds each call outside the timed run, since the client itself waits for ever.
	callPatience = 30 * time.Second
	// bulkPatience bounds storing the messages that a workload begins with, taking snapshots of them, and the last invalidation of a run.
	bulkPatience = 10 * time.Minute
)

func (j job) measureQueue(ctx context.Context, s *target, queue string, report *Report) error {
	c, producer, err := s.openProducer(ctx, queue)
	if err != nil {
		return err
	}
	if j.workload.sharing == load.Addressed {
		producer.address(j.consumers)
	}
	consumers, err := j.attach(ctx, s, queue)
	if err != nil {
		return err
	}

	if err := j.Around(s.cluster, s.primary, func() error { return j.runTimed(ctx, s, producer, consumers, report) }); err != nil {
		return err
	}

	if !j.workload.endsPrimary {
		asking, cancel := context.WithTimeout(ctx, callPatience)
		defer cancel()
		// Only an admin may see the tree.
		if tree, err := c.Admin().Tree(asking, queue); err == nil {
			report.setTraffic(tree)
		} else if !errors.Is(err, client.ErrForbidden) {
			return err
		}
	}
	return s.close()
}

// plan is the job's, and shows its progress in time as that of a stage.
func (j job) plan(stage string) load.Plan {
	plan := j.shape().Plan
	plan.Progress = func(elapsed time.Duration, _ uint64) {
		j.Progress(stage, min(elapsed.Seconds()/j.Duration.Seconds(), 1))
	}
	return plan
}

func (j job) runTimed(ctx context.Context, s *target, producer *Producer, consumers []load.Consumer, report *Report) error {
	plan := j.plan("measuring")
	// The puts go on while the primary ends.
	var ending sync.WaitGroup
	var endErr error
	if j.workload.endsPrimary {
		end := s.primary.Kill
		report.Signal = "SIGKILL"
		if j.Graceful {
			report.Signal, end = "SIGTERM", func() { endErr = s.primary.Terminate() }
		}
		plan.Fault = func() error {
			ending.Go(end)
			return nil
		}
	}
	before, _, err := s.measure(report, func() (load.Result, error) {
		result, err := load.Run(ctx, plan, producer, consumers)
		ending.Wait()
		return result, errors.Join(err, endErr)
	})
	if err != nil {
		return err
	}
	report.LongestPauseMillis = millis(producer.longestPause())
	if putting := producer.flushed.Sub(before.at); putting > 0 {
		report.PutsPerSecond = rounded(float64(report.Messages) / putting.Seconds())
	}
	return nil
}

func (j job) attach(ctx context.Context, s *target, queue string) ([]load.Consumer, error) {
	return openEach(ctx, j, s, func(ctx context.Context, c *client.Client, i int) (load.Consumer, error) {
		switch {
		case j.workload.sharing == load.Addressed:
			return Listen(ctx, c, queue, interestOf(i))
		case j.workload.mode == client.Priority:
			return consume(ctx, c, queue, client.ConsumerOptions{})
		case j.workload.mode == client.Fanout:
			return consume(ctx, c, queue, client.ConsumerOptions{App: fmt.Sprintf("app-%d", i+1)})
		}
		return Listen(ctx, c, queue, client.ListenOptions{})
	})
}

// openEach makes the job's connections, and opens each of its consumers on the next of them in rotation.
func openEach[T any](ctx context.Context, j job, s *target, open func(ctx context.Context, c *client.Client, i int) (T, error)) ([]T, error) {
	clients, err := s.dialConsumers(ctx, j.Connections, j.Progress)
	if err != nil {
		return nil, err
	}
	opened := make([]T, j.consumers)
	step := counting("attaching", len(opened), j.Progress)
	return opened, load.Each(ctx, len(opened), parallelOpens, func(ctx context.Context, i int) (err error) {
		defer step()
		ctx, cancel := context.WithTimeout(ctx, callPatience)
		defer cancel()
		opened[i], err = open(ctx, clients[i%len(clients)], i)
		return err
	})
}

func (j job) measureManyQueues(ctx context.Context, s *target, prefix string, report *Report) error {
	clients, err := s.dialConsumers(ctx, j.Connections, j.Progress)
	if err != nil {
		return err
	}
	plan := j.shape().Plan
	plan.Progress = func(_ time.Duration, drained uint64) { j.Progress("measuring", float64(drained)/float64(j.Queues)) }
	before, after, err := s.measure(report, func() (load.Result, error) {
		result, err := load.Sweep(ctx, plan, j.Queues, func(ctx context.Context, i int, body []byte) ([]byte, error) {
			return visit(ctx, clients[i%len(clients)], fmt.Sprintf("%s-%d", prefix, i), body)
		})
		return result, errors.Join(err, s.close())
	})
	if err != nil {
		return err
	}
	report.Queues = j.Queues
	if s.cluster == nil {
		return nil
	}

	const idleSteps = 20
	step := counting("idling", idleSteps, j.Progress)
	for range idleSteps {
		if err := await(ctx, time.After(j.Duration/idleSteps)); err != nil {
			return err
		}
		step()
	}
	rested, err := s.sampleUsage()
	if err == nil {
		report.setIdleCosts(before, after, rested)
	}
	return err
}

// alongside does something else for as long as a run lasts, at most. If that fails first, it ends the run.
func alongside(ctx context.Context, run func(context.Context) (load.Result, error), other func(context.Context) error) (load.Result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop(nil)
	running.Go(func() {
		if err := other(ctx); err != nil {
			stop(err)
		}
	})
	result, err := run(ctx)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return result, err
}

func await[T any](ctx context.Context, signal <-chan T) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
