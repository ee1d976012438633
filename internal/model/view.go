package model

import (
	"slices"
	"sort"
	"strings"
	"time"
)

// NodeID names a node for the life of its data directory. It is never given out twice.
type NodeID uint32

// CopyID names one copy of a partition, and is its Raft ID. A copy that is made again, even on the same node,
// has a new one, because it has forgotten its votes.
type CopyID uint64

// NewCopyID makes the ID of a copy on a node from a serial number that is never given out twice.
func NewCopyID(node NodeID, serial uint32) CopyID { return CopyID(serial)<<32 | CopyID(node) }

// Node returns the node that holds the copy.
func (c CopyID) Node() NodeID { return NodeID(c) }

// Serial tells the copy from others that its node has had.
func (c CopyID) Serial() uint32 { return uint32(c >> 32) }

// PartitionID names a Raft group.
type PartitionID uint32

// TopologyPartition is the group that holds the topology, and no queues.
const TopologyPartition PartitionID = 0

// Founding is a random number that tells a cluster from others that were founded with the same key.
// A recovery or a restore keeps it. It is 0 for a cluster that was founded at level 1.
type Founding uint64

// View is a snapshot of the topology: the cluster's nodes and domains, and where each partition should be.
// It never changes once published. A client is sent only the founding and the nodes.
type View struct {
	Founding Founding `json:"founding,omitempty"`
	// Era rises with each recovery or restore, after which a version may be given out again.
	Era     int64  `json:"era,omitempty"`
	Version uint64 `json:"version"`
	// Level is the cluster's level, which every member is known to support.
	Level Level `json:"level,omitempty"`
	// Copies is the number of copies that a partition has when there are enough nodes.
	Copies int    `json:"copies,omitempty"`
	Nodes  []Node `json:"nodes"`
	// LastNode is the highest ID that was ever given out.
	LastNode NodeID `json:"last_node,omitempty"`
	// Founders is the number of nodes that must have joined before there is any partition for queues.
	Founders int `json:"founders,omitempty"`
	// Partitions is indexed by PartitionID.
	Partitions []Partition `json:"partitions,omitempty"`
	// Domains is sorted by name.
	Domains []Domain `json:"domains,omitempty"`
	// Deleted lists the queues that have been removed by name, and whose partitions have yet to drop their data.
	Deleted []Location `json:"deleted,omitempty"`
	// Revoked is the IDs of the revoked tokens, sorted.
	Revoked []string `json:"revoked,omitempty"`
	// ExpiredThrough is the latest expiry of a token whose revocation has been forgotten. No token that expires by then works,
	// whatever a clock says. It is set only from level 2 on.
	ExpiredThrough time.Time `json:"expired_through,omitzero"`
	// Issuers is sorted by name. It is set only from level 4 on.
	Issuers []Issuer `json:"issuers,omitempty"`
}

// Location is a queue's ID and the partition that holds it.
type Location struct {
	ID        QueueID     `json:"id"`
	Partition PartitionID `json:"partition"`
}

// Node is a member that holds data.
type Node struct {
	ID   NodeID `json:"id"`
	Name string `json:"name"`
	Addr string `json:"addr"`
	// HTTP is the URL of its HTTP listener, if it has one.
	HTTP string `json:"http,omitempty"`
	// Draining nodes are to hold no queues, and to have no vote.
	Draining bool `json:"draining,omitempty"`
}

// Partition says which copies a Raft group should have. The group's leader changes its membership to match.
type Partition struct {
	ID PartitionID `json:"id"`
	// Primary is the node that leads whenever it is able to.
	Primary  NodeID   `json:"primary"`
	Voters   []CopyID `json:"voters"`
	Learners []CopyID `json:"learners,omitempty"`
	// Leaving copies stay until the leader reports that the group has let them go.
	Leaving []CopyID `json:"leaving,omitempty"`
	// Demoting is set until the leader reports that a learner which was a voter no longer is.
	Demoting bool `json:"demoting,omitempty"`
	// Founders start the group from the same empty state, until the leader reports that all of them have.
	Founders []CopyID `json:"founders,omitempty"`
}

// All lists every copy of the partition.
func (p *Partition) All() []CopyID { return slices.Concat(p.Voters, p.Learners, p.Leaving) }

// Moving reports whether the topology waits to hear that the partition is in place.
func (p *Partition) Moving() bool { return len(p.Leaving)+len(p.Founders) > 0 || p.Demoting }

// CopyOn returns the copy on a node, or 0.
func (p *Partition) CopyOn(node NodeID) CopyID {
	for _, list := range [...][]CopyID{p.Voters, p.Learners, p.Leaving} {
		for _, id := range list {
			if id.Node() == node {
				return id
			}
		}
	}
	return 0
}

// After reports whether the view is later than another. Views of different foundings have no order, but any comes after the empty one.
func (v *View) After(other *View) bool {
	if v.Founding != other.Founding {
		return other.Version == 0
	}
	return v.Era > other.Era || v.Era == other.Era && v.Version > other.Version
}

// Node finds a node by its ID.
func (v *View) Node(id NodeID) (Node, bool) {
	return v.findNode(func(n Node) bool { return n.ID == id })
}

// Former reports whether a node has been removed from the cluster. It is false for a node that joined after this view.
func (v *View) Former(id NodeID) bool {
	_, member := v.Node(id)
	return !member && id <= v.LastNode
}

// NodeNamed finds a node by its name.
func (v *View) NodeNamed(name string) (Node, bool) {
	return v.findNode(func(n Node) bool { return n.Name == name })
}

// Domain finds a domain by its name.
func (v *View) Domain(name string) (Domain, bool) {
	if at, exists := v.DomainIndex(name); exists {
		return v.Domains[at], true
	}
	return Domain{}, false
}

// DomainIndex is where a domain is in Domains, or where it would be.
func (v *View) DomainIndex(name string) (at int, exists bool) {
	return sort.Find(len(v.Domains), func(i int) int { return strings.Compare(name, v.Domains[i].Name) })
}

// Partition finds a partition by its ID.
func (v *View) Partition(id PartitionID) (Partition, bool) {
	if int(id) >= len(v.Partitions) {
		return Partition{}, false
	}
	return v.Partitions[id], true
}

// Addrs lists where the nodes listen.
func (v *View) Addrs() (addrs []string) {
	for _, node := range v.Nodes {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

func (v *View) findNode(wanted func(Node) bool) (Node, bool) {
	if i := slices.IndexFunc(v.Nodes, wanted); i >= 0 {
		return v.Nodes[i], true
	}
	return Node{}, false
}

// Level numbers the sets of records and rules that a node knows. A cluster works at the highest level that all its
// members have shown, and never goes back. Nothing of a level is written to a log before the cluster has reached it.
//
// A node or a record that names no level is of level 1, so 0 and 1 mean the same.
type Level int

const (
	// Level2 adds packs, operations that proceed in steps, and corrections of a partition's clock.
	Level2 Level = 2
	// Level3 adds streams and state queues.
	Level3 Level = 3
	// Level4 adds issuers.
	Level4 Level = 4
	// Level5 adds scheduled messages, changes to single messages, and an age of their own for dead letters.
	Level5 Level = 5
	// LatestLevel is the highest that this build knows.
	LatestLevel = Level5
)

// Number is the level as it is shown to people, for whom 0 is 1.
func (l Level) Number() int { return max(int(l), 1) }

// Format is the first format of a data directory or a backup that may hold records of the level.
func (l Level) Format() int { return l.Number() }
