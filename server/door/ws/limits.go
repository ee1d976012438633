package ws

import (
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Limits bounds a door. docs/websocket.md states them.
type Limits struct {
	// Strangers have yet to show a token. Subscriptions counts the listeners and consumers of all connections.
	Strangers, Subscriptions int
	// FrameBytes bounds a frame that comes in.
	FrameBytes int
	// BroadcastBytes may wait for one connection. It is closed when more of a broadcast comes.
	BroadcastBytes int
	// Patience is the time to say hello, and for which a client may take nothing of what waits for it.
	Patience time.Duration
	// FrameTime is the time to finish a frame, beside that which its size earns.
	FrameTime time.Duration
	// VisitEvery is how often each connection is looked at, to find out whether it has gone silent.
	VisitEvery time.Duration
}

// DefaultLimits apply to a node or a proxy that is given no others.
var DefaultLimits = Limits{Strangers: 4096, Subscriptions: 1_000_000, FrameBytes: wire.MaxBodyBytes + frameSlack, BroadcastBytes: 32 << 20,
	Patience: 10 * time.Second, FrameTime: 5 * time.Second, VisitEvery: 20 * time.Second}

// allowance bounds one connection. It depends on its kind of token.
type allowance struct {
	subscriptions, calls, producers int
	window, windowBytes             int
	// A connection may send frameBurst frames at once, and then one in each frameEvery.
	frameEvery time.Duration
	frameBurst int
}

var (
	serviceAllowance = allowance{subscriptions: 10_000, calls: 1024, producers: 1024, window: 100_000, windowBytes: 64 << 20,
		frameEvery: time.Second / 2000, frameBurst: 20_000}
	endUserAllowance = allowance{subscriptions: 10_000, calls: 16, producers: 16, window: 1000, windowBytes: 1 << 20,
		frameEvery: time.Second / 50, frameBurst: 500}
)

const (
	helloBytes = 16 << 10
	// frameSlack is the room in a frame beside its largest message.
	frameSlack = 256 << 10
	// maxDepth allows for a frame, its messages, one of them, its properties, and a tagged value.
	maxDepth = 6
	// maxValues bounds the names and values of a frame, and valueBytes is about what each costs once it is decoded.
	maxValues  = 1 << 21
	valueBytes = budget.PropBytes / 2
	maxFields  = 32
	// maxID is the largest integer that every language counts exactly.
	maxID = 1 << 53

	// brokerPatience bounds a wait for the cluster that the client can begin again.
	brokerPatience = 20 * time.Second
	// linger is how long a connection that has ended stays open, for its client to read why.
	linger = time.Second

	defaultTimeout = 5 * time.Second
	// endUserPing spares a server most pings of a crowd, which then takes that long to notice that the server has frozen.
	endUserPing = 25 * time.Second
)
