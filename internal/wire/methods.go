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
	MethodIssuers      = "issuer.ls"
	MethodIssuerAdd    = "issuer.add"
	MethodIssuerRm     = "issuer.rm"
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

// MethodQueueSelect is MethodQueueSearch with a domain or an order. An earlier release would ignore those, but it refuses this name.
const MethodQueueSelect = "queue.select"

// MethodConsoleTicket is answered by the node or proxy that gets it, and never passed up.
const MethodConsoleTicket = "console.ticket"

// MethodOpenQueue takes an Open and gives its queue. Only proxies and doors call it.
const MethodOpenQueue = "queue.open"

// Named is the body of a call about one queue, domain, issuer or node.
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

// Peek asks for a page of a queue's messages. The broker keeps nothing between pages, so any primary can give the next.
type Peek struct {
	Queue string `json:"queue"`
	// From is for the first page, and Cursor for each after it.
	From   model.Position `json:"from,omitzero"`
	Cursor *PeekCursor    `json:"cursor,omitempty"`
	// App chooses what that app has not settled or, with Dead, its dead letters.
	App  string `json:"app,omitempty"`
	Dead bool   `json:"dead,omitempty"`
	// Scheduled chooses what is not due yet, for that app or for any.
	Scheduled bool   `json:"scheduled,omitempty"`
	Topic     string `json:"topic,omitempty"`
	Filter    string `json:"filter,omitempty"`
	// Limit, unless 0, is the number of messages that are still wanted.
	Limit int `json:"limit,omitempty"`
}

// PeekCursor is what is left to look at: the offsets from Next up to End, without the first Skip bytes of Next.
type PeekCursor struct {
	model.Location
	Next uint64 `json:"next"`
	End  uint64 `json:"end"`
	Skip int    `json:"skip,omitempty"`
}

// PeekPage answers a Peek. It may have no message although more are left.
type PeekPage struct {
	Cursor PeekCursor `json:"cursor"`
	// Pieces is a list of PeekPiece, encoded.
	Pieces []byte `json:"pieces"`
	// Scheduled repeats that of the Peek, which an older node ignores.
	Scheduled bool `json:"scheduled,omitempty"`
}

// PeekPiece is an encoded message of Size bytes, or those of them from Skip on that fitted the page.
type PeekPiece struct {
	Offset     uint64
	Time       int64
	Failures   uint32
	Reason     string
	Size, Skip int
	Bytes      []byte
}

// EncodePeekPieces makes the Pieces of a page.
func EncodePeekPieces(pieces []PeekPiece) []byte {
	var e Encoder
	EncodeList(&e, pieces, func(p PeekPiece) {
		e.Uint(p.Offset)
		e.Int(p.Time)
		e.Uint(uint64(p.Failures))
		e.Text(p.Reason)
		e.Count(p.Size)
		e.Count(p.Skip)
		e.Sized(p.Bytes)
	})
	return e.Bytes()
}

// DecodePeekPieces reads the Pieces of a page.
func DecodePeekPieces(encoded []byte) ([]PeekPiece, error) {
	d := NewDecoder(encoded)
	pieces := DecodeList(d, func() PeekPiece {
		return PeekPiece{d.Uint(), d.Int(), uint32(d.Uint()), d.Text(), d.UpTo(MaxBatchBytes), d.UpTo(MaxBatchBytes), d.Sized()}
	})
	return pieces, d.Err()
}

// These calls ask a broadcast's primary about its subscribers. Each takes a CensusQuery and gives a Census, and needs the right to subscribe.
const (
	MethodCountSubscribers = "subscribers.count"
	MethodListSubjects     = "subscribers.list"
)

const (
	// CensusNameCost is counted for each name beside its bytes, in the next two limits.
	CensusNameCost = 4
	// MaxCensusQueryBytes of names fit one call, together with any token.
	MaxCensusQueryBytes = 24 << 10
	// MaxCensusListBytes bounds the names that one answer lists.
	MaxCensusListBytes = 8 << 20
)

// CensusQuery asks how many subscribers some subjects of one kind have, or which subjects have any.
type CensusQuery struct {
	// Queue is the whole name of the queue that has this ID and partition.
	Queue     string            `msgpack:"queue"`
	ID        model.QueueID     `msgpack:"id"`
	Partition model.PartitionID `msgpack:"partition"`
	Kind      SubjectKind       `msgpack:"kind"`
	// Names is the subjects to count. For a list it is empty, or has one glob for the names that are wanted.
	Names []string `msgpack:"names"`
}

// Census answers a CensusQuery, with what the primary knows of the whole tree.
type Census struct {
	// Wait, unless 0, replaces the answer: subscribers may still be reconnecting, so the caller is to ask again after that time.
	Wait time.Duration `msgpack:"wait_ns"`
	// Subscribers has a count for each name of the query. Subjects counts those of the kind that have a subscriber.
	Subscribers []int `msgpack:"subscribers"`
	Subjects    int   `msgpack:"subjects"`
	// Names is the answer to a list, in order.
	Names []string `msgpack:"names"`
}
