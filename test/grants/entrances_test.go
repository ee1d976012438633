package grants

import (
	"fmt"
	"iter"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

// request is what a reader asks for, and the topics that this matches.
type request struct {
	topic, filter string
	// glob is the same for Redis.
	glob    string
	matches []string
}

// nextBody blocks until a reader's next message has come.
type nextBody func() string

// entrance is one way in, for one token. A function is nil where it has no such thing. Each refusal is a client.ErrForbidden.
type entrance struct {
	name    string
	queues  []string
	read    func(queue string, r request) (nextBody, error)
	put     func(queue, topic, body string) error
	consume func(dead bool) error
}

func (s site) entrances(h holder) []entrance {
	all := []entrance{s.overHTTP(h.token), s.overRedis(h.token, s.proxy.Redis(), broadcast), s.overRedis(h.token, s.Nodes[0].Redis(), stream)}
	all = append(all, s.overWebSocket(h.token, wsclient.Msgpack), s.overWebSocket(h.token, wsclient.JSON))
	if h.endUser {
		return all
	}
	checked := s.dial(h.token)
	return append(all, s.overClient(checked), s.byPeeking(checked), s.overUncheckedLink(h.token))
}

var listened = []string{broadcast, stream, state}

func pull[E any](s site, events iter.Seq2[*E, error], body func(*E) []byte) nextBody {
	next, stop := iter.Pull2(events)
	s.T.Cleanup(stop)
	return func() string {
		event, err, more := next()
		if err != nil || !more {
			return fmt.Sprint("the end: ", err)
		}
		return string(body(event))
	}
}

func (s site) dial(token string) *client.Client {
	return s.DialWith(client.Config{Token: token, Addrs: []string{s.proxy.Addr()}})
}

func (s site) overClient(c *client.Client) entrance {
	return entrance{name: "the Go client", queues: listened,
		read: func(queue string, r request) (nextBody, error) {
			subscriber, err := c.Listen(s.Ctx, queue, client.ListenOptions{Topic: r.topic, Filter: r.filter})
			if err != nil {
				return nil, err
			}
			return pull(s, subscriber.Messages(s.Ctx), func(e *client.Event) []byte { return e.Body }), nil
		},
		put: func(queue, topic, body string) error {
			producer, err := c.Producer(s.Ctx, queue, client.ProducerOptions{})
			if err == nil {
				_, err = producer.Put(s.Ctx, client.Message{Topic: topic, Body: []byte(body)})
			}
			return err
		},
		consume: func(dead bool) error {
			_, err := c.Consumer(s.Ctx, jobs, client.ConsumerOptions{Dead: dead})
			return err
		},
	}
}

func (s site) byPeeking(c *client.Client) entrance {
	return entrance{name: "a peek", queues: []string{stream, state, jobs}, read: func(queue string, r request) (nextBody, error) {
		peeked := c.Peek(s.Ctx, queue, client.PeekOptions{Topic: r.topic, Filter: r.filter})
		for _, err := range peeked {
			if err != nil {
				return nil, err
			}
		}
		return pull(s, peeked, func(p *client.Peeked) []byte { return p.Body }), nil
	}}
}

func (s site) dialer(token string) link.Dialer {
	return link.Dialer{TLS: auth.ClientTLS(Must(auth.ParseToken(token))(s.T).Fingerprint, nil), Hello: wire.Hello{Token: token, Timeout: link.MaxTimeout}}
}

// overUncheckedLink is a client that is not told its own grants, so the server alone holds it to them.
func (s site) overUncheckedLink(token string) entrance {
	c := Must(driver.Dial(s.Ctx, driver.Config{Dialer: s.dialer(token), Addrs: []string{s.proxy.Addr()}}))(s.T)
	s.T.Cleanup(func() { c.Close() })
	return entrance{name: "a client that checks nothing", queues: listened,
		read: func(queue string, r request) (nextBody, error) {
			subscriber, err := c.Listen(s.Ctx, queue, driver.ListenOptions{Topic: r.topic, Filter: r.filter})
			if err != nil {
				return nil, err
			}
			return pull(s, subscriber.Messages(s.Ctx), func(e *driver.Event) []byte { return e.Body }), nil
		},
		put: func(queue, topic, body string) error {
			producer, err := c.Producer(s.Ctx, queue, driver.ProducerOptions{})
			if err == nil {
				_, err = producer.Put(s.Ctx, &driver.Message{Topic: topic, Body: []byte(body)})
			}
			return err
		},
		consume: func(dead bool) error {
			_, err := c.Poller(s.Ctx, jobs, leaf.ConsumerOptions{Dead: dead}, time.Time{})
			return err
		},
	}
}
