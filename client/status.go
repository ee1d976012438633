package client

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Status is the state of a cluster.
type Status struct {
	_ extensible

	// Healthy is true when every partition has a primary and all its copies, voting and caught up, and none is on the move.
	Healthy bool `json:"healthy"`
	// Level is the highest that all nodes know. It rises by itself when the last node of an upgrade has been restarted.
	Level int          `json:"level"`
	Nodes []NodeStatus `json:"nodes"`
	// Proxies has those that run and those that are missed, by name. They have no part in Healthy.
	Proxies []ProxyStatus `json:"proxies"`
	// Topology is the Raft group that knows the members, the domains and where each queue is.
	Topology   PartitionStatus   `json:"topology"`
	Partitions []PartitionStatus `json:"partitions"`
	// Warnings need somebody's attention, whether the cluster is healthy or not.
	Warnings []Warning `json:"warnings"`
}

// Warning is something amiss in a cluster. Kind is for programs, and the texts are for people.
type Warning struct {
	_ extensible

	Kind   string `json:"kind"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy"`
	// Count is the number of things that the warning stands for. It is 1, unless it sums up those that are too many to name.
	Count int `json:"count"`
	// Queue is set if the warning is about one queue.
	Queue string `json:"queue,omitempty"`
}

// The kinds of Warning. Later versions may add some.
const (
	WarnNoPrimary   = "no_primary"
	WarnNodeDown    = "node_down"
	WarnLaggingCopy = "lagging_copy"
	// WarnLittleDisk is less than 1 GiB free.
	WarnLittleDisk = "little_disk"
	// WarnAbandonedApp is an app with no consumer and a message older than 5 minutes. The five worst are named, and one more warning counts the rest.
	WarnAbandonedApp = "abandoned_app"
	// WarnOldNode is a node of an earlier release, which keeps the cluster at its level.
	WarnOldNode = "old_node"
	// WarnWrongClock is a node whose clock is more than 3 seconds from the median of the nodes.
	WarnWrongClock = "wrong_clock"
	// WarnHistoryDropped says that messages kept for replay have given way to a full disk, within the last hour.
	WarnHistoryDropped = "history_dropped"
	// WarnContradictedCopy is a node with committed entries that the others have lost.
	WarnContradictedCopy = "contradicted_copy"
	// WarnBadCertificate is a node or proxy whose --tls-cert cannot be renewed from its files, is not valid, or expires soon.
	WarnBadCertificate = "bad_certificate"
	// WarnProxyGone is a proxy that has vanished without being stopped, within the last hour, and has not come back.
	WarnProxyGone = "proxy_gone"
)

// NodeStatus is one node.
type NodeStatus struct {
	_ extensible

	Name string `json:"name"`
	Addr string `json:"addr"`
	// HTTP is the URL of its HTTP listener, if it has one. One on loopback can be reached only from the node's own host.
	HTTP string `json:"http,omitempty"`
	// Up is whether the node that answered has a link to it.
	Up bool `json:"up"`
	// Draining is set from DrainNode on. The node can be removed once it has no copies.
	Draining bool `json:"draining"`
	// Primaries and Copies count partitions.
	Primaries int `json:"primaries"`
	Copies    int `json:"copies"`
}

// ProxyStatus is one proxy. Several may have the same name.
type ProxyStatus struct {
	_ extensible

	Name string `json:"name"`
	// Host and Addr are its host's name and the address that it listens on.
	Host string `json:"host,omitempty"`
	Addr string `json:"addr,omitempty"`
	// Up is false for a proxy that has vanished. The rest is then what was last known of it.
	Up bool `json:"up"`
	// Parents names the nodes and proxies that it has links to.
	Parents []string `json:"parents"`
	// Connections counts its clients, of all protocols.
	Connections int `json:"connections"`
	// Version is that of its program.
	Version string `json:"version"`
	// LastSeen is when a proxy that has vanished was last heard of.
	LastSeen time.Time `json:"last_seen,omitzero"`
}

// PartitionStatus is one Raft group.
type PartitionStatus struct {
	_ extensible

	ID int `json:"id"`
	// Primary is a node's name, or empty if none can be reached.
	Primary string       `json:"primary"`
	Healthy bool         `json:"healthy"`
	Copies  []CopyStatus `json:"copies"`
}

// CopyStatus is one copy of a partition, as its primary sees it.
type CopyStatus struct {
	_ extensible

	Node     string `json:"node"`
	Voting   bool   `json:"voting"`
	CaughtUp bool   `json:"caught_up"`
	// Behind counts the committed entries of the log that it lacks.
	Behind uint64 `json:"behind"`
}

// Status describes the cluster. It is answered even when no majority is up.
func (a Admin) Status(ctx context.Context) (Status, error) {
	status, err := call[Status](ctx, a.client, wire.MethodStatus, struct{}{})
	if status.Proxies == nil {
		status.Proxies = []ProxyStatus{}
	}
	// A node gives a count only with a warning that sums up others.
	for i := range status.Warnings {
		status.Warnings[i].Count = max(status.Warnings[i].Count, 1)
	}
	return status, err
}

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
