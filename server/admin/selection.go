package admin

import (
	"context"
	"encoding/json"
	"math"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing/filter"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/runner"
)

// selectionService finds single messages of a queue, and purges, redrives or retries them.
type selectionService struct{ *base }

// action is the messages that a wire.Action is for, and the operation that does it.
type action struct {
	standing primary.Standing
	kind     replica.OpKind
}

var actions = map[wire.Action]action{
	wire.Purge:          {primary.Unsettled | primary.Scheduled, replica.OpPurgeNamed},
	wire.PurgeScheduled: {primary.Scheduled, replica.OpPurgeNamed},
	wire.Retry:          {primary.Delayed | primary.Scheduled, replica.OpRetry},
	wire.PurgeDead:      {primary.Dead, replica.OpPurgeDeadNamed},
	wire.Redrive:        {primary.Dead, replica.OpRedriveNamed},
}

// passOn gives a selection to the queue's primary as that method, and hands the answer back unread.
func (s selectionService) passOn(method string) rpc.Method {
	return rpc.Method{Run: func(ctx context.Context, origin rpc.Origin, body json.RawMessage) (json.RawMessage, error) {
		selection, err := rpc.ReadRecord[wire.Selection](body)
		if err != nil {
			return nil, err
		}
		call := wire.Call{Method: method, Body: wire.RecordAsBody(&selectionCall{selection, origin.Change})}
		return s.Calls.PrimaryOfNamed(selection.Partition)(ctx, call)
	}}
}

// selectionCall is a wire.Selection on its way to the primary of its queue.
type selectionCall struct {
	Selection wire.Selection `msgpack:"selection"`
	Change    wire.ChangeID  `msgpack:"change"`
}

// read checks a selection, whose ranges may name so many offsets.
func (s selectionService) read(selection wire.Selection, most int) (action, wire.Ranges, error) {
	act, known := actions[selection.Action]
	if !known {
		return act, nil, model.Errorf(model.CodeVersion, "node %s cannot %.40q messages: upgrade it", s.proc.Self.Name, selection.Action)
	}
	offsets, err := wire.RangesOfBytes(selection.Offsets, most)
	if err != nil || len(offsets) > wire.MaxSelectedRanges {
		return act, nil, model.Errorf(model.CodeInvalid, "one call names at most %d ranges of offsets", wire.MaxSelectedRanges)
	}
	return act, offsets, nil
}

// target finds the queue of a selection, and its app, which is nil for all.
func target(p *primary.Partition, selection wire.Selection) (*replica.Queue, *replica.App, error) {
	queue := p.State().Queue(selection.Queue)
	switch level := p.State().Level(); {
	case level < model.Level5:
		return nil, nil, model.Errorf(model.CodeVersion, "a change to single messages needs a cluster at level %d, and this one is at level %d: "+
			"upgrade the nodes that \"ramify status\" names", model.Level5, level.Number())
	case queue == nil:
		return nil, nil, model.Errorf(model.CodeNotFound, "the queue has been removed")
	case !queue.Domain.Mode.Acked():
		return nil, nil, model.NoApps(queue.Name, queue.Domain.Mode)
	case selection.App != 0 && queue.App(replica.AppID(selection.App)) == nil:
		return nil, nil, model.Errorf(model.CodeNotFound, "the app has been removed from %s", queue.Name)
	}
	return queue, queue.App(replica.AppID(selection.App)), nil
}

// findHere makes one page. It reads messages only for an ID or a filter, and tests them outside the loop.
func (s selectionService) findHere(ctx context.Context, call selectionCall) (wire.Found, error) {
	selection := call.Selection
	act, named, err := s.read(selection, math.MaxInt)
	if err != nil {
		return wire.Found{}, err
	}
	matching, err := filter.Compile("", selection.Filter)
	if err == nil {
		err = s.Loops.ConfirmPrimary(ctx, selection.Partition)
	}
	if err != nil {
		return wire.Found{}, err
	}
	var within wire.Range
	if len(named) > 0 {
		within = wire.Range{First: named[0].First, End: named[len(named)-1].End}
	}
	var found wire.Ranges
	var messages []primary.Peeked
	var next uint64
	err = s.Loops.ReadInPrimary(ctx, selection.Partition, func(p *loop.Partition, wake func()) (waiting bool, err error) {
		queue, app, err := target(p.Primary(), selection)
		switch choice := (primary.Choice{Standing: act.standing, App: app}); {
		case err != nil:
		case selection.ID == "" && selection.Filter == "":
			found, next = p.Primary().Choose(queue, choice, within)
		default:
			messages, next, waiting = p.Primary().Peek(queue, choice, within, wake)
		}
		return waiting, err
	})
	if err != nil {
		return wire.Found{}, err
	}
	var m wire.Message
	for _, peeked := range messages {
		m.Decode(peeked.Encoded)
		if (selection.ID == "" || selection.ID == string(m.ShownID())) && matching.Match(&m) {
			found = found.Add(peeked.Offset)
		}
	}
	return pageOf(named.Subtract(named.Subtract(found)), next), nil
}

// pageOf cuts what has been found to what one change takes.
func pageOf(found wire.Ranges, next uint64) wire.Found {
	if len(found) == 0 {
		return wire.Found{Next: next}
	}
	page, _ := found[:min(len(found), wire.MaxSelectedRanges)].Cut(wire.MaxSelected)
	if page.Len() < found.Len() {
		next = page[len(page)-1].End
	}
	return wire.Found{Offsets: page.Bytes(), Next: next}
}

// changeHere looks at the messages again, since a consumer or the clock may have changed them after they were found.
func (s selectionService) changeHere(ctx context.Context, call selectionCall) (wire.Changed, error) {
	selection := call.Selection
	act, named, err := s.read(selection, wire.MaxSelected)
	if err != nil {
		return wire.Changed{}, err
	}
	op := replica.Op{Kind: act.kind, Queue: selection.Queue, App: replica.AppID(selection.App), Offsets: named, Change: call.Change}
	err = s.Loops.InPrimary(ctx, selection.Partition, func(p *loop.Partition, done func(error)) {
		queue, app, err := target(p.Primary(), selection)
		if err != nil {
			done(err)
			return
		}
		// The repeat of a change that has been made does nothing, and counts all that it names.
		if !p.Primary().State().Made(op.Change) {
			op.Offsets = p.Primary().Still(queue, primary.Choice{Standing: act.standing, App: app}, named)
		}
		p.Primary().Submit(op, runner.AsPrimary(done))
	})
	if err != nil {
		return wire.Changed{}, err
	}
	return wire.Changed{Count: op.Offsets.Len()}, nil
}
