package client

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// NodeCheckup is what a node has measured of its own host.
type NodeCheckup struct {
	_ extensible

	Name string `json:"name"`
	Addr string `json:"addr"`
	// Error says why the node did not answer, and then the rest is zero.
	Error string `json:"error,omitempty"`
	// ClockAhead is how far its clock is ahead of the caller's, give or take ClockDoubt.
	ClockAhead time.Duration `json:"clock_ahead_ns"`
	ClockDoubt time.Duration `json:"clock_doubt_ns"`
	// SyncTime is that of a small write to its data directory, unless DiskError says why there is none.
	SyncTime  time.Duration `json:"sync_time_ns"`
	DiskError string        `json:"disk_error,omitempty"`
	FreeBytes int64         `json:"free_bytes"`
	// SocketBuffer is the largest that its host allows, or 0 if that is not known.
	SocketBuffer int64 `json:"socket_buffer"`
}

// Checkup has each node measure its clock, its disk and its socket buffers. It needs no majority.
func (a Admin) Checkup(ctx context.Context) ([]NodeCheckup, error) {
	type answer struct {
		Nodes []NodeCheckup `json:"nodes"`
		wire.Stopwatch
	}
	asked := time.Now()
	got, err := call[answer](ctx, a.client, wire.MethodCheckup, struct{}{})
	ahead, doubt := got.Against(asked, time.Now())
	for i := range got.Nodes {
		if node := &got.Nodes[i]; node.Error == "" {
			node.ClockAhead += ahead
			node.ClockDoubt += doubt
		}
	}
	return got.Nodes, err
}
