package client

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// QueueInfo is the state of a queue.
type QueueInfo struct {
	_ extensible

	// ID tells the queue from others that have had its name.
	ID        uint64 `json:"id"`
	Name      string `json:"name"`
	Mode      Mode   `json:"mode"`
	Partition int    `json:"partition"`
	// Primary is a node's name. In a listing it is empty, and the counts are 0, if the primary cannot be reached.
	Primary string `json:"primary"`
	// Messages counts what is kept, settled or not, and Bytes the whole batches that those are in.
	// Each message counts once, whatever the number of apps.
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"bytes"`
	// Unsettled counts the messages that some app has yet to settle, and Dead those that are dead letters of some app.
	// Scheduled counts those that are not due yet, which are no part of Unsettled. Each counts a message once, whatever the number of apps.
	Unsettled int `json:"unsettled"`
	Scheduled int `json:"scheduled"`
	Dead      int `json:"dead"`
	// Age is that of the oldest unsettled message, or 0 if there is none.
	Age time.Duration `json:"age_ns"`
	// PutRate is the messages that were put in a second, on average over about the last 10 seconds.
	PutRate float64 `json:"put_rate"`
	// Entries counts the live entries of a state queue. Its Messages also has deletes, and replaced messages that are still on disk.
	Entries int64 `json:"entries,omitempty"`
	// BacklogBytes is the size of what is unsettled, scheduled or dead, or of a state queue's entries, which is what a domain's limits count.
	BacklogBytes int64 `json:"backlog_bytes"`
	// Expired counts the messages that expired while the queue had no app, or the entries of a state queue that did.
	Expired uint64 `json:"expired"`
	// OldestOffset and OldestTime are those of the oldest message that is kept. If there is none, they are NextOffset and zero.
	OldestOffset uint64    `json:"oldest_offset"`
	OldestTime   time.Time `json:"oldest_time,omitzero"`
	// NextOffset is also the number of messages that were ever stored.
	NextOffset uint64 `json:"next_offset"`
	// Consumers counts the consumers of all apps, or the subscribers of a broadcast, a stream or a state queue.
	Consumers int       `json:"consumers"`
	Apps      []AppInfo `json:"apps"`
}

// AppInfo is the state of one app. A priority queue has one, named "default".
type AppInfo struct {
	_ extensible

	Name   string `json:"name"`
	Filter string `json:"filter,omitempty"`
	// Ready messages wait for a consumer, held ones are with one, and delayed ones wait after a release.
	Ready   int `json:"ready"`
	Held    int `json:"held"`
	Delayed int `json:"delayed"`
	// Scheduled counts the messages that are not due yet, and Dead the dead letters.
	Scheduled int `json:"scheduled"`
	Dead      int `json:"dead"`
	// Lag counts all that the app has not settled, but for those two.
	Lag       int `json:"lag"`
	Consumers int `json:"consumers"`
	// Expired counts the messages that ever grew older than the domain's TTL or DeadTTL, or than MaxLag unless that is 0.
	Expired uint64        `json:"expired"`
	MaxLag  time.Duration `json:"max_lag_ns,omitempty"`
	// ID tells the app from others that have had its name, and Generation changes with each seek.
	ID         uint64 `json:"id"`
	Generation uint64 `json:"generation"`
}

// Queues lists every queue, by name.
func (a Admin) Queues(ctx context.Context) ([]QueueInfo, error) {
	queues, err := list(ctx, a.client, wire.MethodQueues, func(q QueueInfo) string { return q.Name })
	for i := range queues {
		queues[i].coverApps()
	}
	return queues, err
}

// Queue describes a queue. It does not make one.
func (a Admin) Queue(ctx context.Context, name string) (QueueInfo, error) {
	queue, err := call[QueueInfo](ctx, a.client, wire.MethodQueueInfo, wire.QueueQuery{Name: name})
	queue.coverApps()
	return queue, err
}

// coverApps raises the queue's counts to those of its apps. A node of an earlier release gives only the latter,
// and during an upgrade a full queue must not look empty.
func (q *QueueInfo) coverApps() {
	for _, app := range q.Apps {
		q.Unsettled = max(q.Unsettled, app.Lag)
		q.Dead = max(q.Dead, app.Dead)
	}
}
