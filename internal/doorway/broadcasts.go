package doorway

import "context"

// putTogether is the client's own function.
var putTogether any

// ProvidePutTogether is called by the client, as it is initialised.
func ProvidePutTogether[Producer, Message, Pending any](put func(Producer, context.Context, []Message) ([]Pending, error)) {
	putTogether = put
}

// PutTogether is like the PutAsync method of a *client.Producer, for messages that have only a topic, properties and a body.
// It takes all of them or none. Up to 4,096 messages in 1 MiB make one batch, so no other message comes between them.
func PutTogether[Pending, Producer, Message any](ctx context.Context, p Producer, messages []Message) ([]Pending, error) {
	return putTogether.(func(Producer, context.Context, []Message) ([]Pending, error))(p, ctx, messages)
}

// OnLostPath is what a producer does when the path of its broadcast fails while puts have no receipts.
type OnLostPath int

const (
	// Stop ends those that were sent as unknown, and the producer with them. The others are never sent.
	Stop OnLostPath = iota + 1
	// Repeat sends them again. The same primary recognises one that it has sent and drops it, and its receipt then counts
	// no subscribers. A new primary sends it.
	Repeat
)

type lostPathKey struct{}

// WithOnLostPath gives the rule to a producer that is opened under ctx.
func WithOnLostPath(ctx context.Context, rule OnLostPath) context.Context {
	return context.WithValue(ctx, lostPathKey{}, rule)
}

// OnLostPathOf returns what WithOnLostPath was given, or 0.
func OnLostPathOf(ctx context.Context) OnLostPath {
	rule, _ := ctx.Value(lostPathKey{}).(OnLostPath)
	return rule
}
