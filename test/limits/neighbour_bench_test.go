//go:build unix

package limits

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// BenchmarkNeighbour shows what a quiet queue feels of heavy work in its partition. On three nodes, each a process, it
// reports the longest time from a put to its delivery, the longest turn of any loop, and the elections. Use -benchtime 1x.
func BenchmarkNeighbour(b *testing.B) {
	for _, heavy := range []struct {
		name, queue string
		// prepare returns the work, during which the quiet queue is watched.
		prepare func(*street) (work func())
	}{
		{"nothing", "priority/heavy", func(*street) func() { return func() { time.Sleep(5 * time.Second) } }},
		{"many filters", "priority/heavy", (*street).manyFilters},
		{"costly filters", "priority/heavy", (*street).costlyFilters},
		{"5000 apps", "fanout/heavy", (*street).manyApps},
		{"apps, seek and purge of a million batches", "fanout/heavy", (*street).bulkOperations},
		{"a million scheduled", "priority/heavy", (*street).scheduledAtOnce},
		{"checkpoints of half a million IDs", "priority/heavy", (*street).largeCheckpoints},
	} {
		b.Run(heavy.name, func(b *testing.B) {
			s := newStreet(b, heavy.queue)
			work := heavy.prepare(s)
			termsBefore, _ := s.scrape()
			stop := s.watchQuietQueue()
			b.ResetTimer()
			work()
			b.StopTimer()
			wait := stop()
			terms, turn := s.scrape()
			b.ReportMetric(wait.Seconds()*1000, "longest-wait-ms")
			b.ReportMetric(turn*1000, "longest-turn-ms")
			b.ReportMetric(terms-termsBefore, "elections")
		})
	}
}

// street is a cluster with a heavy queue and a quiet one in the same partition.
type street struct {
	*testing.B
	*launch.Cluster
	ctx          context.Context
	client       *client.Client
	heavy, quiet string
}

func newStreet(b *testing.B, heavy string) *street {
	s := &street{B: b, ctx: b.Context(), heavy: heavy}
	s.Cluster = Must(launch.Start(s.ctx, launch.Config{Binary: program.Path, Dir: b.TempDir(), Nodes: 3, Flags: []string{"--http", "127.0.0.1:0"}}))(b)
	b.Cleanup(s.Close)
	s.client = s.dial()
	partitionOf := func(queue string) int {
		s.check(s.producer(queue).Close())
		return Must(s.Admin().Queue(s.ctx, queue))(b).Partition
	}
	for wanted := partitionOf(heavy); s.quiet == "" || partitionOf(s.quiet) != wanted; {
		s.quiet = "priority/" + newName()
	}
	return s
}

func (s *street) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *street) dial() *client.Client {
	c := Must(s.Dial(s.ctx))(s.B)
	s.Cleanup(func() { c.Close() })
	return c
}

func (s *street) producer(queue string) *client.Producer {
	return Must(s.client.Producer(s.ctx, queue, client.ProducerOptions{}))(s.B)
}

func (s *street) put(count int, message func(n int) client.Message) {
	producer := s.producer(s.heavy)
	for n := range count {
		Must(producer.PutAsync(s.ctx, message(n)))(s.B)
	}
	s.check(producer.Flush(s.ctx))
}

// take acks as many of the heavy queue's messages as the options' Limit.
func (s *street) take(options client.ConsumerOptions) error {
	consumer, err := s.client.Consumer(s.ctx, s.heavy, options)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for d, err := range consumer.Messages(s.ctx) {
		if err != nil {
			return err
		}
		d.Ack()
	}
	return nil
}

// watchQuietQueue passes one message after another through it, on a connection of its own.
func (s *street) watchQuietQueue() (stop func() (longest time.Duration)) {
	at := s.dial()
	producer := Must(at.Producer(s.ctx, s.quiet, client.ProducerOptions{}))(s.B)
	consumer := Must(at.Consumer(s.ctx, s.quiet, client.ConsumerOptions{}))(s.B)
	watching, cancel := context.WithCancel(s.ctx)
	result := make(chan time.Duration, 1)
	go func() {
		var longest time.Duration
		defer func() { result <- longest }()
		for ; watching.Err() == nil; time.Sleep(5 * time.Millisecond) {
			began := time.Now()
			_, err := producer.Put(s.ctx, client.Message{})
			for d, failure := range consumer.Messages(s.ctx) {
				if err = cmp.Or(err, failure); err != nil {
					s.Error(err)
					return
				}
				d.Ack()
				break
			}
			longest = max(longest, time.Since(began))
		}
	}()
	return func() time.Duration {
		cancel()
		return <-result
	}
}

