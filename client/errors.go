package client

import "github.com/ramify-mq/ramify/internal/leaf"

// Every failure is one of these three, or ErrClosed, ErrNotHeld, or the error of the caller's own context or writer.
var (
	// ErrRefused is a call that certainly had no effect. The errors below it say why.
	ErrRefused = leaf.ErrRefused
	// ErrUnreachable is a call that got no answer in time. A put with this error was not stored; a change by an Admin may have been made.
	ErrUnreachable = leaf.ErrUnreachable
	// ErrOutcomeUnknown is a put, an ack or a request that may or may not have taken effect.
	ErrOutcomeUnknown = leaf.ErrOutcomeUnknown
)

// The causes of a refusal. An error that is one of them is also ErrRefused.
var (
	// ErrInvalid is a name or an option that can never be right.
	ErrInvalid = leaf.ErrInvalid
	// ErrBadFilter is a filter or a topic pattern that does not compile.
	ErrBadFilter = leaf.ErrBadFilter
	// ErrTooLarge is a message, or a part of one, beyond its limit.
	ErrTooLarge = leaf.ErrTooLarge
	// ErrQueueFull is a put for which there is no room. It may succeed later.
	ErrQueueFull = leaf.ErrQueueFull
	// ErrUnauthorized is a token that is missing, malformed, expired, revoked or of another cluster.
	ErrUnauthorized = leaf.ErrUnauthorized
	// ErrForbidden is a call that the token's role or grants do not allow.
	ErrForbidden = leaf.ErrForbidden
	// ErrLimit is one connection, consumer, queue or the like more than the broker takes. It may succeed later, or elsewhere.
	ErrLimit = leaf.ErrLimit
	// ErrNotFound is a domain, a queue, an app or the like that does not exist, or no longer does.
	ErrNotFound = leaf.ErrNotFound
	// ErrConflict is a call at odds with what exists, such as another mode or another app filter.
	ErrConflict = leaf.ErrConflict
	// ErrKicked ends a consumer or a subscriber that an admin has kicked.
	ErrKicked = leaf.ErrKicked
	// ErrWrongMode is a call that the queue's mode does not have, such as a Consumer on a broadcast, or a Table on a stream.
	ErrWrongMode = leaf.ErrWrongMode
	// ErrNoSubscribers is a broadcast request that reached nobody.
	ErrNoSubscribers = leaf.ErrNoSubscribers
)

var (
	// ErrClosed is the use of something that has been closed.
	ErrClosed = leaf.ErrClosed
	// ErrNotHeld is the settling of a message that the consumer no longer holds. It will be delivered again.
	ErrNotHeld = leaf.ErrNotHeld
)
