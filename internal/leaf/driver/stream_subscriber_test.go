package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/transcript"
)

// streamServer plays the server of one stream's attachment. The attachment's mutex guards sent.
type streamServer struct {
	*attachment
	t         *testing.T
	sent      []string
	listeners []*listener
}

func (s *streamServer) NewChannel() (leaf.Link, wire.Channel) {
	return &transcript.Link{Lines: &s.sent}, 1
}

func withStream(t *testing.T, test func(*streamServer)) {
	synctest.Test(t, func(t *testing.T) {
		s := &streamServer{attachment: newAttachment(&Conn{config: Config{Budget: budget.New(1 << 30)}}, "q", ""), t: t}
		s.core = leaf.New(s, s.name, "", time.Second)
		s.users++
		s.core.Open()
		receive(t, s.attachment, &wire.Opened{Channel: 1, Queue: model.Queue{ID: 1, Domain: model.Domain{Mode: model.Stream}}})
		test(s)
		for _, l := range s.listeners {
			_ = l.Close()
		}
		if held := s.conn.config.Budget.Total(); held != 0 {
			t.Errorf("%d bytes are still held", held)
		}
	})
}

// send gives the attachment a frame, while other goroutines look at the subscribers, and waits until all are at rest.
func (s *streamServer) send(format string, args ...any) {
	for _, l := range s.listeners {
		go l.Cursor()
		go l.Live()
	}
	receive(s.t, s.attachment, transcript.NewLine(s.t, "frame", fmt.Sprintf(format, args...)).Frame(1))
	synctest.Wait()
}

// expect checks that a frame with this text has been sent since the last call.
func (s *streamServer) expect(text string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if sent := strings.Join(s.sent, "\n"); !strings.Contains(sent, text) {
		s.t.Errorf("%q was not sent, but only:\n%s", text, sent)
	}
	s.sent = nil
}

// listener is a subscriber whose loop takes a message only when it is allowed to.
type listener struct {
	*streamSubscriber[Event]
	allowed chan struct{}

	mu  sync.Mutex
	got []uint64
	err error
}

// listen starts a subscriber at the head. Its reader and its question have the same number.
func (s *streamServer) listen(reader, head int, options ListenOptions) *listener {
	options.Account = s.conn.config.Budget.Account(budget.DoorsOut)
	l := &listener{allowed: make(chan struct{}, 100)}
	go func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.users++
		l.streamSubscriber, _ = listenToStream(s.t.Context(), s.attachment, options, wire.StartNow, leaf.Cursor{}, copyEvent)
	}()
	synctest.Wait()
	s.send("notice seq=%[1]d head=%[2]d | started r%[1]d next=%[2]d | following r%[1]d next=%[2]d", reader, head)
	s.listeners = append(s.listeners, l)
	return l
}

// run starts the loop, and lets its body return so many times.
func (l *listener) run(ctx context.Context, messages int) *listener {
	go func() {
		for e, err := range l.Messages(ctx) {
			l.mu.Lock()
			l.err = err
			if err == nil {
				l.got = append(l.got, e.Offset)
			}
			l.mu.Unlock()
			select {
			case <-l.allowed:
			case <-ctx.Done():
			}
		}
	}()
	l.allow(messages)
	return l
}

func (l *listener) allow(messages int) {
	for range messages {
		l.allowed <- struct{}{}
	}
	synctest.Wait()
}

func (l *listener) expect(t *testing.T, offsets ...uint64) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Equal(l.got, offsets) {
		t.Errorf("the subscriber got %v, want %v", l.got, offsets)
	}
}

func (l *listener) expectCursor(t *testing.T, next uint64) {
	t.Helper()
	if cursor, err := leaf.ParseCursor(l.Cursor()); cursor.Next != next || err != nil {
		t.Errorf("the cursor is at %d, want %d: %v", cursor.Next, next, err)
	}
}

var largeBody = strings.Repeat("x", lagCheckBytes)

func TestSubscribersAtTheHeadShareOneReaderUntilTheLastCloses(t *testing.T) {
	withStream(t, func(s *streamServer) {
		options := ListenOptions{BufferBytes: defaultLagBytes}
		first := s.listen(1, 0, options).run(s.t.Context(), 9)
		second := s.listen(2, 0, options).run(s.t.Context(), 9)
		s.expect("state r1 subscribers=2 credit=4194305 | remove r2")
		options.Topic = "other"
		other := s.listen(3, 0, options).run(s.t.Context(), 9)
		s.send("span head 0 a | r1 0")
		_ = first.Close()
		s.send("span head 1 b | r1 1")
		first.expect(t, 0)
		first.expectCursor(t, 1)
		second.expect(t, 0, 1)
		other.expect(t)
		if first.Live() || !second.Live() {
			t.Errorf("live: %t and %t", first.Live(), second.Live())
		}
		_ = second.Close()
		s.expect("remove r1")
	})
}

