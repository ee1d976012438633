// Package wire is Ramify's protocol: its frames, the batches of messages in them, and their codecs. It does no I/O.
// Start reading at [Frame] and [Message]. docs/protocol.md describes the conversation that the frames make.
package wire

import (
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/topic"
)

// Version is the protocol version that this build speaks.
const Version = 1

// Limits of a message.
const (
	MaxTopicBytes = topic.MaxBytes
	MaxKeyBytes   = 1 << 10
	MaxProps      = 255
	MaxPropsBytes = 64 << 10
	MaxBodyBytes  = 64 << 20
	// MaxReasonBytes bounds why a message was rejected.
	MaxReasonBytes = 1 << 10
	// maxExtensionBytes keeps the field that no hop reads from being a way around the other limits.
	maxExtensionBytes = 64 << 10
)

// Limits of a link.
const (
	// MaxDataFrame leaves room for the largest message and for the list of who gets it.
	MaxDataFrame    = MaxBodyBytes + 8<<20
	MaxControlFrame = 16 << 20
	// MaxHelloFrame is all that a peer may send before it is known.
	MaxHelloFrame = 16 << 10
	// maxCallBytes bounds the method, token and body of a call from anyone but a node, so that a proxy can pass it on.
	maxCallBytes = 64 << 10
	// MaxChannels is the number of queues that one link may have open.
	MaxChannels = 1 << 16
	// MaxGroups is the number of groups on one channel.
	MaxGroups = 1 << 17
	// MaxHops is the length of the longest path from a primary to a client, in nodes and proxies below the primary.
	MaxHops = 8
	// MaxBatchCacheBytes is what a parent may have a child keep for reuse, for each link and partition.
	MaxBatchCacheBytes = 16 << 20
	// MaxInterestBytes bounds the texts of an Interest before anything parses them.
	MaxInterestBytes = 16 << 10
	// MaxWindow and MaxWindowBytes are the largest window that a consumer may ask for.
	MaxWindow      = 1 << 20
	MaxWindowBytes = 1 << 30
)

// Limits of a producer.
const (
	MaxBatchMessages = 4096
	MaxBatchBytes    = MaxBodyBytes + 1<<20
	// MaxBatchesInFlight is also the number of receipts that a partition remembers for a producer, to answer resends.
	MaxBatchesInFlight = 16
	// FreePutBytes may be unanswered on a channel without asking for credit.
	FreePutBytes = 64 << 10
	// putOverhead is charged for each put beside its batch, so that tiny puts are bounded too.
	putOverhead = 256
	// PutDeadline is how long a client resends a put. It is well below ProducerMemory, so a resend is always recognised.
	PutDeadline = 10 * time.Minute
	// ProducerMemory is how long a partition remembers an idle producer.
	ProducerMemory = 20 * time.Minute
)

func formatBytes(n int) string {
	switch {
	case n%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", n>>20)
	case n%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", n>>10)
	}
	return fmt.Sprintf("%d bytes", n)
}
