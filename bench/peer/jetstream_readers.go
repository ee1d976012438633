package peer

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

// readerHeartbeat is long, so that an ordered consumer which waits for a busy server does not make itself anew.
const readerHeartbeat = 30 * time.Second

// JetStreamAlone serves readers that keep their own place: ordered consumers of a stream, or watchers of a key-value bucket.
// One server that does not sync spares it replication, agreement on each new consumer, and the hops between servers.
var JetStreamAlone = &Peer{Name: "JetStream on one server", Find: installNATS, start: func(ctx context.Context, program string, r *Running) (attach, error) {
	n, err := startNATS(ctx, program, r, fmt.Sprintf("jetstream {store_dir: %q, limits {default_max_consumers: -1}}\n", filepath.Join(r.dir, "1")))
	return n.attachReaders, err
}}

func (n *natsServers) attachReaders(ctx context.Context, l Load, s *session) (err error) {
	name := newName()
	producer := &jetStreamProducer{subject: name}
	s.producer = producer
	producer.js, err = n.open(s, 0, jetstream.WithPublishAsyncMaxPending(1<<20), jetstream.WithPublishAsyncErrHandler(producer.fail))
	if err != nil {
		return err
	}
	if l.Entries > 0 {
		producer.subject, producer.keyed = "$KV."+name+".", true
		if _, err := producer.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name}); err != nil {
			return err
		}
		return n.attachWatchers(ctx, l, s, name)
	}
	if _, err := producer.js.CreateStream(ctx, jetstream.StreamConfig{Name: name}); err != nil {
		return err
	}
	return n.attachOrdered(l, s, name)
}

// attachOrdered uses consumers to which the server pushes, so that there are neither requests for messages nor acks.
func (n *natsServers) attachOrdered(l Load, s *session, stream string) error {
	for c := range l.Connections {
		conn, err := n.dial(s, 0)
		if err != nil {
			return err
		}
		js, err := conn.JetStream(nats.MaxWait(patience))
		if err != nil {
			return err
		}
		ordered := func(handler nats.MsgHandler) (*nats.Subscription, error) {
			return js.Subscribe("", handler, nats.BindStream(stream), nats.OrderedConsumer(), nats.IdleHeartbeat(readerHeartbeat))
		}
		for i := c; i < l.Consumers; i += l.Connections {
			if s.consumers[i], err = subscribe(conn, s, ordered); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *natsServers) attachWatchers(ctx context.Context, l Load, s *session, name string) error {
	for c := range l.Connections {
		js, err := n.open(s, 0)
		if err != nil {
			return err
		}
		bucket, err := js.KeyValue(ctx, name)
		if err != nil {
			return err
		}
		for i := c; i < l.Consumers; i += l.Connections {
			s.takers = append(s.takers, func(ctx context.Context, reading *load.Reading) error { return watch(ctx, bucket, reading) })
		}
	}
	return nil
}

// watch returns at the nil entry, which says that the watcher has all the values.
func watch(ctx context.Context, bucket jetstream.KeyValue, reading *load.Reading) error {
	watcher, err := bucket.WatchAll(ctx)
	if err != nil {
		return err
	}
	for entry := range watcher.Updates() {
		if entry == nil {
			return nil
		}
		reading.Entry(entry.Key(), entry.Value())
	}
	return ctx.Err()
}
