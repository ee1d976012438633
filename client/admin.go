package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Admin manages a cluster, and needs an admin's token. Each call blocks until it is answered, through any failover,
// or until ctx ends; it then returns ErrUnreachable, and a change may or may not have been made.
type Admin struct{ client *Client }

// Admin returns the calls that manage the cluster.
func (c *Client) Admin() Admin { return Admin{c} }

// Status describes the cluster. It is answered even when no majority is up.
func (a Admin) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, a.client, wire.MethodStatus, struct{}{})
}

// Tree describes a queue's tree, from its primary down to its clients.
func (a Admin) Tree(ctx context.Context, queue string) (Hop, error) {
	return call[Hop](ctx, a.client, wire.MethodTree, wire.Named{Name: queue})
}

// DrainNode starts to move a node's copies to other nodes, and returns at once; Status shows how many are left.
// It also works for a node that is down. It is refused if too few nodes would be left for the copies.
func (a Admin) DrainNode(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, a.client, wire.MethodNodeDrain, wire.Named{Name: name})
	return err
}

// RemoveNode removes a node that is drained. If it is running, it stops.
func (a Admin) RemoveNode(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, a.client, wire.MethodNodeRm, wire.Named{Name: name})
	return err
}

func removes(method string) bool {
	return method == wire.MethodDomainRm || method == wire.MethodNodeRm || method == wire.MethodKick
}

func call[Answer, Request any](ctx context.Context, c *Client, method string, request Request) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	ask := wire.Call{Method: method, Body: body}
	if tooLarge := ask.Check(); tooLarge != nil {
		return answer, publicError(tooLarge)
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
			return answer, ended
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
			if err := json.Unmarshal(reply, &answer); err != nil {
				return answer, fmt.Errorf("the answer to %s cannot be read: %w", method, err)
			}
			return answer, nil
		case repeated && removes(method) && wire.AsError(err).Code == wire.CodeNotFound:
			// The first attempt did it, and its answer was lost.
			return answer, nil
		case wire.Final(err):
			return answer, publicError(err)
		case ctx.Err() == nil:
			last = err
		case !errors.As(last, new(*wire.Error)):
			last = errors.New("the server did not answer; a majority of the nodes may be down")
		}
		backoff.Wait(ctx)
	}
	return answer, unreachable(ctx.Err(), "no answer came in time: %v", last)
}
