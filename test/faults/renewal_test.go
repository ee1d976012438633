package faults

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestSlowlyAClientEndsWhenItsSourceHasNoGoodToken(t *testing.T) {
	slow(t)
	t.Parallel()
	c := testcluster.Start(t, 1)
	old, good, foreign := c.Invite("client"), c.Invite("client"), testcluster.Start(t, 1).Invite("client")
	giving := func(token string) func(context.Context) (string, error) {
		return func(context.Context) (string, error) { return token, nil }
	}
	// Each is under what its client's error must say.
	sources := map[string]func(context.Context) (string, error){
		"revoked":         giving(old),
		"malformed":       giving("<h1>Bad gateway</h1>"),
		"bad signature":   giving(good[:len(good)-8] + "AAAAAAAA"),
		"another cluster": giving(foreign),
		"sealed":          func(context.Context) (string, error) { return "", errors.New("the vault is sealed") },
		"took more than": func(context.Context) (string, error) {
			<-t.Context().Done()
			return good, nil
		},
	}
	var calls atomic.Int32
	clients := map[string]*client.Client{}
	for want, source := range sources {
		clients[want] = c.DialWith(client.Config{Token: old, TokenSource: func(ctx context.Context) (string, error) {
			calls.Add(1)
			return source(ctx)
		}})
	}
	c.Check(c.Admin.RevokeToken(c.Ctx, old))
	for want, holder := range clients {
		c.Await("the client has ended", func() bool { return holder.Err() != nil })
		if err := holder.Err(); !errors.Is(err, client.ErrUnauthorized) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
	if got := int(calls.Load()); got > 40*len(sources) {
		t.Errorf("the sources were called %d times", got)
	}
}

func TestSlowlyASourceThatMissesTheGraceServesTheNextDial(t *testing.T) {
	slow(t)
	t.Parallel()
	c := testcluster.Start(t, 1)
	old, next, answer := c.Invite("client"), c.Invite("client"), make(chan struct{})
	holder := c.DialWith(client.Config{Token: old, TokenSource: func(ctx context.Context) (string, error) {
		select {
		case <-answer:
		case <-ctx.Done():
		}
		return next, ctx.Err()
	}})
	consumer := c.Consumer(holder, "jobs", client.ConsumerOptions{})
	c.Check(c.Admin.RevokeToken(c.Ctx, old))
	c.Await("the link is closed", func() bool { return !consumer.Live() })
	close(answer)
	c.Put(c.Producer(holder, "jobs"), 0, 2)
	c.Same("the messages", c.Drain(consumer, 2), testcluster.Numbers(0, 2))
}
