package client

import (
	"context"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Admin manages a cluster, and needs an admin's token. Each call blocks until it is answered, through any failover,
// or until ctx ends; it then returns ErrUnreachable, and a change may or may not have been made.
// A change is made once, however often the client has to send it.
type Admin struct{ client *Client }

// Admin returns the calls that manage the cluster.
func (c *Client) Admin() Admin { return Admin{c} }

// call sends a request until it is answered, and decodes the answer.
func call[Answer any](ctx context.Context, c *Client, method string, request any) (Answer, error) {
	return driver.Call[Answer](ctx, c.conn, method, request)
}

// command is a call whose answer says nothing.
func command(ctx context.Context, c *Client, method string, request any) error {
	_, err := call[struct{}](ctx, c, method, request)
	return err
}

// list gathers the pages of a listing, each of which begins after the key of the last item so far.
// With an error it returns those that it has.
func list[Item any](ctx context.Context, c *Client, method string, key func(Item) string) ([]Item, error) {
	all := []Item{}
	for after := ""; ; after = key(all[len(all)-1]) {
		page, err := call[[]Item](ctx, c, method, wire.Named{Name: after})
		if err != nil || len(page) == 0 {
			return all, err
		}
		all = append(all, page...)
	}
}

// DrainNode starts to move a node's copies to other nodes, and does not wait for them; Status shows how many are left.
// It also works for a node that is down. It is refused if too few of the other nodes are up to take the copies.
func (a Admin) DrainNode(ctx context.Context, name string) error {
	return command(ctx, a.client, wire.MethodNodeDrain, wire.Named{Name: name})
}

// RemoveNode removes a node that is drained, and revokes its admin.token. If the node is running, it stops.
// A client that uses that very token is refused with ErrConflict.
func (a Admin) RemoveNode(ctx context.Context, name string) error {
	return command(ctx, a.client, wire.MethodNodeRm, wire.Named{Name: name})
}
