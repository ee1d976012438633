package bench

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// parallelDials bounds the dials under way, so that a thousand handshakes do not time each other out.
const parallelDials = 16

// target is the cluster under test, and the connections to it.
type target struct {
	token       string
	tokenSource func(context.Context) (string, error)
	// consumerAddrs are the addresses over which consumers are spread. Without any, they connect as the producer does.
	consumerAddrs []string

	// cluster is nil if it was already running. scheme goes before its nodes' addresses, and primary is the queue's.
	cluster *launch.Cluster
	scheme  string
	primary *launch.Process

	mu      sync.Mutex
	clients []*client.Client
}

// findPrimary makes the queue, to learn where it is.
func (s *target) findPrimary(ctx context.Context, queue string) error {
	if s.cluster == nil {
		return nil
	}
	c, err := s.cluster.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.Producer(ctx, queue, client.ProducerOptions{}); err != nil {
		return err
	}
	s.primary, err = s.cluster.Primary(ctx, queue)
	return err
}

// openProducer makes the queue, and a producer that has a connection of its own.
func (s *target) openProducer(ctx context.Context, queue string) (*client.Client, *Producer, error) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	if err := s.findPrimary(ctx, queue); err != nil {
		return nil, nil, err
	}
	c, err := s.dialProducer(ctx)
	if err != nil {
		return nil, nil, err
	}
	producer, err := NewProducer(ctx, c, queue)
	return c, producer, err
}

// through is the same cluster by way of one proxy, with connections that are closed apart from the others.
func (s *target) through(proxy int) *target {
	return &target{token: s.token, tokenSource: s.tokenSource, consumerAddrs: s.consumerAddrs[proxy : proxy+1]}
}

// dialProducer prefers the primary: that is the shortest path, and in a failover the worst place to be.
func (s *target) dialProducer(ctx context.Context) (*client.Client, error) {
	if s.cluster == nil {
		return s.dial(ctx, s.consumerAddrs)
	}
	addrs := launch.Addrs(startingAt(s.cluster.Nodes, max(slices.Index(s.cluster.Nodes, s.primary), 0)))
	for i := range addrs {
		addrs[i] = s.scheme + addrs[i]
	}
	return s.dial(ctx, addrs)
}

func (s *target) dialConsumers(ctx context.Context, connections int, progress func(string, float64)) ([]*client.Client, error) {
	clients := make([]*client.Client, connections)
	step := counting("connecting", connections, progress)
	return clients, load.Each(ctx, connections, parallelDials, func(ctx context.Context, i int) (err error) {
		defer step()
		if len(s.consumerAddrs) == 0 {
			clients[i], err = s.dialProducer(ctx)
		} else {
			clients[i], err = s.dial(ctx, startingAt(s.consumerAddrs, i%len(s.consumerAddrs)))
		}
		return err
	})
}

func (s *target) dial(ctx context.Context, addrs []string) (*client.Client, error) {
	c, err := client.Dial(ctx, client.Config{Token: s.token, TokenSource: s.tokenSource, Addrs: addrs, Name: "bench"})
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = append(s.clients, c)
	return c, nil
}

// close ends every connection, and returns an error if any ack was not committed.
func (s *target) close() error {
	var closing sync.WaitGroup
	errs := make([]error, len(s.clients))
	for i, c := range s.clients {
		closing.Go(func() { errs[i] = c.Close() })
	}
	closing.Wait()
	s.clients = nil
	return cmp.Or(errs...)
}

func startingAt[T any](ring []T, first int) []T { return slices.Concat(ring[first:], ring[:first]) }

// counting returns a function, safe for any goroutine, that shows one more of a stage's steps as done.
func counting(stage string, steps int, progress func(string, float64)) func() {
	var mu sync.Mutex
	done := 0
	return func() {
		mu.Lock()
		defer mu.Unlock()
		done++
		progress(stage, float64(done)/float64(steps))
	}
}

func showNothing(string, float64) {}
