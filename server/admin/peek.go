package admin

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing/filter"
	"github.com/ramify-mq/ramify/server/loop"
)

const (
	// pageBytes, for a peek or a backup, is small beside a frame's limit, because an answer shares its lane with heartbeats.
	pageBytes     = 1 << 20
	pieceOverhead = 32
)

// peekAt is a wire.Peek on its way to the primary of its queue.
type peekAt struct {
	wire.Peek
	At model.Location `json:"at"`
}

// passOnPeek hands the primary's answer back unread, since reading a page costs more than all the rest.
func (s queueService) passOnPeek(ctx context.Context, origin rpc.Origin, body json.RawMessage) (json.RawMessage, error) {
	ask, err := rpc.ReadRequest[wire.Peek](body)
	if err == nil {
		ask.Queue, _, err = model.ParseQueueName(ask.Queue)
	}
	if err != nil {
		return nil, err
	}
	granted, refusal := origin.GetTopics(ask.Queue, "")
	if refusal != nil {
		return nil, refusal
	}
	ask.Topic, ask.Filter, err = filter.Confine(granted, ask.Queue, ask.Topic, ask.Filter)
	if err != nil {
		return nil, err
	}
	at, err := s.placeOfPeek(ctx, ask)
	if err == nil {
		body, err = json.Marshal(peekAt{ask, at})
	}
	if err != nil {
		return nil, err
	}
	return s.Calls.PrimaryOfNamed(at.Partition)(ctx, wire.Call{Method: methodPeek, Body: body})
}

func (s queueService) placeOfPeek(ctx context.Context, ask wire.Peek) (model.Location, error) {
	if ask.Limit < 0 || ask.Cursor != nil && ask.Cursor.Skip < 0 {
		return model.Location{}, model.Errorf(model.CodeInvalid, "a peek cannot have a negative limit")
	}
	if ask.Cursor != nil {
		return ask.Cursor.Location, nil
	}
	queue, err := s.Calls.FindQueue(ctx, ask.Queue)
	switch {
	case queue.Domain.Mode == model.Broadcast:
		err = model.Errorf(model.CodeInvalid, "%s is a broadcast queue, and stores nothing to peek at: use get", queue.Name)
	case queue.Domain.Mode.Followed() && (ask.Dead || ask.App != ""):
		err = model.NoApps(queue.Name, queue.Domain.Mode)
	case queue.Domain.Mode.Followed() && ask.Scheduled:
		err = model.Errorf(model.CodeInvalid, "the mode of %s is %s, so it has no scheduled messages", queue.Name, queue.Domain.Mode)
	case ask.Dead && ask.Scheduled:
		err = model.Errorf(model.CodeInvalid, "a peek is at dead letters or at scheduled messages, and not at both")
	case queue.Domain.Mode == model.Fanout && ask.Dead && ask.App == "":
		err = model.Errorf(model.CodeInvalid, "%s is a fan-out queue, where each app has its own dead letters: name one (--app)", queue.Name)
	}
	return model.Location{ID: queue.ID, Partition: queue.Partition}, err
}

// look is what one turn of the loop has found for a peek.
type look struct {
	cursor    wire.PeekCursor
	messages  []primary.Peeked
	next      uint64
	appFilter string
}

// peekHere makes one page. The loop only finds the messages; they are filtered and encoded outside it.
func (s queueService) peekHere(ctx context.Context, ask peekAt) (wire.PeekPage, error) {
	matching, err := filter.Compile(ask.Topic, ask.Filter)
	if err == nil && ask.Cursor == nil {
		err = s.Loops.ConfirmPrimary(ctx, ask.At.Partition)
	}
	var found look
	if err == nil {
		err = s.Loops.ReadInPrimary(ctx, ask.At.Partition, func(p *loop.Partition, wake func()) (bool, error) {
			return found.take(p.Primary(), ask, wake)
		})
	}
	if err != nil {
		return wire.PeekPage{}, err
	}
	// An app's filter is applied only while its queue is open, so it may have unsettled messages that are not for it.
	forApp, err := filter.CompileResolved("", found.appFilter)
	if err != nil {
		return wire.PeekPage{}, err
	}
	page := found.page(ask.Limit, func(m *wire.Message) bool { return matching.Match(m) && forApp.Match(m) })
	page.Scheduled = ask.Scheduled
	return page, nil
}

