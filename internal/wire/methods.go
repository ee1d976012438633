package wire

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// The methods of a Call that a user makes. Their bodies are below, or are the types of package client.
const (
	MethodStatus       = "status"
	MethodInvite       = "invite"
	MethodTokens       = "token.ls"
	MethodTokenRevoke  = "token.revoke"
	MethodQueues       = "queue.ls"
	MethodQueueSearch  = "queue.search"
	MethodQueueInfo    = "queue.info"
	MethodQueuePeek    = "queue.peek"
	MethodQueuePurge   = "queue.purge"
	MethodQueueRedrive = "queue.redrive"
	MethodQueueRm      = "queue.rm"
	MethodAppAdd       = "app.add"
	MethodAppSeek      = "app.seek"
	MethodAppRm        = "app.rm"
	MethodTree         = "tree"
	MethodCheckup      = "checkup"
	MethodWhy          = "why"
	MethodKick         = "consumer.kick"
	MethodDomains      = "domain.ls"
	MethodDomainApply  = "domain.apply"
	MethodNodeDrain    = "node.drain"
	MethodNodeRm       = "node.rm"
	MethodDomainRm     = "domain.rm"
	// A client's token may call this one, and MethodQueuePeek.
	MethodReplyQueueRm = "reply_queue.rm"
)

// MethodConsoleTicket is answered by the node or proxy that gets it, and never passed up.
const MethodConsoleTicket = "console.ticket"

// Named is the body of a call about one queue, domain or node.
type Named struct {
	Name string `json:"name"`
}

// OwnReplyQueue is the body of a call about the caller's reply queue.
type OwnReplyQueue struct {
	Name   string `json:"name"`
	Secret string `json:"secret"`
}

// QueueQuery asks for the state of a queue.
type QueueQuery struct {
	Name string `json:"name"`
	// Latest has the primary confirm that it still leads before it answers, for an answer that a change will be built on.
	Latest bool `json:"latest,omitempty"`
}

// Aim is the body of a call that changes a queue or an app: the exact target of the change. It names them by their IDs,
// messages by their offsets and a seek by the generation that it ends, so that a repeated or late call harms nothing that came after it.
type Aim struct {
	model.Location
	Name string `json:"name"`
	// App is 0 for all apps.
	App uint64 `json:"app,omitempty"`
	// Through bounds a purge or a redrive to the offsets below it. Dead makes a purge one of dead letters.
	Through uint64 `json:"through,omitempty"`
	Dead    bool   `json:"dead,omitempty"`
	// Generation and To are for a seek.
	Generation uint64         `json:"generation,omitempty"`
	To         model.Position `json:"to,omitzero"`
}

// NewApp is the body of a call that registers an app.
type NewApp struct {
	Queue  string         `json:"queue"`
	App    string         `json:"app"`
	Filter string         `json:"filter,omitempty"`
	From   model.Position `json:"from,omitzero"`
	// MaxLag is nil to leave that of an app that exists.
	MaxLag *time.Duration `json:"max_lag_ns,omitempty"`
}

// Stopwatch is when a call came and when it was answered, by the clock of whoever answered.
type Stopwatch struct {
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended"`
}

// Against compares the answerer's clock with the caller's, given when the caller asked and was answered.
// It returns how far the first is ahead, and by how much that may be wrong, which is half the time on the network.
func (s Stopwatch) Against(asked, answered time.Time) (ahead, doubt time.Duration) {
	doubt = max(answered.Sub(asked)-s.Ended.Sub(s.Began), 0) / 2
	return s.Began.Sub(asked) - doubt, doubt
}
