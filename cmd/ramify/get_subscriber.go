package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/lines"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

// subscriberStream is get on a broadcast, a stream or a state queue.
type subscriberStream struct {
	*client.Subscriber
	// limit is at least 1.
	limit          int
	json, coherent bool
	// out is nil with --exec. saidLive is what was last said of a coherent subscriber.
	out      *pagePrinter
	saidLive bool
}

// listen opens a subscriber, and refuses the flags that its queue has no use for.
func (g *getFlags) listen(ctx context.Context, c *client.Client, queue string) (jobStream, error) {
	s := &subscriberStream{limit: g.limit, json: g.json, coherent: g.following.Coherent}
	options := g.following
	options.Topic, options.Filter = g.options.Topic, g.options.Filter
	if s.coherent {
		options.OnLive = s.sayLive
	}
	var err error
	s.Subscriber, err = c.Listen(ctx, queue, options)
	switch {
	case errors.Is(err, client.ErrWrongMode) && g.followingFlag != "":
		return nil, fmt.Errorf("%s is neither a stream nor a state queue, and only those take %s: leave it out, or name a queue such as stream/news", queue, g.followingFlag)
	case err != nil:
		return nil, err
	case s.Mode() != client.Broadcast && g.consumingFlag != "":
		return nil, fmt.Errorf("%s has no apps, priorities or acks, since each subscriber gets all that it matches and keeps its own place: leave out %s", queue, g.consumingFlag)
	case g.options.Dead:
		return nil, fmt.Errorf("%s is a broadcast queue, which stores nothing and so has no dead letters", queue)
	case g.options.App != "" || g.options.AppFilter != "" || g.options.Priority != 0:
		return nil, fmt.Errorf("%s is a broadcast queue, where every subscriber gets all that it matches: "+
			"leave out --app, --app-filter and --priority", queue)
	}
	return s, nil
}

func (s *subscriberStream) copyTo(ctx context.Context, out printer) error {
	// A subscriber has nothing to ack, and so always gets the plain printer.
	s.out = out.(*pagePrinter)
	// Closing ends the lease at once, so whoever reads the output must be told first.
	defer s.sayLive(false)
	left := s.limit
	var scratch []byte
	for event, err := range s.Messages(ctx) {
		if err != nil {
			return err
		}
		var printed bool
		switch {
		case s.json:
			scratch = lines.AppendEvent(scratch[:0], event)
			printed = s.print(scratch)
		case event.Gap != nil:
			printed = s.out.note(event.Gap.String())
		case event.Delete:
			printed = s.out.note(deletedNote(&event.Message))
		default:
			printed = s.print(event.Body)
		}
		if event.Gap == nil {
			left--
		}
		if !printed || left == 0 {
			break
		}
	}
	return nil
}

// print reports false if the output takes no more. A coherent subscriber waits for the write, after which its message counts as applied.
func (s *subscriberStream) print(line []byte) bool {
	return s.out.add(line, nil) && (!s.coherent || s.out.flush())
}

func (s *subscriberStream) sayLive(live bool) {
	if live == s.saidLive {
		return
	}
	s.saidLive = live
	if s.json {
		s.print(jsonform.AppendLive(nil, live))
	} else {
		fmt.Fprintln(os.Stderr, textIf(!live, "not ")+"live")
	}
}

func (s *subscriberStream) feed(ctx context.Context, w *worker) error {
	defer s.sayLive(false)
	left := s.limit
	for event, err := range s.Messages(ctx) {
		if err != nil {
			return err
		}
		if event.Gap != nil {
			if s.coherent || s.Mode() == client.State {
				return fmt.Errorf("a command cannot be told of a gap, and would keep old values: forget them all, and start again without --from. The cause: %s", printable(event.Gap.Reason))
			}
			fmt.Fprintln(os.Stderr, printable(event.Gap.String()))
			continue
		}
		j := job{&client.Delivery{Message: event.Message, Time: event.Time, Offset: event.Offset}, event.Reply, event.Cursor()}
		switch v := w.do(ctx, j); {
		case v.reason == "":
		case s.coherent:
			// To go on would tell writers that the message has been applied.
			s.sayLive(false)
			return fmt.Errorf("message %d failed, so this subscriber is no longer coherent: %s", event.Offset, printable(v.reason))
		case j.cursor != "":
			warn("message %d failed, and is not tried again: %s", event.Offset, v.reason)
		default:
			warn("a message failed, and a broadcast is not tried again: %s", v.reason)
		}
		left--
		if left == 0 || ctx.Err() != nil {
			break
		}
	}
	return nil
}

// deletedNote stands for a delete in plain output, where an empty line would pass for an empty body.
func deletedNote(m *client.Message) string {
	return "deleted: " + joinNotes(textIf(m.Topic != "", "topic "+m.Topic), textIf(m.Key != "", "key "+m.Key))
}
