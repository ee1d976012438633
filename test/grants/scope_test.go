package grants

import (
	"cmp"
	"context"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

// resumed is what a reader has had: its cursor before anything, the bodies with "gap" for a gap, and the cursors that it has at the end.
type resumed struct {
	first  string
	bodies []string
	last   []string
}

func (r *resumed) add(body string, isGap bool) (more bool) {
	if isGap {
		body = "gap"
	}
	r.bodies = append(r.bodies, body)
	return body != topics[len(topics)-1]
}

func (s site) resumeClient(token, queue, from string) (r resumed) {
	subscriber := s.Listen(s.dial(token), queue, client.ListenOptions{From: Must(client.ParsePosition(from))(s.T)})
	r.first = subscriber.Cursor()
	for {
		if e := s.Next(subscriber); !r.add(string(e.Body), e.Gap != nil) {
			r.last = []string{e.Cursor(), subscriber.Cursor()}
			return r
		}
	}
}

func (s site) resumeEvents(token, queue, from string) (r resumed) {
	events := Must(s.call(token, "GET", queue+"/events?from="+from, ""))(s.T)
	r.first = s.nextEvent(events).id
	for {
		if e := s.nextEvent(events); e.Live == nil && !r.add(e.Body, e.Gap != nil) {
			r.last = []string{e.Cursor, e.id}
			return r
		}
	}
}

func (s site) resumeWebSocket(token, queue, from string) (r resumed) {
	c, placed, err := s.ask(token, wsclient.Msgpack, wsclient.Frame{"op": "listen", "queue": queue, "from": from, "paced": true})
	s.Check(err)
	// Before a gap the door sends no cursor, and the client keeps its own.
	r.first = cmp.Or(placed.Text("cursor"), from)
	for {
		frame := c.Next()
		if frame.Text("op") == "gap" {
			r.add("", true)
		}
		for _, m := range frame.List("messages") {
			if !r.add(m.Text("body"), false) {
				r.last = []string{m.Text("cursor")}
				return r
			}
		}
	}
}

func TestAReaderOfStateGetsAGapWhenItsGrantsHaveChanged(t *testing.T) {
	s := newSite(t)
	const own = "D/board?topic=user.7.#"
	narrow, renewed, wider, whole := s.invite(own), s.invite(own+" D/other"), s.invite(own+" D/board?topic=public.#"), s.invite("D")
	writer := s.Dial()
	for _, queue := range []string{state, stream} {
		// Each reader takes the others' cursors.
		cursors := slices.Concat(s.resumeClient(narrow, queue, "oldest").last, s.resumeEvents(narrow, queue, "oldest").last, s.resumeWebSocket(narrow, queue, "oldest").last)
		ofWhole := s.resumeClient(whole, queue, "oldest").last[0]
		Must(s.Producer(writer, queue).Put(s.Ctx, client.Message{Topic: "user.7.score", Key: "k", Body: []byte("user.7.score")}))(t)
		for name, resume := range map[string]func(token, queue, from string) resumed{"the Go client": s.resumeClient, "events": s.resumeEvents, "a WebSocket": s.resumeWebSocket} {
			want := func(what, token, from string, entries []string) resumed {
				bodies := topics[5:]
				if entries != nil && queue == state {
					bodies = append([]string{"gap"}, entries...)
				}
				got := resume(token, queue, from)
				if !slices.Equal(got.bodies, bodies) {
					t.Errorf("%s, resuming %s %s, got %q, want %q", name, queue, what, got.bodies, bodies)
				}
				return got
			}
			for _, cursor := range cursors {
				want("under the same topics", renewed, cursor, nil)
			}
			want("under all topics", whole, cursors[0], topics)
			want("under fewer topics", narrow, ofWhole, topics[4:])
			before := want("under more topics", wider, cursors[0], topics[3:]).first
			want("from just before its gap", wider, before, topics[3:])
		}
	}
}

func TestACacheNeedsAllTopics(t *testing.T) {
	s := newSite(t)
	load := func(context.Context, string) (int, error) { return 0, nil }
	for forms, allowed := range map[string]bool{"D/board": true, "D/board?topic=user.7.#": false} {
		_, err := client.NewCache(s.Ctx, s.dial(s.invite(forms)), stream, load, client.CacheOptions{})
		s.wantAllowed("a cache with "+forms, allowed, err)
	}
}
