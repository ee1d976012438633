package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// clockTolerance is how far a node's clock may be from the others' without a warning.
const clockTolerance = 3 * time.Second

// Clock is the time that a server judges tokens and certificates by.
type Clock struct {
	// Now is the host's own, unless two other clocks overrule that. Backed says that three or more have had a say.
	Now    time.Time
	Backed bool
	// Earliest is Now or, if it is earlier, the only other clock. What cannot be undone goes by it.
	Earliest time.Time
	// Checked is false in the moments after a start in which no peer has been heard.
	Checked bool
}

// clockAnswer has times in microseconds since 1970.
type clockAnswer struct {
	Own    int64 `msgpack:"own"`
	Median int64 `msgpack:"median"`
	Backed bool  `msgpack:"backed"`
}

func (d *Desk) clockHere() clockAnswer {
	answer := clockAnswer{Own: d.Host.WallClock().UnixMicro()}
	if clock := d.Host.Clock(); clock.Checked {
		answer.Median, answer.Backed = clock.Now.UnixMicro(), clock.Backed
	}
	return answer
}

// record makes a handler of a method that takes no request, and whose answer is a record.
func record[Answer any](run func(*Desk) Answer) handler {
	return func(_ context.Context, d *Desk, _ Caller, _ json.RawMessage) (json.RawMessage, error) {
		var e wire.Encoder
		wire.EncodeRecord(&e, new(run(d)))
		return e.Bytes(), nil
	}
}

// ReadClock asks a node or a proxy what its own clock shows, and what time it goes by. That is zero while its clock is unchecked.
func ReadClock(ctx context.Context, send func(context.Context, wire.Call) (json.RawMessage, error)) (own time.Time, goesBy Clock, err error) {
	body, err := send(ctx, wire.Call{Method: methodClock})
	if err != nil {
		return own, goesBy, err
	}
	var answer clockAnswer
	decoder := wire.NewDecoder(body)
	wire.DecodeRecord(decoder, &answer)
	if answer.Median != 0 {
		goesBy = Clock{Now: time.UnixMicro(answer.Median), Backed: answer.Backed, Checked: true}
	}
	return time.UnixMicro(answer.Own), goesBy, decoder.Err()
}

// Median is the middle one of some values, or the lower of the two in the middle.
func Median[T any](values []T, compare func(a, b T) int) T {
	return slices.SortedFunc(slices.Values(values), compare)[(len(values)-1)/2]
}

// clockOffset is how far a node's clock is ahead of this one's, give or take the doubt.
type clockOffset struct {
	node         model.Node
	ahead, doubt time.Duration
}

// clockOffsets asks every node. One that does not answer is left out.
func (d *Desk) clockOffsets(ctx context.Context, view *model.View) []clockOffset {
	// Only the monotonic clock is read from here on, so a step meanwhile changes nothing.
	wall, began := d.Host.WallClock().Round(0), time.Now()
	offsets := make([]clockOffset, len(view.Nodes))
	var asking sync.WaitGroup
	for i, node := range view.Nodes {
		asking.Go(func() {
			asked := time.Since(began)
			if showed, _, err := ReadClock(ctx, d.node(node.ID)); err == nil {
				doubt := (time.Since(began) - asked) / 2
				offsets[i] = clockOffset{node, showed.Sub(wall.Add(asked + doubt)), doubt}
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(offsets, func(o clockOffset) bool { return o.node.ID == 0 })
}

func wrongClocks(offsets []clockOffset) (warnings []client.Warning) {
	if len(offsets) == 0 {
		return nil
	}
	median := Median(offsets, func(a, b clockOffset) int { return cmp.Compare(a.ahead, b.ahead) })
	for _, o := range offsets {
		off := o.ahead - median.ahead
		if off.Abs() <= clockTolerance+o.doubt+median.doubt {
			continue
		}
		direction, than, remedy := "ahead of", "the median of the nodes", "set that host's clock, and keep it right with NTP"
		if off < 0 {
			direction = "behind"
		}
		if len(offsets) == 2 {
			than, remedy = "that of "+median.node.Name, "set whichever is wrong, and keep both right with NTP"
		}
		warnings = append(warnings, client.Warning{Kind: client.WarnWrongClock, Remedy: remedy,
			Detail: fmt.Sprintf("the clock of node %s is %s %s %s", o.node.Name, roughly(off.Abs()), direction, than)})
	}
	return warnings
}
