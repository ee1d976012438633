package driver

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Call is [Conn.Exchange] for a request and an answer in JSON.
func Call[Answer any](ctx context.Context, c *Conn, method string, request any) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, leaf.Refusal(model.CodeInvalid, "%v", err)
	}
	reply, err := c.Exchange(ctx, wire.Call{Method: method, Body: body})
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(reply, &answer); err != nil {
		return answer, Unreadable(method, err)
	}
	return answer, nil
}

// HasQueue reports whether the queue with that whole name exists, and does not make it. It asks only if the connection
// does not have the queue open. It is for the doors' connection, since the server answers no client.
func (c *Conn) HasQueue(ctx context.Context, name string) (bool, error) {
	if c.hasOpen(name) {
		return true, nil
	}
	_, err := Call[model.Queue](ctx, c, wire.MethodOpenQueue, wire.Open{Queue: name, Again: true})
	if errors.Is(err, leaf.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (c *Conn) hasOpen(name string) bool {
	c.mu.RLock()
	a := c.attachments[name]
	c.mu.RUnlock()
	if a == nil {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.core.Err() == nil && a.core.Queue().ID != 0
}

// Unreadable is the error for an answer that cannot be decoded.
func Unreadable(method string, err error) error {
	return leaf.Unreachable(nil, "the answer to %s cannot be read: %v", method, err)
}

// Exchange sends a call again and again, until it is answered or refused for good, or ctx ends.
// Every attempt has the same change ID, so that a change is made only once.
func (c *Conn) Exchange(ctx context.Context, call wire.Call) ([]byte, error) {
	call.Change = wire.ChangeID(rand.Uint64() | 1)
	if tooLarge := call.Check(); tooLarge != nil {
		return nil, leaf.FromModel(tooLarge)
	}
	var backoff link.Backoff
	last := errors.New("no server is connected")
	var asked *link.Link
	var askedSince time.Time
	for ctx.Err() == nil {
		l, err := c.awaitLink(ctx)
		if err != nil {
			return nil, err
		}
		if l == nil {
			continue
		}
		repeated := asked != nil
		if l != asked {
			asked = l
			askedSince = time.Now()
		} else if time.Since(askedSince) > leaf.PathPatience {
			c.unhelpful.Store(l)
		}
		reply, err := l.Call(ctx, call)
		switch {
		case err == nil:
			return reply, nil
		case repeated && call.Method == wire.MethodKick && model.AsError(err).Code == model.CodeNotFound:
			// No log remembers a kick, so the first attempt may have done it, and lost its answer.
			return []byte("{}"), nil
		case model.Final(err):
			return nil, leaf.FromModel(err)
		case ctx.Err() == nil:
			last = err
		case !errors.As(last, new(*model.Error)):
			last = errors.New("the server did not answer; a majority of the nodes may be down")
		}
		backoff.Wait(ctx)
	}
	return nil, leaf.Unreachable(ctx.Err(), "no answer came in time: %v", last)
}

// awaitLink returns the present link. If there is none, it returns nil when that may have changed or ctx has ended.
func (c *Conn) awaitLink(ctx context.Context) (*link.Link, error) {
	c.mu.RLock()
	l, relinked, err := c.link, c.relinked, c.err
	c.mu.RUnlock()
	if l == nil && err == nil {
		select {
		case <-relinked:
		case <-ctx.Done():
		}
	}
	return l, err
}
