// Package leaf is a client's side of the protocol, as a state machine. It has no clock, lock, goroutine, source of chance or I/O:
// its [Host] supplies those. The same inputs always give the same frames and callbacks in the same order, so a simulation
// can replay it. Package driver runs it over a real link, for the Go client and the doors.
//
// Start with [Attachment], which is one client's way to one queue. It opens a channel, and another whenever the path to the
// queue's primary breaks (channel.go). It has four kinds of user, which outlive its channels:
//
//   - A [Producer] gathers messages into batches, and resends each until it has an outcome.
//   - A [Consumer] holds the messages that it was sent until the application settles them.
//   - A [Subscription] follows a broadcast, and is told of every gap.
//   - A [Reader] follows a stream or a state queue from a [Cursor] on, and may be coherent (lease.go).
//
// The primary knows consumers and subscriptions as groups, from numbered reports that it confirms (reporter.go).
// The first report on a channel repeats all that is unconfirmed, which is how a new primary learns who holds what.
//
// Nothing here is safe to share between goroutines. The host and the handlers are called from inside this package's methods,
// and may call only those of its methods that change nothing.
//
// The transcripts in testdata show each rule at work, frame by frame.
package leaf
