package bench

import (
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
)

func (j job) measureQueue(ctx context.Context, s *target, queue string, report *Report) error {
	opening, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	if err := s.findPrimary(opening, queue); err != nil {
		return err
	}
	c, err := s.dialProducer(opening)
	if err != nil {
		return err
	}
	producer, err := NewProducer(opening, c, queue)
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

func (j job) runTimed(ctx context.Context, s *target, producer *Producer, consumers []load.Consumer, report *Report) error {
	plan := j.shape().Plan
	plan.Progress = func(elapsed time.Duration, _ uint64) {
		j.Progress("measuring", min(elapsed.Seconds()/j.Duration.Seconds(), 1))
	}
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
	clients, err := s.dialConsumers(ctx, j.Connections, j.Progress)
	if err != nil {
		return nil, err
	}
	consumers := make([]load.Consumer, j.consumers)
	step := counting("attaching", len(consumers), j.Progress)
	return consumers, load.Each(ctx, len(consumers), parallelOpens, func(ctx context.Context, i int) (err error) {
		defer step()
		ctx, cancel := context.WithTimeout(ctx, callPatience)
		defer cancel()
		switch c := clients[i%len(clients)]; {
		case j.workload.sharing == load.Addressed:
			consumers[i], err = Listen(ctx, c, queue, interestOf(i))
		case j.workload.mode == client.Broadcast:
			consumers[i], err = Listen(ctx, c, queue, client.ListenOptions{})
		case j.workload.mode == client.Fanout:
			consumers[i], err = consume(ctx, c, queue, client.ConsumerOptions{App: fmt.Sprintf("app-%d", i+1)})
		default:
			consumers[i], err = consume(ctx, c, queue, client.ConsumerOptions{})
		}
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
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(j.Duration / idleSteps):
			step()
		}
	}
	rested, err := s.sampleUsage()
	if err == nil {
		report.setIdleCosts(before, after, rested)
	}
	return err
}
