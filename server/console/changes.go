package console

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/ramify-mq/ramify/client"
)

// A change takes the messages that its query lists in "offsets", or without that all those of its app.

// outcome answers a change. Affected is known only for one that has offsets.
type outcome struct {
	Affected *int `json:"affected,omitempty"`
}

func redrive(q call) (any, error) {
	return q.change(q.Admin().RedriveSelected, func() error { return q.Admin().Redrive(q.ctx, q.Get("queue"), q.Get("app")) })
}

func retry(q call) (any, error) {
	return q.change(q.Admin().Retry, func() error { return fmt.Errorf("%w: a retry needs offsets", errBadRequest) })
}

func purge(q call) (any, error) {
	some := q.Admin().PurgeSelected
	switch {
	case q.Has("dead"):
		some = q.Admin().PurgeSelectedDead
	case q.Has("scheduled"):
		some = q.Admin().PurgeSelectedScheduled
	}
	return q.change(some, func() error {
		return q.Admin().Purge(q.ctx, q.Get("queue"), client.PurgeOptions{App: q.Get("app"), Dead: q.Has("dead")})
	})
}

func (q call) change(some func(ctx context.Context, queue string, selection client.Selection) (int, error), all func() error) (outcome, error) {
	if err := q.checkSameQueue(); err != nil {
		return outcome{}, err
	}
	if !q.Has("offsets") {
		return outcome{}, all()
	}
	offsets, err := parseOffsets(q.Get("offsets"))
	if err != nil {
		return outcome{}, err
	}
	affected, err := some(q.ctx, q.Get("queue"), client.Selection{App: q.Get("app"), Offsets: offsets})
	return outcome{Affected: &affected}, err
}

// checkSameQueue refuses a change that was confirmed for an earlier queue of the same name, whose ID is in the query.
func (q call) checkSameQueue() error {
	if !q.Has("id") {
		return nil
	}
	info, err := q.Admin().Queue(q.ctx, q.Get("queue"))
	if err == nil && strconv.FormatUint(info.ID, 10) != q.Get("id") {
		return fmt.Errorf("nothing was changed, since %s %w", info.Name, errMadeAnew)
	}
	return err
}

func parseOffsets(list string) (offsets []uint64, err error) {
	for text := range strings.SplitSeq(list, ",") {
		offset, err := strconv.ParseUint(text, 10, 64)
		if err != nil || len(offsets) == messagesInPage {
			return nil, fmt.Errorf("%w: offsets is 1 to %d numbers, with commas between them", errBadRequest, messagesInPage)
		}
		offsets = append(offsets, offset)
	}
	return offsets, nil
}