// scrape returns the sum of the partitions' terms, and the longest turn in seconds.
func (s *street) scrape() (terms, turn float64) {
	termOf := map[string]float64{}
	for _, node := range s.Nodes {
		addr, _ := doorsOf(s, node)
		answer := Must(http.DefaultClient.Do(Must(http.NewRequestWithContext(s.ctx, http.MethodGet, addr+"/metrics", nil))(s.B)))(s.B)
		text := Must(io.ReadAll(answer.Body))(s.B)
		answer.Body.Close()
		for line := range strings.Lines(string(text)) {
			name, number, _ := strings.Cut(strings.TrimSpace(line), " ")
			switch value, _ := strconv.ParseFloat(number, 64); {
			case strings.HasPrefix(name, "ramify_partition_term"):
				termOf[name] = max(termOf[name], value)
			case name == "ramify_longest_turn_seconds":
				turn = max(turn, value)
			}
		}
	}
	if len(termOf) == 0 || turn == 0 {
		s.Fatal("the metrics have no terms, or no longest turn")
	}
	for _, term := range termOf {
		terms += term
	}
	return terms, turn
}

func (s *street) manyFilters() func() {
	const consumers, each = 300, 667
	s.put(consumers*each, func(n int) client.Message { return client.Message{Props: client.Props{"k": n % consumers}} })
	return func() {
		s.check(together(consumers, 0, consumers, func(k int) error {
			return s.take(client.ConsumerOptions{Filter: fmt.Sprintf("k >= %d && k <= %d", k, k), Limit: each})
		}))
	}
}

// costlyFilters has each consumer's one match behind messages that are the worst for its glob.
func (s *street) costlyFilters() func() {
	const misses = 500
	filters := []string{
		`s like "` + strings.Repeat("*x", 2000) + `*y*"`, `s like "*` + strings.Repeat("?", 4000) + `y*"`,
		`s like "*` + strings.Repeat("[wx]", 1000) + `y*"`, strings.Repeat(`s like"*??y*"||`, 270) + "false",
	}
	s.put(misses+len(filters), func(n int) client.Message {
		if n < misses {
			return client.Message{Props: client.Props{"s": text(60 * kib)}}
		}
		return client.Message{Props: client.Props{"s": text(60*kib) + "y"}}
	})
	return func() {
		s.check(together(len(filters), 0, len(filters), func(i int) error { return s.take(client.ConsumerOptions{Filter: filters[i], Limit: 1}) }))
	}
}

func (s *street) manyApps() func() {
	const apps, messages = 5000, 1000
	return func() {
		s.check(together(64, 0, apps, func(i int) error {
			_, err := s.Admin().AddApp(s.ctx, s.heavy, fmt.Sprint("app-", i), client.AppOptions{})
			return err
		}))
		s.check(putSingly(s.ctx, s.client, s.heavy, 0, messages))
		s.check(together(apps, 0, apps, func(i int) error { return s.take(client.ConsumerOptions{App: fmt.Sprint("app-", i), Limit: messages}) }))
	}
}

func (s *street) bulkOperations() func() {
	s.check(putSingly(s.ctx, s.client, s.heavy, 0, 1_000_000))
	return func() {
		apps := names(100)
		Must(s.Admin().ApplyDomain(s.ctx, client.DomainSettings{Name: "fanout", Apps: apps}))(s.B)
		s.check(s.Admin().SeekApp(s.ctx, s.heavy, apps[0], client.Now()))
		s.check(s.Admin().SeekApp(s.ctx, s.heavy, apps[0], client.Oldest()))
		s.check(s.Admin().Purge(s.ctx, s.heavy, client.PurgeOptions{}))
		// What follows a purge, such as the freeing of its files, is watched too.
		time.Sleep(5 * time.Second)
	}
}

// largeCheckpoints fills the state with message IDs, and passes messages through until the primary has written two checkpoints.
func (s *street) largeCheckpoints() func() {
	const ids = 500_000
	Must(s.Admin().ApplyDomain(s.ctx, client.DomainSettings{Name: "priority", Dedup: new(time.Hour)}))(s.B)
	s.put(ids, func(n int) client.Message { return client.Message{ID: fmt.Sprint("order-", n)} })
	s.check(s.take(client.ConsumerOptions{Limit: ids}))
	partition := Must(s.Admin().Queue(s.ctx, s.heavy))(s.B).Partition
	pattern := filepath.Join(Must(s.Primary(s.ctx, s.heavy))(s.B).DataDir, "groups", fmt.Sprintf("p%d-*", partition), "*.checkpoint")
	return func() {
		var largest int64
		for seen := map[string]bool{}; len(seen) <= 3; {
			s.put(10, func(int) client.Message { return withBody(100 * kib) })
			s.check(s.take(client.ConsumerOptions{Limit: 10}))
			for _, file := range Must(filepath.Glob(pattern))(s.B) {
				if info, err := os.Stat(file); err == nil {
					seen[file], largest = true, max(largest, info.Size())
				}
			}
		}
		s.ReportMetric(float64(largest)/mib, "checkpoint-MiB")
	}
}
