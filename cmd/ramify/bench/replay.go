package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

const (
	// readersPerConnection is for the old readers, who share no connection with anyone else.
	readersPerConnection = 100
	// maxNeighbourTries bounds the queues that are made to find one in the stream's partition.
	maxNeighbourTries = 256
)

// ReplayFigures shows what readers at old positions of a stream cost everyone else.
type ReplayFigures struct {
	Readers      int   `json:"readers"`
	BacklogBytes int64 `json:"backlog_bytes"`
	// ProxyMemoryBytes is the proxy's --memory, and ProxyPeakRSSBytes the most that it had.
	ProxyMemoryBytes  int64 `json:"proxy_memory_bytes"`
	ProxyPeakRSSBytes int64 `json:"proxy_peak_rss_bytes"`
	// OldDeliveriesPerSecond is of all those readers together. FewestOldDeliveries is what the least served one got in the whole run.
	OldDeliveriesPerSecond float64 `json:"old_deliveries_per_s"`
	FewestOldDeliveries    uint64  `json:"fewest_old_deliveries"`

	Without Delays `json:"without_readers"`
	With    Delays `json:"with_readers"`
}

// Delays are from put to delivery: for the stream's live subscribers, and for the worker of a priority queue in the same partition.
type Delays struct {
	LiveP50Millis      float64 `json:"live_p50_ms"`
	LiveP99Millis      float64 `json:"live_p99_ms"`
	NeighbourP50Millis float64 `json:"neighbour_p50_ms"`
	NeighbourP99Millis float64 `json:"neighbour_p99_ms"`
}

func (j job) measureReplay(ctx context.Context, s *target, queue string, report *Report) error {
	storing, cancel := context.WithTimeout(ctx, bulkPatience)
	defer cancel()
	c, producer, err := s.openProducer(storing, queue)
	if err != nil {
		return err
	}
	neighbour, err := findNeighbour(storing, c, queue)
	if err != nil {
		return err
	}
	j.Progress("storing", 0)
	stock := load.NewStock(max(int(j.Backlog)/j.Size, 1), j.Size)
	if err := stock.Put(storing, producer); err != nil {
		return err
	}

	figures := &ReplayFigures{Readers: j.Readers, BacklogBytes: j.Backlog, ProxyMemoryBytes: j.Memory}
	report.Replay = figures
	var alone Report
	figures.Without, err = j.runLive(ctx, s, queue, neighbour, "measuring without old readers", &alone, func(context.Context) error { return nil })
	if err != nil {
		return err
	}
	clients, err := s.dialConsumers(ctx, (j.Readers+readersPerConnection-1)/readersPerConnection, j.Progress)
	if err != nil {
		return err
	}
	old := make([]load.Result, j.Readers)
	figures.With, err = j.runLive(ctx, s, queue, neighbour, "measuring with old readers", report, func(ctx context.Context) error {
		return load.Each(ctx, j.Readers, j.Readers, func(ctx context.Context, i int) error {
			// Readers that are next to each other are on different connections, and so cannot share a frame.
			return replay(ctx, clients[i%len(clients)], queue, stock, stock.Count()*uint64(i)/uint64(j.Readers), &old[i])
		})
	})
	if err != nil {
		return err
	}

	report.Add(alone.Faults)
	var deliveries []uint64
	for _, result := range old {
		report.Add(result.Faults)
		deliveries = append(deliveries, result.Deliveries)
		figures.OldDeliveriesPerSecond += float64(result.Deliveries) / report.ElapsedSeconds
	}
	figures.OldDeliveriesPerSecond, figures.FewestOldDeliveries = rounded(figures.OldDeliveriesPerSecond), slices.Min(deliveries)
	figures.ProxyPeakRSSBytes = report.ProxiesPeakRSSBytes
	return nil
}

// findNeighbour makes a priority queue in the partition of another queue, so that the two share a loop and a log.
func findNeighbour(ctx context.Context, c *client.Client, queue string) (string, error) {
	theirs, err := c.Admin().Queue(ctx, queue)
	if err != nil {
		return "", err
	}
	for i := range maxNeighbourTries {
		name := fmt.Sprintf("%s/bench-neighbour-%d", client.Priority, i)
		if _, err := c.Producer(ctx, name, client.ProducerOptions{}); err != nil {
			return "", err
		}
		if ours, err := c.Admin().Queue(ctx, name); err != nil || ours.Partition == theirs.Partition {
			return name, err
		}
	}
	return "", fmt.Errorf("none of %d new queues is in the partition of %s", maxNeighbourTries, queue)
}

// runLive puts at the job's rate in both the stream and its neighbour, while a disturbance runs. The report is the stream's, with the faults of both.
func (j job) runLive(ctx context.Context, s *target, queue, neighbour, stage string, report *Report, disturb func(context.Context) error) (Delays, error) {
	proxy := s.through(0)
	defer proxy.close()
	_, producer, err := s.openProducer(ctx, queue)
	if err != nil {
		return Delays{}, err
	}
	subscribers, err := j.attach(ctx, proxy, queue)
	if err != nil {
		return Delays{}, err
	}
	quiet := j
	quiet.workload.mode, quiet.workload.sharing, quiet.consumers, quiet.Connections = client.Priority, load.Anyone, 1, 1
	_, quietProducer, err := s.openProducer(ctx, neighbour)
	if err != nil {
		return Delays{}, err
	}
	worker, err := quiet.attach(ctx, proxy, neighbour)
	if err != nil {
		return Delays{}, err
	}

	var live, beside load.Result
	runBoth := func(ctx context.Context) (load.Result, error) {
		err := load.Each(ctx, 2, 2, func(ctx context.Context, i int) (err error) {
			if i == 0 {
				live, err = load.Run(ctx, j.plan(stage), producer, subscribers)
			} else {
				beside, err = load.Run(ctx, quiet.shape().Plan, quietProducer, worker)
			}
			return err
		})
		return live, err
	}
	if _, _, err := s.measure(report, func() (load.Result, error) { return alongside(ctx, runBoth, disturb) }); err != nil {
		return Delays{}, err
	}
	report.Add(beside.Faults)
	report.LongestPauseMillis = millis(producer.longestPause())
	return Delays{millis(live.P50), millis(live.P99), millis(beside.P50), millis(beside.P99)}, proxy.close()
}

// replay reads a stock from an offset on, as fast as it can, until ctx ends. At the end of the stock it begins again with the oldest.
func replay(ctx context.Context, c *client.Client, queue string, stock *load.Stock, first uint64, result *load.Result) (err error) {
	for ; err == nil; first = 0 {
		reading := stock.ReadFrom(first)
		err = readToEnd(ctx, c, queue, first, reading)
		reading.AddTo(result, false)
	}
	return err
}

func readToEnd(ctx context.Context, c *client.Client, queue string, first uint64, reading *load.Reading) error {
	subscriber, err := c.Listen(ctx, queue, client.ListenOptions{From: client.AtOffset(first)})
	if err != nil {
		return err
	}
	defer subscriber.Close()
	for event, err := range subscriber.Messages(ctx) {
		switch {
		case err != nil:
			return err
		case event.Gap != nil:
			reading.Gap()
		default:
			reading.Delivered(event.Body)
		}
		if reading.AtEnd() {
			return nil
		}
	}
	return errors.New("an old reader was closed")
}
