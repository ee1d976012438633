//go:build unix

package behaviours

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/door"
)

// goActor carries out commands with the Go client.
type goActor struct {
	client    *client.Client
	producers map[string]*client.Producer
	// named has what commands have opened or taken, by their IDs.
	named sync.Map
	loads atomic.Int64
	print func(answer)
}

func act(input io.Reader, output io.Writer) {
	var printing sync.Mutex
	a := &goActor{producers: map[string]*client.Producer{}}
	a.print = func(said answer) {
		printing.Lock()
		defer printing.Unlock()
		_ = json.NewEncoder(output).Encode(said)
	}
	ctx, commands := context.Background(), json.NewDecoder(input)
	for {
		var c command
		if commands.Decode(&c) != nil {
			return
		}
		if c.Op == "put" {
			a.put(ctx, c)
			continue
		}
		go func() {
			said := answer{ID: c.ID}
			err := a.do(ctx, c, &said)
			said.failure = failureOf(err)
			a.print(said)
		}()
	}
}

// put returns when the producer has taken the messages, so that those of the next command follow them.
func (a *goActor) put(ctx context.Context, c command) {
	pending, errs := make([]client.Pending, len(c.Messages)), make([]error, len(c.Messages))
	for i, m := range c.Messages {
		if a.producers[c.Queue] == nil {
			a.producers[c.Queue], errs[i] = a.client.Producer(ctx, c.Queue, client.ProducerOptions{})
		}
		if errs[i] == nil {
			pending[i], errs[i] = a.producers[c.Queue].PutAsync(ctx, m.forClient())
		}
	}
	go func() {
		said := answer{ID: c.ID}
		for i, err := range errs {
			var r client.Receipt
			if err == nil {
				r, err = pending[i].Wait(ctx)
			}
			said.Outcomes = append(said.Outcomes, outcome{failureOf(err), r.Offset, r.Duplicate, r.Subscribers})
		}
		a.print(said)
	}()
}

func (a *goActor) do(ctx context.Context, c command, said *answer) (err error) {
	on, _ := a.named.Load(c.On)
	switch on := on.(type) {
	case *client.Consumer:
		return a.useConsumer(ctx, on, c, said)
	case *client.Delivery:
		return settle(ctx, on, c)
	case *client.Subscriber:
		e, err := first(on.Messages(ctx))
		if err != nil {
			return err
		}
		a.named.Store(c.ID, e)
		said.Message = describe(e.Message)
		said.Message.Offset, said.Message.Cursor, said.Message.Gap = e.Offset, e.Cursor(), e.Gap != nil
	case *client.Event:
		return on.Reply(ctx, c.Message.forClient())
	case *client.Table:
		said.Live = on.Live()
		for m := range on.All() {
			said.Messages = append(said.Messages, *describe(m))
		}
	case *client.Cache[string]:
		if c.Op == "invalidate" {
			return on.Invalidate(ctx, c.Key)
		}
		before := a.loads.Load()
		said.Text, err = on.Get(ctx, c.Key)
		said.Loaded = a.loads.Load() > before
	default:
		return a.useClient(ctx, c, said)
	}
	return err
}

func (a *goActor) useClient(ctx context.Context, c command, said *answer) (err error) {
	var opened any
	switch c.Op {
	case "connect":
		// Over TCP, as the other libraries connect, a kill is noticed at once.
		a.client, err = client.Dial(ctx, client.Config{Token: c.Token, Addrs: overTLS(c.Servers)})
	case "consume":
		opened, err = a.client.Consumer(ctx, c.Queue, client.ConsumerOptions{
			App: c.App, Topic: c.Topic, Filter: c.Filter, Priority: c.Priority, Window: c.Window, Dead: c.Dead,
		})
	case "listen":
		options := client.ListenOptions{Topic: c.Topic}
		if c.From != "" {
			options.From = client.After(c.From)
		}
		opened, err = a.client.Listen(ctx, c.Queue, options)
	case "table":
		opened, err = a.client.Table(ctx, c.Queue, client.ListenOptions{Topic: c.Topic, Coherent: c.Coherent})
	case "cache":
		opened, err = client.NewCache(ctx, a.client, c.Queue, a.load, client.CacheOptions{})
	case "request":
		reply, err := a.client.Request(ctx, c.Queue, c.Message.forClient())
		said.Message = describe(reply)
		return err
	case "replies":
		for reply, err := range a.client.Replies(ctx, c.Queue, c.Message.forClient()) {
			if err != nil {
				return err
			}
			a.print(answer{ID: c.ID, Message: describe(reply)})
		}
	default:
		panic("unknown command " + c.Op)
	}
	a.named.Store(c.ID, opened)
	return err
}

