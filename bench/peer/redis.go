package peer

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

// Redis is pub/sub on one server, which stores nothing and drops no slow subscriber.
var Redis = &Peer{Name: "Redis", start: startRedis, Find: func(context.Context) (string, error) {
	return onPath("redis-server", "install Debian's or conda-forge's package redis-server, and put it on PATH")
}}

type redisServer struct{ addr, password string }

func startRedis(ctx context.Context, program string, r *Running) (attach, error) {
	port := r.reservePort()
	r.run("redis", nil, program, "--bind", loopback, "--port", strconv.Itoa(port), "--save", "", "--client-output-buffer-limit", "pubsub 0 0 0")
	server := redisServer{addr: address(port)}
	return server.attach, r.await(ctx, func(ctx context.Context) error {
		// The client would log each refusal.
		probe, err := net.Dial("tcp", server.addr)
		if err != nil {
			return err
		}
		probe.Close()
		client := server.newClient()
		defer client.Close()
		info := client.InfoMap(ctx, "server")
		r.Version = "Redis " + info.Item("Server", "redis_version")
		return info.Err()
	})
}

func (r redisServer) newClient() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: r.addr, Password: r.password, Protocol: 2, ReadTimeout: startPatience, MaxRetries: -1})
}

func (r redisServer) attach(ctx context.Context, l Load, s *session) error {
	if l.Connections != l.Consumers {
		return fmt.Errorf("a subscriber of Redis is a connection, so %d cannot share %d", l.Consumers, l.Connections)
	}
	client, channel := r.newClient(), newName()
	s.onClose(func() { client.Close() })
	s.producer = &redisProducer{client: client, channel: channel, waiting: make(chan []byte, l.Window), ended: make(chan struct{})}
	return s.connectEach(ctx, func(ctx context.Context, _ func(), _ int) (load.Consumer, error) {
		subscription := client.Subscribe(ctx, channel)
		s.onClose(func() { subscription.Close() })
		_, err := subscription.Receive(ctx)
		return func(ctx context.Context, tally *load.Tally) error {
			defer context.AfterFunc(ctx, func() { subscription.Close() })()
			var body []byte
			for {
				m, err := subscription.ReceiveMessage(ctx)
				if err != nil {
					return err
				}
				body = append(body[:0], m.Payload...)
				tally.Delivered(body)
			}
		}, err
	})
}

// redisProducer sends in one pipeline all that was put while the last was on its way.
type redisProducer struct {
	client  *redis.Client
	channel string
	waiting chan []byte
	// err is set before ended is closed.
	ended chan struct{}
	err   error
}

func (p *redisProducer) Put(ctx context.Context, seq uint64, body []byte) error {
	if seq == 0 {
		go func() {
			defer close(p.ended)
			p.err = p.send(ctx)
		}()
	}
	select {
	case p.waiting <- bytes.Clone(body):
		return nil
	case <-p.ended:
		return p.err
	}
}

func (p *redisProducer) send(ctx context.Context) error {
	for pipeline := p.client.Pipeline(); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case body, more := <-p.waiting:
			if !more {
				return nil
			}
			pipeline.Publish(ctx, p.channel, body)
		}
		for range len(p.waiting) {
			pipeline.Publish(ctx, p.channel, <-p.waiting)
		}
		if _, err := pipeline.Exec(ctx); err != nil {
			return err
		}
	}
}

func (p *redisProducer) Flush(context.Context) error {
	close(p.waiting)
	<-p.ended
	return p.err
}
