package load

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// broker is a queue in memory. In a synctest bubble time passes only where it says so.
type broker struct {
	sharing Sharing
	inboxes []chan []byte
	// The first consumer takes slowness for each message, and every put takes a microsecond.
	slowness time.Duration
	// copies, if not nil, says how often a message is delivered.
	copies func(seq uint64) int

	taken []atomic.Uint64
	// deepest is the most messages that were ever put and not received by all.
	deepest uint64
}

func newBroker(sharing Sharing, consumers int) *broker {
	b := &broker{sharing: sharing, taken: make([]atomic.Uint64, consumers)}
	for range consumers {
		b.inboxes = append(b.inboxes, make(chan []byte, 1<<16))
	}
	return b
}

func (b *broker) Put(_ context.Context, seq uint64, body []byte) error {
	time.Sleep(time.Microsecond)
	var received uint64
	for i := range b.taken {
		received += b.taken[i].Load()
	}
	inboxes := b.inboxes[seq%uint64(len(b.inboxes)):][:1]
	if b.sharing == Everyone {
		inboxes, received = b.inboxes, b.taken[0].Load()
	}
	b.deepest = max(b.deepest, seq+1-received)
	if b.copies != nil {
		inboxes = slices.Repeat(inboxes, b.copies(seq))
	}
	for _, inbox := range inboxes {
		inbox <- bytes.Clone(body)
	}
	return nil
}

func (b *broker) Flush(context.Context) error { return nil }

func (b *broker) consumers() (consumers []Consumer) {
	for i, inbox := range b.inboxes {
		consumers = append(consumers, func(ctx context.Context, tally *Tally) error {
			for {
				select {
				case body := <-inbox:
					if i == 0 {
						time.Sleep(b.slowness)
					}
					b.taken[i].Add(1)
					tally.Delivered(body)
				case <-ctx.Done():
					return ctx.Err()
				}
			}
		})
	}
	return consumers
}

func (b *broker) run(t *testing.T, plan Plan) Result {
	t.Helper()
	plan.Sharing, plan.Size = b.sharing, MinSize
	result, err := Run(t.Context(), plan, b, b.consumers())
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestASaturatingRunFillsItsWindowAndNeverExceedsIt(t *testing.T) {
	for _, sharing := range []Sharing{Everyone, Anyone, Addressed} {
		for _, window := range []int{1, 2, 17, 100, 2 * recentLength} {
			synctest.Test(t, func(t *testing.T) {
				b := newBroker(sharing, 3)
				b.slowness = time.Millisecond
				result := b.run(t, Plan{Duration: 2 * time.Second, Window: window})
				deliveries := result.Messages
				if sharing == Everyone {
					deliveries *= 3
				}
				if result.Err() != nil || result.Deliveries != deliveries || result.Messages <= uint64(window) {
					t.Errorf("sharing %d, window %d: %+v", sharing, window, result)
				}
				if b.deepest > uint64(window) || b.deepest < uint64(window-window/marksPerWindow) {
					t.Errorf("sharing %d: a window of %d held %d", sharing, window, b.deepest)
				}
			})
		}
	}
}

func TestARunEndsAndReportsWhateverIsLost(t *testing.T) {
	for _, sharing := range []Sharing{Everyone, Anyone, Addressed} {
		for _, allAfter := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				b := newBroker(sharing, 1)
				var lost uint64
				b.copies = func(seq uint64) int {
					// Message 7 is the first mark.
					if seq == 7 || seq > 7 && allAfter {
						lost++
						return 0
					}
					return 1
				}
				if result := b.run(t, Plan{Duration: time.Millisecond, Window: 64}); result.Faults != (Faults{Missing: lost}) || lost == 0 {
					t.Errorf("sharing %d: %d were lost, and the result is %+v", sharing, lost, result)
				}
			})
		}
	}
}

func TestDuplicatesDoNotEndARunEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(Anyone, 2)
		b.slowness, b.copies = time.Millisecond, func(seq uint64) int { return 1 + int(seq%2) }
		if result := b.run(t, Plan{Duration: 20 * time.Microsecond, Window: 64}); result.Missing != 0 || result.Duplicates == 0 {
			t.Errorf("got %+v", result)
		}
	})
}

func TestAConsumersErrorEndsTheRun(t *testing.T) {
	refused := errors.New("refused")
	_, err := Run(t.Context(), Plan{Duration: time.Hour, Size: MinSize, Window: 1}, newBroker(Everyone, 1),
		[]Consumer{func(context.Context, *Tally) error { return refused }})
	if !errors.Is(err, refused) {
		t.Errorf("got %v", err)
	}
}

func TestALatePacedMessageKeepsTheTimeWhenItWasDue(t *testing.T) {
	p := newPace(Plan{Rate: 4, Duration: 2 * time.Second}, time.Now(), nil)
	p.start = p.start.Add(-time.Hour)
	for seq := range uint64(8) {
		permit, err := p.await(t.Context(), seq)
		if want := p.first + time.Duration(seq)*time.Second/4; err != nil || permit.due != want || permit.last != (seq == 7) {
			t.Errorf("message %d: got %+v and %v, want it due at %v", seq, permit, err, want)
		}
	}
}

func TestAPacedMessageIsNotPutBeforeItIsDue(t *testing.T) {
	alarm, err := newAlarm()
	if err != nil {
		t.Fatal(err)
	}
	defer alarm.close()
	p := newPace(Plan{Rate: 100, Duration: time.Second}, time.Now(), alarm)
	if permit, err := p.await(t.Context(), 2); err != nil || time.Since(p.start) < permit.due {
		t.Errorf("got %+v and %v after %v", permit, err, time.Since(p.start))
	}
}

func TestASweepNoticesAnotherQueuesMessage(t *testing.T) {
	var first []byte
	result, err := Sweep(t.Context(), Plan{Size: MinSize, Window: 1}, 5, func(_ context.Context, queue int, body []byte) ([]byte, error) {
		switch queue {
		case 0:
			first = body
		case 3:
			return first, nil
		}
		return body, nil
	})
	if err != nil || result.Deliveries != 4 || result.Faults != (Faults{Missing: 1, Strays: 1}) {
		t.Errorf("got %+v and %v", result, err)
	}
}
