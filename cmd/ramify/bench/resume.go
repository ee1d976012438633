package bench

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

// ResumeFigures compares a run in which every subscriber moves to another proxy with one in which none does.
type ResumeFigures struct {
	AwaySeconds float64 `json:"away_s"`
	// CatchUpSeconds runs from the first dial to the other proxy until the last subscriber is live and has all that it missed.
	CatchUpSeconds float64 `json:"catch_up_s"`
	// The primary's CPU time is that of the whole run. The ratio is 0 where the system does not tell.
	PrimaryCPUSeconds            float64 `json:"primary_cpu_s"`
	UndisturbedPrimaryCPUSeconds float64 `json:"undisturbed_primary_cpu_s"`
	PrimaryCPURatio              float64 `json:"primary_cpu_ratio"`
}

// measureResume runs the same load twice on one queue, and so on one primary. The second proxy has no reader until the crowd comes.
func (j job) measureResume(ctx context.Context, s *target, queue string, report *Report) error {
	figures := &ResumeFigures{AwaySeconds: j.Away.Seconds()}
	report.Resume = figures
	var undisturbed Report
	var err error
	if figures.UndisturbedPrimaryCPUSeconds, err = j.runResume(ctx, s, queue, &undisturbed, nil); err != nil {
		return err
	}
	m := &move{after: j.Duration / 5, away: j.Away, connected: make(chan struct{}), caughtUp: make(chan struct{})}
	m.behind.Store(int64(j.consumers))
	if figures.PrimaryCPUSeconds, err = j.runResume(ctx, s, queue, report, m); err != nil {
		return err
	}
	report.Add(undisturbed.Faults)
	figures.CatchUpSeconds = rounded(m.took.Seconds())
	if figures.UndisturbedPrimaryCPUSeconds > 0 {
		figures.PrimaryCPURatio = rounded(figures.PrimaryCPUSeconds / figures.UndisturbedPrimaryCPUSeconds)
	}
	return nil
}

// runResume is one of the two runs, which is undisturbed if m is nil.
func (j job) runResume(ctx context.Context, s *target, queue string, report *Report, m *move) (primaryCPUSeconds float64, err error) {
	_, producer, err := s.openProducer(ctx, queue)
	if err != nil {
		return 0, err
	}
	producer.address(j.consumers)
	first, second := s.through(0), s.through(1)
	defer first.close()
	defer second.close()
	consumers, err := openEach(ctx, j, first, func(ctx context.Context, c *client.Client, i int) (load.Consumer, error) {
		if m == nil {
			return Listen(ctx, c, queue, client.ListenOptions{Topic: topicOf(i)})
		}
		return m.listen(ctx, c, queue, i)
	})
	if err != nil {
		return 0, err
	}

	j.Duration += j.Away
	before, after, err := s.measure(report, func() (load.Result, error) {
		if m == nil {
			return load.Run(ctx, j.plan("measuring undisturbed"), producer, consumers)
		}
		plan := j.plan("measuring a move")
		plan.Patience = j.Away + callPatience
		m.Producer = producer
		return alongside(ctx,
			func(ctx context.Context) (load.Result, error) { return load.Run(ctx, plan, m, consumers) },
			func(ctx context.Context) error { return m.run(ctx, first, second, j.Connections) })
	})
	if err != nil || after.primary == nil {
		return 0, err
	}
	report.LongestPauseMillis = millis(producer.longestPause())
	return rounded((after.primary.CPU - before.primary.CPU).Seconds()), nil
}

// move takes a crowd from one proxy to another. It wraps the run's producer, to know what the crowd has missed and to keep the run from ending early.
type move struct {
	load.Producer
	after, away time.Duration
	put         atomic.Uint64

	// These are set before connected is closed. missed is the number of messages that had been put at returned.
	clients   []*client.Client
	returned  time.Time
	missed    uint64
	connected chan struct{}

	// behind counts the subscribers that have yet to catch up. The last one sets took, and closes caughtUp.
	behind   atomic.Int64
	took     time.Duration
	caughtUp chan struct{}
}

func (m *move) Put(ctx context.Context, seq uint64, body []byte) error {
	m.put.Store(seq + 1)
	return m.Producer.Put(ctx, seq, body)
}

func (m *move) Flush(ctx context.Context) error {
	if err := m.Producer.Flush(ctx); err != nil {
		return err
	}
	return await(ctx, m.caughtUp)
}

func (m *move) run(ctx context.Context, from, to *target, connections int) (err error) {
	if err := await(ctx, time.After(m.after)); err != nil {
		return err
	}
	if err := from.close(); err != nil {
		return err
	}
	if err := await(ctx, time.After(m.away)); err != nil {
		return err
	}
	m.returned, m.missed = time.Now(), m.put.Load()
	if m.clients, err = to.dialConsumers(ctx, connections, showNothing); err == nil {
		close(m.connected)
	}
	return err
}

// listen attaches a subscriber whose loop goes on from its cursor, on a new connection, after the first has been closed.
func (m *move) listen(ctx context.Context, c *client.Client, queue string, i int) (load.Consumer, error) {
	subscriber, err := c.Listen(ctx, queue, client.ListenOptions{Topic: topicOf(i)})
	return func(ctx context.Context, tally *load.Tally) error {
		if err := follow(ctx, subscriber, tally); err != nil && !errors.Is(err, client.ErrClosed) {
			return err
		}
		options := client.ListenOptions{Topic: topicOf(i), From: client.After(subscriber.Cursor())}
		if err := await(ctx, m.connected); err != nil {
			return err
		}
		return m.resume(ctx, m.clients[i%len(m.clients)], queue, options, tally)
	}, err
}

// resume does not take the subscriber's word alone that it has caught up: its tally must show it too.
func (m *move) resume(ctx context.Context, c *client.Client, queue string, options client.ListenOptions, tally *load.Tally) error {
	live, counted := false, false
	look := func() {
		if counted || !live || !tally.Reached(m.missed) {
			return
		}
		counted = true
		if m.behind.Add(-1) == 0 {
			m.took = time.Since(m.returned)
			close(m.caughtUp)
		}
	}
	options.OnLive = func(now bool) {
		live = now
		look()
	}
	subscriber, err := c.Listen(ctx, queue, options)
	if err != nil {
		return err
	}
	for event, err := range subscriber.Messages(ctx) {
		switch {
		case err != nil:
			return err
		case event.Gap != nil:
			tally.Gap()
		default:
			tally.Delivered(event.Body)
			look()
		}
	}
	return nil
}
