// Package client is the Go client of Ramify, a message broker for high fan-out.
//
// [Dial] makes a [Client], and one is enough for a program. A queue is named domain/name, and is made when it is first
// opened. Its domain's mode says who gets a message, and so how to receive it:
//
//	priority/jobs    one consumer                  Client.Consumer
//	fanout/orders    one consumer of each app      Client.Consumer, with an App
//	broadcast/cache  every subscriber, unstored    Client.Listen
//	stream/news      every subscriber, resumable   Client.Listen, or NewCache
//	state/prices     every subscriber, by entry    Client.Table, or Client.Listen
//
// A bare name means priority/name. A [Producer] puts messages in a queue of any mode. [Client.Request] puts one and waits
// for a reply, [Client.Peek] looks without taking, and [Client.Admin] manages the cluster. Package ramifytest runs a real
// broker inside a test.
//
// # Failures
//
// The client reconnects for as long as it takes, and restores all that was open. Meanwhile calls wait, so give a deadline
// to a context where a wait must end. No put is stored twice or out of order. A message may be delivered again until its
// ack is committed, so handle it in a way that is safe to repeat. A subscriber of a stream or a state queue resumes
// where it was. Any subscriber gets a [Gap] where it may have missed something.
//
// # Contexts
//
// A call that takes a context may block. One that takes none does not, but for Close, which waits for 10 s at most.
// A context bounds only its own call: what the call has opened lives until it is closed, and a put or an ack that is on its
// way goes on. When a context ends a call, the error also matches [context.Canceled] or [context.DeadlineExceeded].
//
// # Errors
//
// Test errors with [errors.Is]; their texts are for people, and may change. A call that fails with [ErrRefused] had no
// effect, and a second error, such as [ErrQueueFull], says why. After [ErrOutcomeUnknown] it may have had one: a put is then
// safe to repeat only if its message has an ID.
//
// # Goroutines
//
// Everything here is safe to share between goroutines, but a [Subscriber] has one loop over its messages at a time.
// A message may be reused as soon as the call that put it returns. One that was received is read-only, and stays valid
// for as long as it is kept.
//
// # Compatibility
//
// Later versions only add: functions, methods, fields, errors, and values of the strings that are for programs.
// So a literal must name its fields, and options and views cannot be compared with ==.
package client
