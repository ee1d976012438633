package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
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
	before, err := s.sampleUsage()
	if err != nil {
		return err
	}
	plan := j.plan()
	plan.Progress = func(elapsed time.Duration, _ uint64) {
		j.Progress("measuring", min(elapsed.Seconds()/j.Duration.Seconds(), 1))
	}
	var driven load.Producer = producer
	var fault *primaryKiller
	if j.workload.endsPrimary {
		fault = j.newPrimaryKiller(producer, s.primary)
		driven = fault
		report.Signal = fault.signal
	}
	result, err := load.Run(ctx, plan, driven, consumers)
	if fault != nil {
		err = errors.Join(err, fault.wait())
	}
	if err != nil {
		return err
	}
	after, err := s.sampleUsage()
	if err != nil {
		return err
	}
	report.SetResult(result)
	report.setCosts(before, after)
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

// primaryKiller is a producer that ends the primary a fifth of the way through a paced run.
type primaryKiller struct {
	load.Producer
	at     uint64
	signal string
	end    func() error
	// ended is nil until the signal is on its way.
	ended chan error
}

func (j job) newPrimaryKiller(producer load.Producer, primary *launch.Process) *primaryKiller {
	s := &primaryKiller{Producer: producer, at: uint64(j.Duration.Seconds() * float64(j.Rate) / 5), signal: "SIGTERM", end: primary.Terminate}
	if !j.Graceful {
		s.signal, s.end = "SIGKILL", func() error {
			primary.Kill()
			return nil
		}
	}
	return s
}

func (s *primaryKiller) Put(ctx context.Context, seq uint64, body []byte) error {
	if seq == s.at {
		s.ended = make(chan error, 1)
		go func() { s.ended <- s.end() }()
	}
	return s.Producer.Put(ctx, seq, body)
}

func (s *primaryKiller) wait() error {
	if s.ended == nil {
		return nil
	}
	return <-s.ended
}

func (j job) measureManyQueues(ctx context.Context, s *target, prefix string, report *Report) error {
	clients, err := s.dialConsumers(ctx, j.Connections, j.Progress)
	if err != nil {
		return err
	}
	before, err := s.sampleUsage()
	if err != nil {
		return err
	}
	plan := load.Plan{Size: j.Size, Window: j.Window,
		Progress: func(_ time.Duration, drained uint64) { j.Progress("measuring", float64(drained)/float64(j.Queues)) }}
	result, err := load.Sweep(ctx, plan, j.Queues, func(ctx context.Context, i int, body []byte) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, callPatience)
		defer cancel()
		return visit(ctx, clients[i%len(clients)], fmt.Sprintf("%s-%d", prefix, i), body)
	})
	if err = errors.Join(err, s.close()); err != nil {
		return err
	}
	after, err := s.sampleUsage()
	if err != nil {
		return err
	}
	report.SetResult(result)
	report.setCosts(before, after)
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
