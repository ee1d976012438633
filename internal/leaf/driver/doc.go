// Package driver runs the state machine of package leaf over a real link. It adds what leaf leaves out: dialling and redialling,
// mutexes, timers, calls that block, the encoding of messages, and a memory budget. The Go client and the doors both use it.
//
// Start with [Conn]. It has an attachment for each queue in use (attachment.go), which is a leaf.Attachment behind a mutex.
// Every [Producer], [Consumer], [Poller], [Forwarder], [Subscriber], [PushSubscriber], [Multiplexer] and [Follower] is a user of one attachment, and shares its mutex.
//
// Errors are those of package leaf. Package client documents how each call blocks and fails, and the calls here that have
// the same names do the same. Everything is safe to share between goroutines, unless its comment says otherwise.
package driver
