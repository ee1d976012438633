package client

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Why explains what keeps a queue's messages where they are.
type Why struct {
	_ extensible

	Queue string `json:"queue"`
	// Primary is a node's name. Without a majority it is empty, and so is Apps.
	Primary string `json:"primary"`
	// Causes are those of the whole queue.
	Causes []Cause  `json:"causes"`
	Apps   []AppWhy `json:"apps"`
}

// AppWhy explains one app. Each message is counted under one cause, but for those whose verdicts are being committed.
type AppWhy struct {
	_ extensible

	Name string `json:"name"`
	Lag  int    `json:"lag"`
	// Scheduled messages are not due yet, and are no part of Lag.
	Scheduled int `json:"scheduled"`
	Dead      int `json:"dead"`
	// Oldest is nil if nothing is unsettled.
	Oldest *OldestMessage `json:"oldest,omitempty"`
	Causes []Cause        `json:"causes"`
}

// OldestMessage is an app's oldest unsettled message.
type OldestMessage struct {
	_ extensible

	Offset  uint64        `json:"offset"`
	Age     time.Duration `json:"age_ns"`
	Attempt int           `json:"attempt"`
	// Holder is nil if it waits.
	Holder *ConsumerInfo `json:"holder,omitempty"`
}

// Cause is one reason for which some messages wait. Cause is for programs, and the texts are for people.
type Cause struct {
	_ extensible

	Cause    string `json:"cause"`
	Messages int    `json:"messages"`
	Detail   string `json:"detail"`
	Remedy   string `json:"remedy"`
}

// The causes. Later versions may add some.
const (
	CauseNoConsumer  = "no_consumer"
	CauseNoMatch     = "no_match"
	CauseWindowsFull = "windows_full"
	CauseKeyBlocked  = "key_blocked"
	CauseDelayed     = "delayed"
	CauseScheduled   = "scheduled"
	CauseHeld        = "held"
	CauseDead        = "dead"
	// CauseNotAsking is consumers that have room and ask for nothing, as an HTTP client does between polls.
	CauseNotAsking = "not_asking"
	// CauseExpired counts all that ever outlived the TTL, the DeadTTL or MaxLag. They are gone.
	CauseExpired = "expired"
	// CauseHandover is an exclusive domain between two consumers.
	CauseHandover = "handover"
	// CauseReconnecting and CauseReading pass by themselves.
	CauseReconnecting = "reconnecting"
	CauseReading      = "reading"

	// These are of a whole queue. CauseFull is a limit or a disk that refuses puts,
	// and CauseCopyDown a copy that a domain which confirms on all is waiting for.
	CauseNoMajority = "no_majority"
	CauseFull       = "full"
	CauseCopyDown   = "copy_down"
	// These are of a stream or a state queue: subscribers that have yet to catch up, and each [Delay].
	CauseBehind        = "behind"
	CauseDelaysWriters = "delays_writers"
)

// Why explains a queue. Any node that is up answers, even when no majority is.
func (a Admin) Why(ctx context.Context, queue string) (Why, error) {
	return call[Why](ctx, a.client, wire.MethodWhy, wire.Named{Name: queue})
}
