package load

import (
	"context"
	"time"
)

const (
	// A mark comes this often in a window, so that the producer hears of progress long before the window is empty.
	marksPerWindow = 8
	// A paced run needs marks only to show that it is alive.
	pacedMarksPerSecond = 4
	// lookAgain is how long the producer waits to be woken before it looks by itself, since a marked message may be lost.
	lookAgain = 5 * time.Millisecond
)

// permit allows one message to be put, and says when it was due, whether it is marked (see markBit), and whether it is the last.
type permit struct {
	due          time.Duration
	marked, last bool
}

// schedule says when each message may be put. It is asked about 0, 1, 2 and so on, until a permit is the last.
type schedule interface {
	await(ctx context.Context, seq uint64) (permit, error)
}

// window is the schedule of a saturating run.
type window struct {
	receivers      *receivers
	size, markStep uint64
	end            time.Duration
	// limit is the first sequence number that may not be put yet.
	limit uint64
}

func newWindow(plan Plan, r *receivers) *window {
	size := uint64(plan.Window)
	return &window{receivers: r, size: size, markStep: max(size/marksPerWindow, 1), end: time.Since(r.start) + plan.Duration, limit: size}
}

func (w *window) await(ctx context.Context, seq uint64) (permit, error) {
	if seq >= w.limit {
		// Looking costs a pass over the consumers, so it waits for room for a whole step.
		received, err := w.receivers.await(ctx, seq+w.markStep-w.size)
		if err != nil {
			return permit{}, err
		}
		w.limit = received + w.size
	}
	now := time.Since(w.receivers.start)
	return permit{due: now, marked: (seq+1)%w.markStep == 0, last: now >= w.end || seq+1 == maxMessages}, nil
}

// await blocks until so many messages have been received by all, and returns how many have.
func (r *receivers) await(ctx context.Context, messages uint64) (uint64, error) {
	for {
		if received := r.receivedByAll(); received >= messages {
			return received, nil
		}
		select {
		case <-r.nudged:
		case <-time.After(lookAgain):
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// pace is the schedule of a run at a fixed rate. A message that is late keeps the time when it was due, and none
// is skipped, so a stall counts against every message that it delayed.
type pace struct {
	start                 time.Time
	first                 time.Duration
	rate, total, markStep uint64
	alarm                 *alarm
	fault                 func() error
	faultAt               uint64
}

func newPace(plan Plan, start time.Time, alarm *alarm) *pace {
	rate, messages := uint64(plan.Rate), uint64(plan.Duration.Seconds()*float64(plan.Rate))
	return &pace{start: start, first: time.Since(start), rate: rate, alarm: alarm, fault: plan.Fault, faultAt: messages / 5,
		total: min(max(messages, 1), maxMessages), markStep: max(rate/pacedMarksPerSecond, 1)}
}

func (p *pace) await(ctx context.Context, seq uint64) (permit, error) {
	due := p.first + time.Duration(seq*uint64(time.Second)/p.rate)
	if early := due - time.Since(p.start); early > 0 {
		if err := p.alarm.sleep(early); err != nil {
			return permit{}, err
		}
	}
	err := ctx.Err()
	if err == nil && seq == p.faultAt && p.fault != nil {
		err = p.fault()
	}
	return permit{due: due, marked: (seq+1)%p.markStep == 0, last: seq+1 == p.total}, err
}
