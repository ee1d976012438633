package peer

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// requestPatience is short because a cluster that has no leader yet leaves a request unanswered.
const requestPatience = time.Second

// JetStream on three servers. Only the first keeps a receipt's promise through a power cut, as Ramify does.
var (
	JetStreamSyncing    = newJetStream("JetStream syncing", `, sync_interval: "always"`)
	JetStreamNotSyncing = newJetStream("JetStream not syncing", "")
)

type jetStream struct{ natsServers }

func newJetStream(name, settings string) *Peer {
	return &Peer{Name: name, find: installNATS, start: func(ctx context.Context, program string, s *servers) (broker, error) {
		ports, err := s.reservePorts(2 * clusterSize)
		if err != nil {
			return nil, err
		}
		clientPorts, routePorts := ports[:clusterSize], ports[clusterSize:]
		var routes []string
		for _, port := range routePorts {
			routes = append(routes, fmt.Sprintf("%q", "nats://"+address(port)))
		}
		b := &jetStream{natsServers{servers: s}}
		for i, port := range clientPorts {
			err := b.run(program, port, fmt.Sprintf("jetstream {store_dir: %q%s}\ncluster {name: bench, listen: %q, routes: [%s]}\n",
				filepath.Join(s.dir, fmt.Sprint(i+1)), settings, address(routePorts[i]), strings.Join(routes, ", ")))
			if err != nil {
				return nil, err
			}
		}
		return b, b.awaitListening(ctx)
	}}
}

func (j *jetStream) open(s *session, first int, options ...jetstream.JetStreamOpt) (jetstream.JetStream, error) {
	conn, err := j.dial(s, first)
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn, options...)
}

// leaderOf returns the index of a server.
func (j *jetStream) leaderOf(cluster *jetstream.ClusterInfo) (int, error) {
	i := slices.IndexFunc(j.processes, func(p *launch.Process) bool { return cluster != nil && p.Name == cluster.Leader })
	if i < 0 {
		return 0, errors.New("there is no leader yet")
	}
	return i, nil
}

// create repeats a request that makes a replicated stream or consumer until that has a leader.
func (j *jetStream) create(ctx context.Context, request func(context.Context) (*jetstream.ClusterInfo, error)) (leader int, err error) {
	err = j.await(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, requestPatience)
		defer cancel()
		cluster, err := request(ctx)
		if err == nil {
			leader, err = j.leaderOf(cluster)
		}
		return err
	})
	return leader, err
}

// attach connects each client to the server that leads what it uses. The stream keeps acked messages, which is faster
// than having it remove them.
func (j *jetStream) attach(ctx context.Context, l Load, s *session) error {
	admin, err := j.open(s, 0)
	if err != nil {
		return err
	}
	name := newName()
	leader, err := j.create(ctx, func(ctx context.Context) (*jetstream.ClusterInfo, error) {
		stream, err := admin.CreateStream(ctx, jetstream.StreamConfig{Name: name, Storage: jetstream.FileStorage, Replicas: clusterSize})
		if err != nil {
			return nil, err
		}
		return stream.CachedInfo().Cluster, nil
	})
	if err != nil {
		return err
	}
	for i := range s.consumers {
		config := jetstream.ConsumerConfig{Durable: "w", AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1}
		if l.Sharing == load.Everyone {
			config.Durable = fmt.Sprint("a", i)
		}
		if l.Signal != nil {
			config.AckWait = requestPatience
		}
		if s.consumers[i], err = j.pull(ctx, s, admin, name, config); err != nil {
			return err
		}
	}

	if l.Signal != nil {
		js, err := j.open(s, leader)
		producer := newResendingProducer(js, name, l, j.processes[leader])
		s.producer, s.pause = producer, &producer.pause
		return err
	}
	producer := &jetStreamProducer{subject: name, failed: make(chan error, 1)}
	s.producer = producer
	// The load's own window is the limit. Receipts may trail the deliveries that move it.
	producer.js, err = j.open(s, leader, jetstream.WithPublishAsyncMaxPending(1<<20), jetstream.WithPublishAsyncErrHandler(producer.fail))
	return err
}

func (j *jetStream) pull(ctx context.Context, s *session, admin jetstream.JetStream, stream string, config jetstream.ConsumerConfig) (load.Consumer, error) {
	leader, err := j.create(ctx, func(ctx context.Context) (*jetstream.ClusterInfo, error) {
		consumer, err := admin.CreateOrUpdateConsumer(ctx, stream, config)
		if err != nil {
			return nil, err
		}
		return consumer.CachedInfo().Cluster, nil
	})
	if err != nil {
		return nil, err
	}
	js, err := j.open(s, leader)
	if err != nil {
		return nil, err
	}
	consumer, err := js.Consumer(ctx, stream, config.Durable)
	if err != nil {
		return nil, err
	}
	options := []jetstream.PullMessagesOpt{jetstream.PullMaxMessages(prefetch), jetstream.WithMessagesErrOnMissingHeartbeat(false)}
	if config.AckWait != 0 {
		options = append(options, jetstream.PullHeartbeat(config.AckWait/2))
	}
	messages, err := consumer.Messages(options...)
	if err != nil {
		return nil, err
	}
	s.onClose(messages.Stop)
	return func(ctx context.Context, tally *load.Tally) error {
		defer context.AfterFunc(ctx, messages.Stop)()
		for {
			m, err := messages.Next()
			if err != nil {
				return err
			}
			tally.Delivered(m.Data())
			if err := m.Ack(); err != nil {
				return err
			}
		}
	}, nil
}

type jetStreamProducer struct {
	js      jetstream.JetStream
	subject string
	// failed has the first failure.
	failed chan error
}

func (p *jetStreamProducer) fail(_ jetstream.JetStream, _ *nats.Msg, err error) {
	select {
	case p.failed <- err:
	default:
	}
}

// Put turns retries off, so that the client never reads the body again.
func (p *jetStreamProducer) Put(_ context.Context, _ uint64, body []byte) error {
	_, err := p.js.PublishAsync(p.subject, body, jetstream.WithRetryAttempts(0))
	return err
}

func (p *jetStreamProducer) Flush(ctx context.Context) error {
	select {
	case <-p.js.PublishAsyncComplete():
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-p.failed:
		return err
	default:
		return nil
	}
}
