// Package doorway is what the client does for the broker's own doors and command line and for nobody else, which keeps it
// out of the client's API. The client imports this package, so its types are type parameters here.
package doorway

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
)

// LocalAddr is what a door's client dials, to reach the server that it runs in.
const LocalAddr = "unix://memory"

// The client's TapOpener, PollerOpener and Resume. No variable can have a type that names the client's.
var tapOpener, pollerOpener, resumer any

type (
	// TapOpener is OpenTap, as the client has it.
	TapOpener[Client, Event any] func(Client, context.Context, string, Receiver[Event]) (Tap, error)
	// PollerOpener is OpenPoller, as the client has it.
	PollerOpener[Client, Options, Delivery any] func(Client, context.Context, string, Options) (Poller[Delivery], error)
)

// Provide is called by the client, as it is initialised.
func Provide[Client, Event, Options, Delivery, Producer any](tap TapOpener[Client, Event], poller PollerOpener[Client, Options, Delivery], resume func(Producer) bool) {
	tapOpener, pollerOpener, resumer = tap, poller, resume
}

// Resume lets a *client.Producer that has stopped at a failure take puts again, and reports whether it now does.
// The partition remembers each producer for a while, so a new one after each refusal would make its state grow.
func Resume[Producer any](p Producer) bool { return resumer.(func(Producer) bool)(p) }

// OpenTap opens a broadcast queue through a *client.Client, and makes it if it is new. It blocks until the queue's
// primary answers or ctx ends.
func OpenTap[Client, Event any](ctx context.Context, c Client, queue string, receiver Receiver[Event]) (Tap, error) {
	return tapOpener.(TapOpener[Client, Event])(c, ctx, queue, receiver)
}

// Tap follows many filters of a broadcast in one order, for a door that passes messages on to subscribers of its own.
type Tap interface {
	// Join adds a subscriber for each filter, and blocks until the primary counts them or ctx ends.
	// After an error none has been added.
	Join(ctx context.Context, filters []string) ([]Line, error)
	// CatchUp blocks until the receiver has all that was broadcast for some filters before the call, or ctx ends.
	// A receipt can overtake its message, so without this a subscriber that joins a line may get a message from before,
	// and one that leaves may miss one that it was counted for.
	CatchUp(ctx context.Context, filters []string)
	// Leave takes a subscriber off each line, and blocks until the primary no longer counts them or ctx ends.
	Leave(ctx context.Context, lines []Line)
	// Census makes one of the calls about the queue's subscribers in the whole tree. The query need not name the queue.
	// It blocks until ctx ends, or the primary answers and expects no subscribers back from a failure.
	Census(ctx context.Context, method string, query wire.CensusQuery) (wire.Census, error)
	// Err is why the tap has ended, or nil.
	Err() error
	// Close takes every subscriber off. It does not block, and the receiver is not called after it.
	Close() error
}

// Line names the subscribers of a Tap that have one filter. It is never 0, and never used again once the line has ended.
type Line uint64

// Receiver is called by the reader of the connection, one call at a time. It must not block, nor call the client.
type Receiver[Event any] interface {
	// Receive gives messages in their order, and which of them each filter matches. It may keep only the events.
	Receive(events []Event, matches []Match)
	// Lost says that the filter's subscribers may miss messages from here on.
	Lost(filter string, reason error)
}

// Match is the events that one filter matches, as ascending indexes.
type Match struct {
	Filter  string
	Indexes []int
}

// OpenPoller is like the Consumer method of a *client.Client. The options have no Limit: each poll has its own.
func OpenPoller[Delivery, Client, Options any](ctx context.Context, c Client, queue string, options Options) (Poller[Delivery], error) {
	return pollerOpener.(PollerOpener[Client, Options, Delivery])(c, ctx, queue, options)
}

// Poller is a consumer for a door that hands messages on to others when they ask. It prefetches nothing: between
// polls it counts as full, and so keeps its priority without holding what it was not asked for.
// The domain's ack timeout does not apply to it, so its user must see that every delivery is settled.
type Poller[Delivery any] interface {
	// Poll waits for a message, and returns it with those that come right behind it, up to most in all. It returns none
	// when wait has passed and the primary has had none to give. With an error, such as that of ctx, it has taken nothing.
	// If the primary cannot be asked within the client's timeout after that, the error is ErrUnreachable.
	// Polls that run at the same time share the messages.
	// admit is told the memory that each message has, and how much more it will need once it is decoded. It takes over
	// the charge for both. What it refuses goes back at no cost.
	Poll(ctx context.Context, most int, wait time.Duration, admit func(size, growth int) bool) ([]Delivery, error)
	// Forget frees the contents of a delivery that Poll has returned. It can still be settled.
	Forget(Delivery)
	// ReleaseAfter is that of a delivery, with a reason for the dead letter if this was its last attempt.
	ReleaseAfter(d Delivery, delay time.Duration, reason string)
	// Commit blocks until the acks, releases and rejects of some of the poller's deliveries are committed, and returns
	// for each what AckWait would: nil, ErrNotHeld or ErrOutcomeUnknown.
	Commit(ctx context.Context, settled []Delivery) []error
	// Exclusive reports whether the queue's domain has one active consumer for each app.
	Exclusive() bool
	// Err is why the poller has ended, or nil.
	Err() error
	// Close is like that of a Consumer.
	Close() error
}

type seniorityKey struct{}

// WithSeniority makes a consumer that is opened under ctx count as opened at an earlier time, where the oldest is the active one.
func WithSeniority(ctx context.Context, since time.Time) context.Context {
	return context.WithValue(ctx, seniorityKey{}, since)
}

// SeniorityOf returns what WithSeniority was given, or else opened.
func SeniorityOf(ctx context.Context, opened time.Time) time.Time {
	if since, ok := ctx.Value(seniorityKey{}).(time.Time); ok {
		return since
	}
	return opened
}

type accountKey struct{}

// WithAccount makes a subscriber that listens under ctx charge an account for all that it has yet to read,
// and lose that with a gap when the account is behind.
func WithAccount(ctx context.Context, account *budget.Account) context.Context {
	return context.WithValue(ctx, accountKey{}, account)
}

// AccountOf returns what WithAccount was given, or nil.
func AccountOf(ctx context.Context) *budget.Account {
	account, _ := ctx.Value(accountKey{}).(*budget.Account)
	return account
}

type budgetKey struct{}

// WithBudget makes a client that is dialled under ctx keep its buffers within the budget of the server that it runs in.
func WithBudget(ctx context.Context, memory *budget.Budget) context.Context {
	return context.WithValue(ctx, budgetKey{}, memory)
}

// BudgetOf returns what WithBudget was given, or nil.
func BudgetOf(ctx context.Context) *budget.Budget {
	memory, _ := ctx.Value(budgetKey{}).(*budget.Budget)
	return memory
}
