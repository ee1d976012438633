package client

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Hop is a place in a queue's tree, with all that is below it.
type Hop struct {
	_ extensible

	Name string `json:"name"`
	// Role is "primary", "replica", "node" (one without a copy of the queue), "proxy" or "client".
	Role string `json:"role"`
	// Link is the way from the parent. The primary has none.
	Link *Link `json:"link,omitempty"`
	// Groups is what the parent knows of the consumers here and below.
	Groups   []Group `json:"groups,omitempty"`
	Children []Hop   `json:"children,omitempty"`
	// Error says why the children are not known.
	Error string `json:"error,omitempty"`
	// Cache is set at each server of a stream or a state queue.
	Cache *HopCache `json:"cache,omitempty"`
	// Delays has up to 8 of this hop's children that delay writers now, and up to 8 that did within the last minute.
	Delays []Delay `json:"delays,omitempty"`
}

// HopCache is what one server keeps in memory of a stream or a state queue, for subscribers that are behind.
type HopCache struct {
	_     extensible
	Bytes int64 `json:"bytes"`
	// Hits counts the pages of messages that were served from it, and Misses those that had to be loaded from a log or from upstream.
	Hits   uint64 `json:"hits"`
	Misses uint64 `json:"misses"`
}

// Delay is a coherent subscriber that has left messages unapplied for a quarter of a second or more, so that
// [Producer.WaitApplied] must wait for it.
type Delay struct {
	_ extensible
	// Name is as in its Hop, which may have left the tree.
	Name string `json:"name"`
	// Server says that Name is a proxy or a node, and that the subscriber behind it is not known.
	Server bool `json:"server,omitempty"`
	// Unapplied counts the offsets from the first that it has not applied up to the queue's end.
	Unapplied uint64 `json:"unapplied"`
	// Lost says that it was cut off, and did not close.
	Lost bool `json:"lost,omitempty"`
	// Ago is the time since its lease ran out and writers went on. It is 0 while they wait.
	Ago time.Duration `json:"ago_ns,omitempty"`
}

// Link counts what has gone down one link for one queue, since the child attached.
type Link struct {
	_ extensible

	Transport string `json:"transport"`
	// Deliveries counts each message once for each app that got it or, in a broadcast, for each subscriber.
	// In a stream or a state queue it counts one for each subscriber on the link to a client, and just once on any other.
	Deliveries uint64 `json:"deliveries"`
	// Bodies and Bytes count the copies of messages that were sent for those. A replica needs none: it has its log.
	Bodies uint64 `json:"bodies"`
	Bytes  uint64 `json:"bytes"`
	// Dropped counts the deliveries of a broadcast that the link was too slow for.
	Dropped uint64 `json:"dropped"`
	// These are of the last whole second.
	DeliveriesPerSecond uint64 `json:"deliveries_per_s"`
	BytesPerSecond      uint64 `json:"bytes_per_s"`
}

// Group is consumers, or subscribers, that want the same.
type Group struct {
	_ extensible

	// ID is set at a client, and is what Kick takes. It changes when the consumer reconnects or changes what it wants.
	ID       string `json:"id,omitempty"`
	App      string `json:"app,omitempty"`
	Topic    string `json:"topic,omitempty"`
	Filter   string `json:"filter,omitempty"`
	Priority int    `json:"priority"`
	// Dead says that they take dead letters.
	Dead bool `json:"dead,omitempty"`
	// Active marks, in an exclusive domain, the one consumer that gets messages now.
	Active bool `json:"active,omitempty"`
	// Consumers leaves out those that are paused.
	Consumers int `json:"consumers"`
	Held      int `json:"held"`
	// Oldest is the lowest offset that they hold, and Full says that none has room for more.
	Oldest *uint64 `json:"oldest_offset,omitempty"`
	Full   bool    `json:"full"`
	// Behind counts the offsets between subscribers of a stream or a state queue and its end, whether those match or not.
	Behind uint64 `json:"behind,omitempty"`
	// Coherent says that they have a lease, so that writers wait for them.
	Coherent bool `json:"coherent,omitempty"`
}

// Tree describes a queue's tree, from its primary down to its clients.
func (a Admin) Tree(ctx context.Context, queue string) (Hop, error) {
	return call[Hop](ctx, a.client, wire.MethodTree, wire.Named{Name: queue})
}

// ConsumerInfo is one consumer, or those subscribers of one client that want the same.
// For a hop that does not answer it is a sum of what is behind that, with no ID and no Client.
type ConsumerInfo struct {
	_ extensible

	Group
	// Client is the name that it gave, or else its address. Via is the node or proxy that it is attached to.
	Client string `json:"client"`
	Via    string `json:"via"`
}

// Consumers lists a queue's consumers or subscribers, wherever they are in its tree.
func (a Admin) Consumers(ctx context.Context, queue string) ([]ConsumerInfo, error) {
	tree, err := a.Tree(ctx, queue)
	return tree.Consumers(), err
}

// Consumers lists the consumers at and below a hop's children.
func (h Hop) Consumers() []ConsumerInfo {
	all := []ConsumerInfo{}
	for _, child := range h.Children {
		info := ConsumerInfo{Client: child.Name, Via: h.Name}
		if child.Error != "" {
			info = ConsumerInfo{Via: child.Name}
		} else if child.Role != "client" {
			all = append(all, child.Consumers()...)
			continue
		}
		for _, info.Group = range child.Groups {
			all = append(all, info)
		}
	}
	return all
}

// Kick ends the consumer with an ID from Consumers, with ErrKicked. What it holds goes to others, and costs no attempt.
// It ends the subscribers that share an ID likewise.
func (a Admin) Kick(ctx context.Context, id string) error {
	return command(ctx, a.client, wire.MethodKick, wire.Named{Name: id})
}