func (a *goActor) load(_ context.Context, path string) (string, error) {
	a.loads.Add(1)
	text, err := os.ReadFile(path)
	return string(text), err
}

func (a *goActor) useConsumer(ctx context.Context, consumer *client.Consumer, c command, said *answer) error {
	switch c.Op {
	case "next":
		d, err := first(consumer.Messages(ctx))
		if err == nil {
			a.named.Store(c.ID, d)
			said.Message = describeDelivery(d)
		}
		return err
	case "work":
		return consumer.Run(ctx, 1, func(_ context.Context, d *client.Delivery) error {
			a.print(answer{ID: c.ID, Message: describeDelivery(d)})
			block, _ := d.Props["block"].(int64)
			time.Sleep(time.Duration(block) * time.Millisecond)
			return nil
		})
	case "priority":
		return consumer.SetPriority(ctx, c.Priority)
	case "pause":
		return consumer.Pause(ctx)
	case "resume":
		return consumer.Resume(ctx)
	case "close":
		return consumer.Close()
	}
	panic("unknown command " + c.Op)
}

func settle(ctx context.Context, d *client.Delivery, c command) error {
	switch {
	case c.Op == "ack":
		return d.AckWait(ctx)
	case c.Op == "reply":
		return d.Reply(ctx, c.Message.forClient())
	case c.Op == "release" && c.Delay > 0:
		d.ReleaseAfter(time.Duration(c.Delay) * time.Millisecond)
	case c.Op == "release":
		d.ReleaseBecause(c.Reason)
	case c.Op == "reject":
		d.Reject(c.Reason)
	case c.Op == "return":
		d.Return()
	case c.Op == "extend":
		d.Extend()
	default:
		panic("unknown command " + c.Op)
	}
	return nil
}

func first[T any](all iter.Seq2[*T, error]) (*T, error) {
	for value, err := range all {
		return value, err
	}
	return nil, client.ErrClosed
}

func overTLS(servers []string) (addrs []string) {
	for _, server := range servers {
		addrs = append(addrs, "tls://"+server)
	}
	return addrs
}

func failureOf(err error) failure {
	switch {
	case err == nil:
		return failure{}
	case errors.Is(err, client.ErrNotHeld):
		return failure{"not_held", err.Error()}
	case errors.Is(err, client.ErrNoSubscribers):
		return failure{"no_subscribers", err.Error()}
	}
	return failure{string(door.ProblemOf(err).Code), err.Error()}
}

func (m message) forClient() client.Message {
	props := client.Props{}
	for name, typed := range m.Props {
		kind, text, _ := strings.Cut(typed, ":")
		switch kind {
		case "bool":
			props[name] = text == "true"
		case "int":
			props[name], _ = strconv.ParseInt(text, 10, 64)
		case "float":
			props[name], _ = strconv.ParseFloat(text, 64)
		case "bytes":
			props[name], _ = hex.DecodeString(text)
		default:
			props[name] = text
		}
	}
	put := client.Message{Body: m.Body, Topic: m.Topic, Key: m.Key, ID: m.ID, Props: props, Urgent: m.Urgent, Delete: m.Delete,
		Delay: time.Duration(m.Delay) * time.Millisecond}
	if m.NotBefore != 0 {
		put.NotBefore = time.UnixMilli(m.NotBefore)
	}
	return put
}

func describe(m client.Message) *message {
	props := map[string]string{}
	for name, value := range m.Props {
		switch value.(type) {
		case bool:
			props[name] = fmt.Sprintf("bool:%t", value)
		case int64:
			props[name] = fmt.Sprintf("int:%d", value)
		case float64:
			props[name] = fmt.Sprintf("float:%g", value)
		case []byte:
			props[name] = fmt.Sprintf("bytes:%x", value)
		default:
			props[name] = fmt.Sprintf("text:%s", value)
		}
	}
	described := &message{Body: m.Body, Topic: m.Topic, Key: m.Key, ID: m.ID, Props: props, Urgent: m.Urgent, Delete: m.Delete}
	if !m.NotBefore.IsZero() {
		described.NotBefore = m.NotBefore.UnixMilli()
	}
	return described
}

func describeDelivery(d *client.Delivery) *message {
	m := describe(d.Message)
	m.Offset, m.Attempt, m.Epoch, m.Reason = d.Offset, d.Attempt, d.Epoch, d.Reason
	return m
}
