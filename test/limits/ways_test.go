//go:build unix

package limits

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/lines"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// Each way of reaching the broker returns a refusal as an error, and fails the test at any other failure.

func (s site) refusal(err error) error {
	s.Helper()
	if err != nil && !errors.Is(err, client.ErrRefused) {
		s.Errorf("this is no refusal: %.300v", err)
	}
	return err
}

func (s site) putWith(options client.ProducerOptions, queue string, m client.Message) error {
	p, err := s.client.Producer(s.ctx, queue, options)
	if err == nil {
		defer p.Close()
		_, err = p.Put(s.ctx, m)
	}
	return s.refusal(err)
}

func (s site) putByGo(queue string, m client.Message) error {
	return s.putWith(client.ProducerOptions{}, queue, m)
}

func (s site) consume(queue string, options client.ConsumerOptions) error {
	consumer, err := s.client.Consumer(s.ctx, queue, options)
	if err == nil {
		s.check(consumer.Close())
	}
	return s.refusal(err)
}

func (s site) command(input []byte, args ...string) error {
	s.Helper()
	cmd := exec.CommandContext(s.ctx, program.Path, append(args, "--server", s.Nodes[0].Addr, "--token", "@"+s.AdminTokenFile, "--timeout", "1m")...)
	cmd.Stdin = bytes.NewReader(input)
	_, err := cmd.Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		s.check(err)
		return nil
	}
	if code := exit.ExitCode(); code != 1 && code != 2 {
		s.Errorf("it exited with %d, which is no refusal", code)
	}
	return errors.New(string(exit.Stderr))
}

func jsonOf(m client.Message) []byte { return lines.AppendEvent(nil, &client.Event{Message: m}) }

// open returns when the answer's header has come.
func (s site) open(method, path string, body []byte) (io.ReadCloser, error) {
	s.Helper()
	request := Must(http.NewRequestWithContext(s.ctx, method, s.http+"/v1/queues/"+path, bytes.NewReader(body)))(s.T)
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.Errorf("there is no answer: %.300v", err)
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusInternalServerError {
		s.Errorf("%s is no refusal: %s", response.Status, text)
	}
	return nil, errors.New(string(text))
}

// metric is the value of a series without labels.
func (s site) metric(name string) float64 {
	s.Helper()
	response := Must(http.Get(s.http + "/metrics"))(s.T)
	defer response.Body.Close()
	_, rest, found := strings.Cut(string(Must(io.ReadAll(response.Body))(s.T)), "\n"+name+" ")
	if !found {
		s.Fatalf("there is no metric %s", name)
	}
	value, _, _ := strings.Cut(rest, "\n")
	return Must(strconv.ParseFloat(value, 64))(s.T)
}

func (s site) request(method, path string, body []byte) error {
	s.Helper()
	answer, err := s.open(method, path, body)
	if err == nil {
		answer.Close()
	}
	return err
}

func (s site) post(path, format string, args ...any) error {
	s.Helper()
	return s.request(http.MethodPost, path, fmt.Appendf(nil, format, args...))
}

func (s site) putByHTTP(queue string, m client.Message) error {
	return s.post(queue+"/put", `{"messages":[%s]}`, jsonOf(m))
}

// putters are the ways to put a message in any queue.
var putters = map[string]func(s site, queue string, m client.Message) error{
	"Go": site.putByGo,
	"command line": func(s site, queue string, m client.Message) error {
		return s.command(jsonOf(m), "put", queue, "--json")
	},
	"HTTP": site.putByHTTP,
}

// choosers are the ways to give a topic pattern and a filter.
var choosers = map[string]func(s site, topic, filter string) error{
	"consumer": func(s site, topic, filter string) error {
		return s.consume("chosen", client.ConsumerOptions{Topic: topic, Filter: filter})
	},
	"subscriber": func(s site, topic, filter string) error {
		subscriber, err := s.client.Listen(s.ctx, "broadcast/chosen", client.ListenOptions{Topic: topic, Filter: filter})
		if err == nil {
			s.check(subscriber.Close())
		}
		return s.refusal(err)
	},
	"peek": func(s site, topic, filter string) error {
		for _, err := range s.client.Peek(s.ctx, "witness", client.PeekOptions{Topic: topic, Filter: filter}) {
			return s.refusal(err)
		}
		return nil
	},
	"command line": func(s site, topic, filter string) error {
		return s.command(nil, "get", "chosen", "--topic", topic, "--filter", filter, "--idle", "1ms")
	},
	"HTTP get": func(s site, topic, filter string) error {
		return s.post("priority/chosen/get", "%s", Must(json.Marshal(map[string]string{"topic": topic, "filter": filter, "wait": "0s"}))(s.T))
	},
	"HTTP events": func(s site, topic, filter string) error {
		return s.request(http.MethodGet, "broadcast/chosen/events?"+url.Values{"topic": {topic}, "filter": {filter}}.Encode(), nil)
	},
}

type redisConn struct {
	site
	socket net.Conn
	in     *bufio.Reader
}

func (s site) dialRedis() redisConn {
	socket := Must(net.Dial("tcp", s.redis))(s.T)
	s.Cleanup(func() { socket.Close() })
	s.check(socket.SetDeadline(time.Now().Add(patience)))
	return redisConn{s, socket, bufio.NewReader(socket)}
}

func (s site) signInToRedis() redisConn {
	c := s.dialRedis()
	s.check(c.call("AUTH", s.token))
	return c
}

func (c redisConn) call(words ...string) error {
	command := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		command = fmt.Appendf(command, "$%d\r\n%s\r\n", len(word), word)
	}
	return c.send(command)
}

// send writes all before it reads, as most clients do, and reads one line of the reply.
func (c redisConn) send(command []byte) error {
	c.Helper()
	Must(c.socket.Write(command))(c.T)
	if line := Must(c.in.ReadString('\n'))(c.T); strings.HasPrefix(line, "-") {
		return errors.New(line)
	}
	return nil
}