func (l *look) take(p *primary.Partition, ask peekAt, wake func()) (waiting bool, err error) {
	*l = look{}
	queue := p.State().Queue(ask.At.ID)
	switch level := p.State().Level(); {
	// An older primary refuses this too, so the answer does not depend on which node leads.
	case ask.Scheduled && level < model.Level5:
		return false, model.Errorf(model.CodeVersion, "scheduled messages need a cluster at level %d, and this one is at level %d: "+
			"upgrade the nodes that \"ramify status\" names", model.Level5, level.Number())
	case queue == nil && ask.Cursor == nil:
		return false, nil
	// The caller's grant was held against the name, so its cursor must not lead to another queue.
	case queue == nil || queue.Name != ask.Queue:
		return false, model.Errorf(model.CodeNotFound, "queue %.300s has been removed", ask.Queue)
	case ask.Cursor != nil:
		l.cursor = *ask.Cursor
	default:
		from, refusal, waiting := p.LocateReadable(queue, ask.From, wake)
		// A time in discarded history means the oldest message, since whoever asks for the last hour wants what is left of it.
		if refusal != nil && ask.From.Offset != nil {
			return false, refusal
		}
		if waiting {
			return true, nil
		}
		l.cursor = wire.PeekCursor{Location: ask.At, Next: from, End: queue.Next}
	}
	var app *replica.App
	if ask.App != "" || ask.Dead {
		if app = queue.AppNamed(cmp.Or(ask.App, model.DefaultApp)); app == nil {
			return false, model.Errorf(model.CodeNotFound, "queue %s has no app %.140q", queue.Name, ask.App)
		}
		l.appFilter = app.Filter
	}
	l.messages, l.next, waiting = p.Peek(queue, primary.Choice{Standing: standingOf(ask.Peek), App: app}, wire.Range{First: l.cursor.Next, End: l.cursor.End}, wake)
	return waiting, nil
}

func standingOf(ask wire.Peek) primary.Standing {
	switch {
	case ask.Scheduled:
		return primary.Scheduled
	case ask.Dead:
		return primary.Dead
	case ask.App != "":
		// These are what a purge drops, so a queue that is copied by a peek and then purged loses nothing.
		return primary.Unsettled | primary.Scheduled
	}
	return 0
}

func (l *look) page(limit int, wanted func(*wire.Message) bool) wire.PeekPage {
	var pieces []wire.PeekPiece
	var m wire.Message
	after, room := l.cursor, pageBytes
	after.Next, after.Skip = l.next, 0
	for _, peeked := range l.messages {
		if room <= 0 || limit > 0 && len(pieces) == limit {
			after.Next = peeked.Offset
			break
		}
		m.Decode(peeked.Encoded)
		if !wanted(&m) {
			continue
		}
		piece := wire.PeekPiece{Offset: peeked.Offset, Time: peeked.Time, Failures: peeked.Failures, Reason: peeked.Reason, Size: len(peeked.Encoded)}
		if peeked.Offset == l.cursor.Next {
			piece.Skip = min(l.cursor.Skip, piece.Size)
		}
		end := min(piece.Size, piece.Skip+room)
		piece.Bytes = peeked.Encoded[piece.Skip:end]
		pieces = append(pieces, piece)
		room -= len(piece.Bytes) + len(piece.Reason) + pieceOverhead
		if end < piece.Size {
			after.Next, after.Skip = peeked.Offset, end
			break
		}
	}
	return wire.PeekPage{Cursor: after, Pieces: wire.EncodePeekPieces(pieces)}
}
