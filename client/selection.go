package client

import (
	"context"
	"slices"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Selection names some messages of a priority or a fan-out queue, among those that were stored before the call.
// A message must fit all that is given. One that gives nothing is refused, unless it says All.
//
// A call that takes a Selection returns the number of messages that it has changed, each counted once whatever the number of apps.
// It works through the queue a page at a time. With an error it returns the number so far, and it is safe to call again.
type Selection struct {
	_ extensible

	// App is empty for all apps.
	App     string
	Offsets []uint64
	// ID is a message's ID, and Filter an expression as for a consumer. To find either, the broker reads the messages.
	ID, Filter string
	All        bool
}

// PurgeSelected drops those of the selected messages that are unsettled, held or not, or are scheduled.
func (a Admin) PurgeSelected(ctx context.Context, queue string, selection Selection) (int, error) {
	return a.changeSelected(ctx, wire.Purge, queue, selection)
}

// PurgeSelectedScheduled drops those that are not due yet. Unlike PurgeSelected, it counts none that a consumer may already be working on.
func (a Admin) PurgeSelectedScheduled(ctx context.Context, queue string, selection Selection) (int, error) {
	return a.changeSelected(ctx, wire.PurgeScheduled, queue, selection)
}

// PurgeSelectedDead drops those that are dead letters.
func (a Admin) PurgeSelectedDead(ctx context.Context, queue string, selection Selection) (int, error) {
	return a.changeSelected(ctx, wire.PurgeDead, queue, selection)
}

// RedriveSelected has those that are dead letters delivered again, with all their attempts.
func (a Admin) RedriveSelected(ctx context.Context, queue string, selection Selection) (int, error) {
	return a.changeSelected(ctx, wire.Redrive, queue, selection)
}

// Retry makes those due now that are delayed after a release, or are scheduled. It costs no attempt, and gives none back.
func (a Admin) Retry(ctx context.Context, queue string, selection Selection) (int, error) {
	return a.changeSelected(ctx, wire.Retry, queue, selection)
}

func (s Selection) check() error {
	if len(s.Offsets) == 0 && s.ID == "" && s.Filter == "" && !s.All {
		return leaf.Refusal(model.CodeInvalid, "no message is selected: give offsets, an ID or a filter")
	}
	if len(s.ID) > wire.MaxKeyBytes {
		return leaf.Refusal(model.CodeInvalid, "no message has an ID of %d bytes; the limit is 1 KiB", len(s.ID))
	}
	return nil
}

// within is where to look, in a queue whose next offset is end.
func (s Selection) within(end uint64) wire.Ranges {
	if len(s.Offsets) == 0 {
		return wire.Ranges{}.Append(wire.Range{End: end})
	}
	ascending := slices.Sorted(slices.Values(s.Offsets))
	stored, _ := slices.BinarySearch(ascending, end)
	return wire.RangesOf(ascending[:stored]...)
}

func (a Admin) changeSelected(ctx context.Context, action wire.Action, queue string, selection Selection) (changed int, err error) {
	if err := selection.check(); err != nil {
		return 0, err
	}
	target, mode, err := a.aim(ctx, queue, selection.App)
	if err != nil {
		return 0, err
	}
	if !model.Mode(mode).Acked() {
		return 0, leaf.Refusal(model.CodeInvalid, "the mode of %s is %s, and only a priority or a fan-out queue has single messages to change", target.Name, mode)
	}
	change := wire.Selection{Queue: target.ID, Partition: target.Partition, App: target.App, Action: action}
	search := change
	search.ID, search.Filter = selection.ID, selection.Filter
	// Even a search of nothing is made, so that a bad filter is refused whatever the queue has.
	for rest, more := selection.within(target.Through), true; more; more = len(rest) > 0 {
		search.Offsets = rest[:min(len(rest), wire.MaxSelectedRanges)].Bytes()
		found, err := callWithRecords[wire.Found](ctx, a.client, wire.MethodFindMessages, &search)
		if err != nil {
			return changed, err
		}
		if len(found.Offsets) > 0 {
			change.Offsets = found.Offsets
			page, err := callWithRecords[wire.Changed](ctx, a.client, wire.MethodChangeMessages, &change)
			if err != nil {
				return changed, err
			}
			changed += page.Count
		}
		rest = rest.From(found.Next)
	}
	return changed, nil
}

// callWithRecords is call for a request and an answer that are records.
func callWithRecords[Answer any](ctx context.Context, c *Client, method string, request *wire.Selection) (answer Answer, err error) {
	body, err := c.conn.Exchange(ctx, wire.Call{Method: method, Body: wire.RecordAsBody(request)})
	if err != nil {
		return answer, err
	}
	decoder := wire.NewDecoder(body)
	wire.DecodeRecord(decoder, &answer)
	if decoder.Err() != nil {
		return answer, driver.Unreadable(method, decoder.Err())
	}
	return answer, nil
}
