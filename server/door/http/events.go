package httpdoor

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/door"
)

const (
	// keepAliveEvery keeps HTTP proxies from closing a quiet stream, and finds out a caller that has vanished.
	keepAliveEvery = 5 * time.Second
	// noCursor is the ID of a broadcast's events. It makes a reader that reconnects by itself send Last-Event-ID, so that it can be
	// given a gap. Some readers remember an ID only if its event has data, and some forget it at a new stream's first event that has none.
	noCursor = "0"
	// retrySoon asks such a reader to reconnect after a second, as Retry-After does for other callers.
	retrySoon = "retry: 1000\n"
	// lastEventID is the header in which it sends the ID of the last event that it has had.
	lastEventID = "Last-Event-ID"
)

func (g *Gateway) events(x *exchange) error {
	options, err := x.readListenOptions()
	if err != nil {
		return err
	}
	if err := x.token.TakeSubscription(); err != nil {
		return err
	}
	defer x.token.FreeSubscription()
	if err := x.token.Narrow(x.queue, &options); err != nil {
		return err
	}
	if g.AdmitStream != nil {
		free, err := g.AdmitStream(x.w, x.r)
		if err != nil {
			return door.Refuse(door.CodeLimit, "%v", err)
		}
		defer free()
	}
	g.streams.Add(1)
	defer g.streams.Add(-1)
	ctx, end := g.beginWaiting(x)
	defer end()
	s := &stream{exchange: x, written: make(chan struct{}, 1), id: noCursor}
	if err := s.subscribe(ctx, options); err != nil {
		return err
	}
	defer s.subscriber.Close()
	if s.subscriber.Mode() == model.State {
		s.scope = options.Scope
	}

	// Only a broadcast's subscriber has no cursor.
	resumable := s.subscriber.Cursor() != ""
	s.begin(resumable)
	ended := s.follow(ctx, resumable)
	switch {
	case ended == nil:
	case resumable:
		s.sendPlace(liveness{Reason: g.explain(x, ended).Error()})
	default:
		s.sendGap(g.explain(x, ended).Error(), false)
	}
	return nil
}

func (x *exchange) readListenOptions() (options driver.ListenOptions, err error) {
	query, err := url.ParseQuery(x.r.URL.RawQuery)
	if err != nil {
		return options, door.Refuse(door.CodeInvalid, "the query must be percent-encoded, with %%25 for %% and %%3B for a semicolon: %.100s", err.Error())
	}
	for name, values := range query {
		if name != "topic" && name != "filter" && name != "from" || len(values) > 1 {
			return options, door.Refuse(door.CodeInvalid, "%.80q is not expected: the query takes topic, filter and from, each once and percent-encoded", name)
		}
	}
	if x.unread {
		return options, door.Refuse(door.CodeInvalid, "this route takes no body: give the topic and the filter in the query")
	}
	options = driver.ListenOptions{Topic: query.Get("topic"), Filter: query.Get("filter"), BufferBytes: streamBytes}
	if from := query.Get("from"); query.Has("from") {
		options.From, err = driver.ParseFrom(from)
	}
	return options, err
}

// subscribe sets s.subscriber. A reader's Last-Event-ID comes before the query's from, since it reconnects to the same URL.
func (s *stream) subscribe(ctx context.Context, options driver.ListenOptions) (err error) {
	x := s.exchange
	ctx, cancel := context.WithTimeout(ctx, x.config.Limits.Patience)
	defer cancel()
	options.Account = x.unsent
	// The domain may be so new that this server does not know its mode. Then only trying shows it.
	mode := x.config.Broker.ModeOf(x.queue)
	if mode != model.Broadcast {
		resuming := options
		resuming.OnLive = s.tellLive
		if id := x.r.Header.Get(lastEventID); id != "" && id != noCursor {
			resuming.From = driver.From{Cursor: &id}
		}
		s.subscriber, err = x.token.Listen(ctx, x.queue, resuming)
		if !errors.Is(err, leaf.ErrWrongMode) {
			return err
		}
	}
	s.subscriber, err = x.token.Listen(ctx, x.queue, options)
	switch {
	case !errors.Is(err, leaf.ErrWrongMode):
		return err
	case mode == model.Broadcast:
		return door.Refuse(door.CodeWrongMode, "%s is a broadcast, which stores nothing to start from: leave from out, or use a stream", x.queue)
	}
	return door.Refuse(door.CodeWrongMode, "%s keeps its messages until they are acked, and has no events: take them with POST .../get", x.queue)
}

// askToComeBack refuses a standard reader of events for now, by a stream with just one event in it.
// Such a reader gives up for good at any status but 200. A reader of a stream or of state loses nothing, and gets no gap.
func (x *exchange) askToComeBack(why *door.Problem) {
	// The request's memory account, if it had one, is closed by now.
	x.unsent = nil
	s := &stream{exchange: x, id: cmp.Or(x.r.Header.Get(lastEventID), noCursor)}
	s.setHeader()
	s.send(retrySoon)
	if strings.HasPrefix(s.id, leaf.CursorPrefix) || x.config.Broker.ModeOf(x.queue).Followed() {
		s.sendLive(liveness{Reason: why.Message})
		return
	}
	s.id = noCursor
	s.send("\n")
	s.sendGap(why.Message, false)
}
