package client

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

func call[Answer, Request any](ctx context.Context, c *Client, method string, request Request) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, refusal(model.CodeInvalid, "%v", err)
	}
	reply, err := c.exchange(ctx, method, body)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(reply, &answer); err != nil {
		return answer, unreadable(method, err)
	}
	return answer, nil
}

// exchange sends a call again and again, until it is answered or refused for good, or ctx ends.
func (c *Client) exchange(ctx context.Context, method string, body json.RawMessage) ([]byte, error) {
	ask := wire.Call{Method: method, Body: body, Change: wire.ChangeID(rand.Uint64() | 1)}
	if tooLarge := ask.Check(); tooLarge != nil {
		return nil, publicError(tooLarge)
	}
	var backoff link.Backoff
	last := errors.New("no server is connected")
	var asked *link.Link
	var since time.Time
	for ctx.Err() == nil {
		c.mu.RLock()
		l, relinked, ended := c.link, c.relinked, c.err
		c.mu.RUnlock()
		if ended != nil {
			return nil, ended
		}
		if l == nil {
			select {
			case <-relinked:
			case <-ctx.Done():
			}
			continue
		}
		repeated := asked != nil
		if l != asked {
			asked, since = l, time.Now()
		} else if time.Since(since) > pathPatience {
			c.unhelpful.Store(l)
		}
		reply, err := l.Call(ctx, ask)
		switch {
		case err == nil:
			return reply, nil
		case repeated && method == wire.MethodKick && model.AsError(err).Code == model.CodeNotFound:
			// No log remembers a kick, so the first attempt may have done it, and lost its answer.
			return json.RawMessage("{}"), nil
		case model.Final(err):
			return nil, publicError(err)
		case ctx.Err() == nil:
			last = err
		case !errors.As(last, new(*model.Error)):
			last = errors.New("the server did not answer; a majority of the nodes may be down")
		}
		backoff.Wait(ctx)
	}
	return nil, unreachable(ctx.Err(), "no answer came in time: %v", last)
}

// command is a call whose answer says nothing.
func command[Request any](ctx context.Context, c *Client, method string, request Request) error {
	_, err := call[struct{}](ctx, c, method, request)
	return err
}
