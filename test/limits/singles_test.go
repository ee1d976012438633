//go:build unix

package limits

import (
	"cmp"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

var singles = flag.Int("singles", 200_000, "the number of messages that are put one to a batch")

// putSingly stores the numbers from first up to end, each in a batch of its own, as callers of the HTTP door do.
func putSingly(ctx context.Context, at *client.Client, queue string, first, end int) error {
	producer, err := at.Producer(ctx, queue, client.ProducerOptions{BatchBytes: 1, BufferBytes: 256 * kib, StopAtFailure: true})
	if err != nil {
		return err
	}
	defer producer.Close()
	for n := first; n < end; n++ {
		if _, err := producer.PutAsync(ctx, client.Message{Body: binary.BigEndian.AppendUint64(nil, uint64(n))}); err != nil {
			return err
		}
	}
	return producer.Flush(ctx)
}

// drainSingles acks the numbers up to end, which must come in order.
func drainSingles(ctx context.Context, at *client.Client, queue, app string, end int) error {
	consumer, err := at.Consumer(ctx, queue, client.ConsumerOptions{App: app, Limit: end, Window: 10_000})
	if err != nil {
		return err
	}
	defer consumer.Close()
	next := uint64(0)
	for d, err := range consumer.Messages(ctx) {
		if err != nil {
			return err
		}
		if got := binary.BigEndian.Uint64(d.Body); got != next {
			return fmt.Errorf("message %d came in the place of %d", got, next)
		}
		d.Ack()
		next++
	}
	return consumer.Close()
}

// Its full size is -singles 20000000 -timeout 1h. With -v it shows what a put costs as the queue grows.
func TestSlowlySinglePutsStayWithinMemoryWhileANodeJoinsAndAllRestart(t *testing.T) {
	onlyIfSlow(t)
	const memory, queue, app = 256, "fanout/singles", "reader"
	ctx, cancel := context.WithTimeout(t.Context(), patience+time.Duration(*singles)*100*time.Microsecond)
	defer cancel()
	cluster := Must(launch.Start(ctx, launch.Config{Binary: program.Path, Dir: t.TempDir(), Nodes: 2, Flags: []string{"--memory", fmt.Sprint(memory, "MiB")}}))(t)
	defer cluster.Close()
	s := site{T: t, Cluster: cluster, ctx: ctx}
	s.client = s.dial()
	Must(s.Admin().AddApp(ctx, queue, app, client.AppOptions{}))(t)

	checkPeaks := func(when string) {
		for _, node := range s.Nodes {
			peak := Must(node.Usage())(t).PeakRSS / mib
			t.Logf("%s, the peak of %s is %d MiB", when, node.Name, peak)
			if peak > memory {
				t.Error("that is too much")
			}
		}
	}
	nodesCPU := func() (sum time.Duration) {
		for _, node := range s.Nodes {
			sum += Must(node.Usage())(t).CPU
		}
		return sum
	}
	tenth := *singles / 10
	for stored := 0; stored < 10*tenth; stored += tenth {
		began, before := time.Now(), nodesCPU()
		s.check(putSingly(ctx, s.client, queue, stored, stored+tenth))
		t.Logf("up to %d: %.0f puts a second, each %v of the nodes' processors", stored+tenth, float64(tenth)/time.Since(began).Seconds(), (nodesCPU()-before)/time.Duration(tenth))
	}
	checkPeaks("when all are stored")

	// The load goes on until the new node has its copies.
	stored, joined, began := 10*tenth, make(chan error, 1), time.Now()
	go func() {
		_, err := cluster.AddNode(ctx)
		joined <- cmp.Or(err, awaitHealth(ctx, cluster))
	}()
	for ; len(joined) == 0; stored += 10_000 {
		s.check(putSingly(ctx, s.client, queue, stored, stored+10_000))
	}
	s.check(<-joined)
	t.Logf("the third node has caught up after %v, with %d stored", time.Since(began), stored)
	checkPeaks("when it has joined")

	for _, node := range s.Nodes {
		node.Kill()
	}
	began = time.Now()
	s.check(together(len(s.Nodes), 0, len(s.Nodes), func(i int) error { return s.Nodes[i].Restart(ctx) }))
	s.check(awaitHealth(ctx, cluster))
	t.Logf("all are healthy %v after a kill", time.Since(began))
	began = time.Now()
	s.check(drainSingles(ctx, s.client, queue, app, stored))
	t.Logf("the drain took %v", time.Since(began))
	if info := Must(s.Admin().Queue(ctx, queue))(t); info.NextOffset != uint64(stored) || info.Apps[0].Lag != 0 {
		t.Errorf("of %d messages, the queue has had %d, and %d are left", stored, info.NextOffset, info.Apps[0].Lag)
	}
	checkPeaks("after the restart and the drain")
}

// awaitHealth is WaitHealthy for as long as ctx lasts.
func awaitHealth(ctx context.Context, cluster *launch.Cluster) error {
	for {
		if err := cluster.WaitHealthy(ctx); err == nil || ctx.Err() != nil {
			return err
		}
	}
}
