package grants

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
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

// call makes a request of the HTTP door, and returns the body of a good answer.
func (s site) call(token, method, path, body string) (*bufio.Reader, error) {
	ctx, cancel := context.WithCancel(s.Ctx)
	s.T.Cleanup(cancel)
	request := Must(http.NewRequestWithContext(ctx, method, s.proxy.HTTP()+"/v1/queues/"+path, strings.NewReader(body)))(s.T)
	request.Header.Set("Authorization", "Bearer "+token)
	response := Must(http.DefaultClient.Do(request))(s.T)
	s.T.Cleanup(func() { response.Body.Close() })
	if response.StatusCode == http.StatusOK {
		return bufio.NewReader(response.Body), nil
	}
	said, _ := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusForbidden {
		return nil, fmt.Errorf("%w: %s", client.ErrForbidden, said)
	}
	return nil, fmt.Errorf("%s: %s", response.Status, said)
}

// event is a message or a gap of an event stream, or the news that it is live.
type event struct {
	id           string
	Body, Cursor string
	Gap          *struct{}
	Live         *bool
}

func (s site) nextEvent(events *bufio.Reader) (e event) {
	for {
		switch field, value, _ := strings.Cut(strings.TrimSpace(Must(events.ReadString('\n'))(s.T)), ": "); field {
		case "id":
			e.id = value
		case "data":
			s.Check(json.Unmarshal([]byte(value), &e))
			return e
		}
	}
}

func (s site) overHTTP(token string) entrance {
	return entrance{name: "HTTP", queues: listened,
		read: func(queue string, r request) (nextBody, error) {
			events, err := s.call(token, http.MethodGet, queue+"/events?"+url.Values{"topic": {r.topic}, "filter": {r.filter}}.Encode(), "")
			return func() string {
				for {
					if e := s.nextEvent(events); e.Live == nil {
						return e.Body
					}
				}
			}, err
		},
		put: func(queue, topic, body string) error {
			_, err := s.call(token, http.MethodPost, queue+"/put", fmt.Sprintf(`{"messages":[{"topic":%q,"body":%q}]}`, topic, body))
			return err
		},
		consume: func(dead bool) error {
			_, err := s.call(token, http.MethodPost, jobs+"/get", fmt.Sprintf(`{"dead":%v,"wait":"0s"}`, dead))
			return err
		},
	}
}

// redisConn is a connection to a Redis door that has signed in.
type redisConn struct {
	site
	net.Conn
	in *bufio.Reader
}

func (s site) dialRedis(token, addr string) redisConn {
	conn := Must(net.Dial("tcp", addr))(s.T)
	s.T.Cleanup(func() { conn.Close() })
	s.Check(conn.SetDeadline(time.Now().Add(Patience)))
	c := redisConn{s, conn, bufio.NewReader(conn)}
	Must(c.do("AUTH", token))(s.T)
	return c
}

func (c redisConn) do(words ...string) ([]string, error) {
	command := fmt.Sprintf("*%d\r\n", len(words))
	for _, word := range words {
		command += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
	}
	Must(io.WriteString(c, command))(c.T)
	return c.reply()
}

// reply reads one, and returns its parts as texts.
func (c redisConn) reply() (parts []string, err error) {
	line := strings.TrimSpace(Must(c.in.ReadString('\n'))(c.T))
	switch {
	case strings.Contains(line, "NOPERM"):
		return nil, fmt.Errorf("%w: %s", client.ErrForbidden, line)
	case line[0] == '-':
		return nil, fmt.Errorf("the reply %s", line)
	case line[0] == '$':
		return []string{strings.TrimSpace(Must(c.in.ReadString('\n'))(c.T))}, nil
	case line[0] != '*':
		return []string{line[1:]}, nil
	}
	for range Must(strconv.Atoi(line[1:]))(c.T) {
		parts = append(parts, Must(c.reply())(c.T)...)
	}
	return parts, nil
}

func (s site) overRedis(token, addr, queue string) entrance {
	return entrance{name: "Redis", queues: []string{queue},
		read: func(_ string, r request) (nextBody, error) {
			c := s.dialRedis(token, addr)
			_, err := c.do("PSUBSCRIBE", r.glob)
			if err == nil && len(r.matches) == len(topics) {
				// No pattern but the empty one matches a message without a topic. A token that lacks such messages is refused.
				_, _ = c.do("SUBSCRIBE", "")
			}
			return func() string {
				push := Must(c.reply())(s.T)
				return push[len(push)-1]
			}, err
		},
		put: func(_, topic, body string) error {
			_, err := s.dialRedis(token, addr).do("PUBLISH", topic, body)
			return err
		},
	}
}
