package client

import "context"

// follower runs a subscriber's loop in a goroutine of its own, for a Table or a Cache.
type follower struct {
	subscriber *Subscriber
	// ended has, as its cause, the reason why the loop is over.
	ended context.Context
	end   context.CancelCauseFunc
}

func newFollower(s *Subscriber) follower {
	ended, end := context.WithCancelCause(context.Background())
	return follower{s, ended, end}
}

// run applies each event, until the subscriber is closed or refused.
func (f *follower) run(apply func(*Event)) {
	for event, err := range f.subscriber.Messages(context.Background()) {
		if err != nil {
			f.end(err)
			break
		}
		apply(event)
	}
	_ = f.close() // Closing a subscriber waits for nothing, and so cannot fail.
}

func (f *follower) err() error { return context.Cause(f.ended) }

func (f *follower) close() error {
	f.end(ErrClosed)
	return f.subscriber.Close()
}