func TestASubscriberThatJoinsAStalledOneGivesTheCredit(t *testing.T) {
	withStream(t, func(s *streamServer) {
		options := ListenOptions{BufferBytes: 200}
		s.listen(1, 0, options).run(s.t.Context(), 0)
		s.send("span head 0 a | r1 0")
		s.listen(2, 1, options).run(s.t.Context(), 9)
		s.expect("state r1 subscribers=2 credit=296")
	})
}

func TestASlowSubscriberIsParkedAndGoesOnFromItsPlace(t *testing.T) {
	withStream(t, func(s *streamServer) {
		options := ListenOptions{BufferBytes: 3 * lagCheckBytes / 2}
		fast := s.listen(1, 0, options).run(s.t.Context(), 9)
		slow := s.listen(2, 0, options).run(s.t.Context(), 0)
		for offset := range 5 {
			s.send("span head %[1]d %s | r1 %[1]d", offset, largeBody)
		}
		fast.expect(t, 0, 1, 2, 3, 4)
		if held := slow.options.Account.Holding(); slow.Live() || held > 3*lagCheckBytes {
			t.Errorf("the slow subscriber holds %d bytes, and live is %t", held, slow.Live())
		}
		slow.allow(9)
		s.expect("add r3 at next=2")
		s.send("notice seq=3 head=5 | started r3 next=2")
		s.send("span catch-up 2-4 c d e | r3 2-4")
		s.send("notice head=5 | following r3 next=5")
		s.expect("remove r3")
		s.send("span head 5 f | r1 5")
		slow.expect(t, 0, 1, 2, 3, 4, 5)
		if !slow.Live() {
			t.Error("it is not live again")
		}
	})
}

func TestAParkedSubscriberLearnsThatItsQueueHasGone(t *testing.T) {
	withStream(t, func(s *streamServer) {
		slow := s.listen(1, 0, ListenOptions{BufferBytes: 1})
		for offset := range 2 {
			s.send("span head %[1]d %s | r1 %[1]d", offset, largeBody)
		}
		s.expect("remove r1")
		s.send("closed error=not_found")
		slow.run(s.t.Context(), 9).expect(t, 0)
		if !errors.Is(slow.err, leaf.ErrNotFound) {
			t.Errorf("it ends with %v", slow.err)
		}
	})
}

func TestACursorNeverMovesBackOverWhatTheFilterLeftOut(t *testing.T) {
	withStream(t, func(s *streamServer) {
		l := s.listen(1, 0, ListenOptions{Topic: "rare", BufferBytes: defaultLagBytes})
		s.send("notice head=1000")
		l.expectCursor(t, 1000)
		s.send("span head covers=1000-1009 1003,1005 a b | r1 1003,1005")
		l.expectCursor(t, 1000)
		l.run(s.t.Context(), 0).expectCursor(t, 1004)
		l.allow(2)
		l.expectCursor(t, 1010)
	})
}

func TestALoopAfterAPanicGetsTheRestOfTheBatch(t *testing.T) {
	withStream(t, func(s *streamServer) {
		l := s.listen(1, 0, ListenOptions{BufferBytes: defaultLagBytes})
		s.send("span head 0-2 a b c | r1 0-2")
		func() {
			defer func() { _ = recover() }()
			for range l.Messages(s.t.Context()) {
				panic("the program's own fault")
			}
		}()
		l.run(s.t.Context(), 9).expect(t, 1, 2)
	})
}

func TestACoherentSubscriberKeepsItsOwnReader(t *testing.T) {
	withStream(t, func(s *streamServer) {
		s.listen(1, 0, ListenOptions{BufferBytes: defaultLagBytes}).run(s.t.Context(), 9)
		l := s.listen(2, 0, ListenOptions{BufferBytes: defaultLagBytes, Coherent: true}).run(s.t.Context(), 9)
		s.send("span head 0 a | r1 0 | r2 0")
		l.expect(t, 0)
		s.expect("state r2 credit=4194500 applied=1")
	})
}

func TestACoherentSubscriberReportsAMessageWhenItsBodyReturnsAndIsLiveOnlyWithALease(t *testing.T) {
	withStream(t, func(s *streamServer) {
		l := s.listen(1, 0, ListenOptions{Coherent: true, BufferBytes: defaultLagBytes}).run(s.t.Context(), 0)
		before := l.Live()
		s.send("notice seq=2 | leased r1")
		s.send("span head 0-1 a b | r1 0-1")
		l.allow(1)
		if sent := strings.Join(s.sent, "\n"); before || !l.Live() || strings.Contains(sent, "applied") {
			t.Errorf("live: %t and then %t; sent: %s", before, l.Live(), sent)
		}
		l.allow(1)
		s.expect("applied=2")

		// In a process that has just thawed, the timer that ends the lease has yet to run.
		s.mu.Lock()
		s.timer.Stop()
		s.mu.Unlock()
		time.Sleep(wire.LeaseLength)
		if l.Live() {
			t.Error("it is live after its lease")
		}
	})
}
