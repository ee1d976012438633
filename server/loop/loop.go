// Package loop is the part of the broker that one goroutine owns: a partition's Raft member, its state and the hops
// of its queues, or else the topology's member and state. Inside a loop everything is a direct call.
//
// A turn is Begin, any number of events, and Flush. Output waits for Flush, which is where batching comes from. Nothing here
// starts a goroutine or reads a clock, and the network and the disk are reached through interfaces, so a simulation can run it.
//
// Start with Partition.Flush. Frames from below arrive in children.go, and frames from above in parents.go.
package loop

import (
	"context"
	"encoding/json"
	"runtime"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/storage"
)

// Core is a loop as its runner sees it.
type Core interface {
	// Begin starts a turn.
	Begin(now time.Time)
	// Tick is an event that comes every consensus.TickEvery.
	Tick()
	// Flush ends a turn. It returns when the next one is due even without an event, or the zero time.
	Flush() time.Time
	// Receive is a frame from another node's copy.
	Receive(wire.PeerFrame)
	// Retire hands the leadership over, and reports whether that is still under way.
	Retire() bool
	// Close is the last event.
	Close()
}

// Link is a connection to another process. Unlike a routing.Peer, it may call WhenDrained's notify from any goroutine.
type Link interface {
	routing.Peer
	// SendSoon is Send for a frame of the control lane that may wait a moment for others.
	SendSoon(wire.Frame)
	// Hold is Send for a frame of the data lane that may wait for Release, which returns how long to pause for this link.
	Hold(wire.Frame)
	Release() time.Duration
	// Memory is the account that is charged for unsent frames, or nil.
	// BatchCacheBytes is the size of the batch cache that the far end keeps for each partition.
	Memory() *budget.Account
	BatchCacheBytes() int
	// DropBacklog is for [routing.Branch.DropBacklog].
	DropBacklog() int
	// Call and Transport serve diagnosis, which finds links in a ChildView. The loop itself never calls them.
	Call(context.Context, wire.Call) (json.RawMessage, error)
	Transport() string
}

// Process is what a loop needs from the node or proxy in which it runs. None of its methods blocks.
type Process interface {
	// Node is the link that this process dialled to a node, or nil.
	Node(model.NodeID) Link
	// Parents lists, best first, the links through which a process without a copy can reach a partition.
	Parents(model.PartitionID) []Link
	// LevelOf is the level that a node has shown on its present link. Without one it is that of the view, which is 0 for level 1.
	LevelOf(model.NodeID) model.Level
	// DateAt is what this host's wall clock shows at a turn's time. It may be wrong and may step, which that time never does.
	DateAt(now time.Time) time.Time
	// FullDisk names this node, and reports whether its disk has no room for puts.
	FullDisk() (node string, full bool)
	// MakingRoom reports whether the disk is full and history is giving way on it, so that puts should wait.
	MakingRoom() bool
	// Placed tells the topology that a group is where it should be.
	Placed(model.Partition)
	// Failed says that a copy can no longer trust its disk.
	Failed(model.PartitionID, model.CopyID, error)
	// Contradicted reports whether a copy has ever failed with consensus.ErrContradicted. Nothing may change it then.
	Contradicted(model.PartitionID, model.CopyID) bool
}

// Sizes has the sizes of a loop's steps. Only tests, which want to meet many of them, use others than DefaultSizes.
type Sizes struct {
	// Turn is the budget of each part of a turn: its events, the entries that it applies, the queues that have been woken,
	// those that have work left, the partition's chores, and the copying for a checkpoint.
	Turn work.Units
	// PieceBytes is the most of a checkpoint that one frame carries.
	PieceBytes int
	// StreamCacheBytes, unless 0, bounds the caches of streams and state queues in place of a share of the memory budget.
	StreamCacheBytes int64
	// StreamLoadPause is the time between two pages that are loaded for a crowd of readers.
	StreamLoadPause time.Duration
	Primary         primary.Sizes
}

// DefaultSizes keep a turn to some tens of milliseconds, when all its parts are full.
var DefaultSizes = Sizes{Turn: 4 * work.Millisecond, PieceBytes: 1 << 20, Primary: primary.DefaultSizes,
	StreamLoadPause: 10 * time.Millisecond / time.Duration(runtime.GOMAXPROCS(0))}

// Config is what a loop needs.
type Config struct {
	Partition model.PartitionID
	// Self is 0, and Dir nil, in a proxy.
	Self         model.NodeID
	Dir          *storage.Dir
	SegmentBytes int64
	// CacheBytes bounds the log's entries in memory, and PutBytes the puts that await a receipt.
	CacheBytes, PutBytes int
	// Memory is the process's budget for what it holds for others, or nil.
	Memory  *budget.Budget
	Process Process
	Workers consensus.Workers
	Sizes   Sizes
	// Post runs an event in a later turn. It may be called from any goroutine but the loop's.
	Post   func(event func())
	Logger *zap.Logger
}
