package peer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const (
	// requestPatience is short because a cluster that has no leader yet leaves a request unanswered.
	requestPatience = time.Second
	resendAfter     = 100 * time.Millisecond
	// maxUnconfirmed bounds the goroutines of a resendingProducer.
	maxUnconfirmed = 10_000
)

// JetStream on three servers. Only the first keeps a receipt's promise through a power cut, as Ramify does.
var (
	JetStreamSyncing    = newJetStream("JetStream syncing", `, sync_interval: "always"`)
	JetStreamNotSyncing = newJetStream("JetStream not syncing", "")
)

func newJetStream(name, syncing string) *Peer {
	return &Peer{Name: name, Find: installNATS, start: func(ctx context.Context, program string, r *Running) (attach, error) {
		var listens, routes, settings [clusterSize]string
		for i := range listens {
			listens[i] = address(r.reservePort())
			routes[i] = strconv.Quote("nats://" + listens[i])
		}
		for i, listen := range listens {
			settings[i] = fmt.Sprintf("jetstream {store_dir: %q%s}\ncluster {name: bench, listen: %q, routes: [%s]}\n",
				filepath.Join(r.dir, fmt.Sprint(i+1)), syncing, listen, strings.Join(routes[:], ", "))
		}
		n, err := startNATS(ctx, program, r, settings[:]...)
		return n.attachJetStream, err
	}}
}

func (n *natsServers) open(s *session, first int, options ...jetstream.JetStreamOpt) (jetstream.JetStream, error) {
	conn, err := n.dial(s, first)
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn, options...)
}

// create repeats a request that makes a replicated stream or consumer until that has a leader, and returns that server's index.
func (n *natsServers) create(ctx context.Context, request func(context.Context) (*jetstream.ClusterInfo, error)) (leader int, err error) {
	err = n.await(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, requestPatience)
		defer cancel()
		cluster, err := request(ctx)
		leader = slices.IndexFunc(n.processes, func(p *launch.Process) bool { return cluster != nil && p.Name == cluster.Leader })
		if err == nil && leader < 0 {
			return errors.New("there is no leader yet")
		}
		return err
	})
	return leader, err
}

// attachJetStream connects each client to the server that leads what it uses. The stream keeps acked messages, which is
// faster than having it remove them.
func (n *natsServers) attachJetStream(ctx context.Context, l Load, s *session) error {
	admin, err := n.open(s, 0)
	if err != nil {
		return err
	}
	name := newName()
	leader, err := n.create(ctx, func(ctx context.Context) (*jetstream.ClusterInfo, error) {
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
		if s.consumers[i], err = n.pull(ctx, s, admin, name, config); err != nil {
			return err
		}
	}

	if l.Signal != nil {
		js, err := n.open(s, leader)
		producer := &resendingProducer{js: js, subject: name, slots: make(chan struct{}, maxUnconfirmed)}
		s.producer, s.pause, s.leader = producer, &producer.pause, n.processes[leader]
		return err
	}
	producer := &jetStreamProducer{subject: name}
	s.producer = producer
	// The load's own window is the limit. Receipts may trail the deliveries that move it.
	producer.js, err = n.open(s, leader, jetstream.WithPublishAsyncMaxPending(1<<20), jetstream.WithPublishAsyncErrHandler(producer.fail))
	return err
}

func (n *natsServers) pull(ctx context.Context, s *session, admin jetstream.JetStream, stream string, config jetstream.ConsumerConfig) (load.Consumer, error) {
	leader, err := n.create(ctx, func(ctx context.Context) (*jetstream.ClusterInfo, error) {
		consumer, err := admin.CreateOrUpdateConsumer(ctx, stream, config)
		if err != nil {
			return nil, err
		}
		return consumer.CachedInfo().Cluster, nil
	})
	if err != nil {
		return nil, err
	}
	js, err := n.open(s, leader)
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
	// keyed adds each message's key to the subject.
	keyed bool
	// failed has the first failure.
	failed atomic.Pointer[error]
}

func (p *jetStreamProducer) fail(_ jetstream.JetStream, _ *nats.Msg, err error) {
	p.failed.CompareAndSwap(nil, &err)
}

// Put turns retries off, so that the client never reads the body again.
func (p *jetStreamProducer) Put(_ context.Context, seq uint64, body []byte) error {
	subject := p.subject
	if p.keyed {
		subject += load.KeyOf(seq)
	}
	_, err := p.js.PublishAsync(subject, body, jetstream.WithRetryAttempts(0))
	return err
}

func (p *jetStreamProducer) Flush(ctx context.Context) error {
	select {
	case <-p.js.PublishAsyncComplete():
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := p.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// resendingProducer does what Ramify's client does by itself: it sends a message again, under the same ID, until it has a receipt.
type resendingProducer struct {
	js      jetstream.JetStream
	subject string

	slots   chan struct{}
	sending sync.WaitGroup
	mu      sync.Mutex
	pause   load.Pause
}

func (p *resendingProducer) Put(ctx context.Context, seq uint64, body []byte) error {
	p.slots <- struct{}{}
	put, body := time.Now(), bytes.Clone(body)
	p.sending.Go(func() {
		defer func() { <-p.slots }()
		for ctx.Err() == nil && !p.try(ctx, seq, body) {
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pause.Note(put, time.Now())
	})
	return nil
}

// try takes resendAfter to fail.
func (p *resendingProducer) try(ctx context.Context, seq uint64, body []byte) bool {
	ctx, cancel := context.WithTimeout(ctx, resendAfter)
	defer cancel()
	_, err := p.js.Publish(ctx, p.subject, body, jetstream.WithMsgID(strconv.FormatUint(seq, 10)), jetstream.WithRetryAttempts(0))
	if err != nil {
		<-ctx.Done()
	}
	return err == nil
}

func (p *resendingProducer) Flush(ctx context.Context) error {
	p.sending.Wait()
	return ctx.Err()
}
