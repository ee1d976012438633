package driver

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestOneEntryWakesEverySubscriberOfAFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const subscribers = 5
		f := feedFor(newAttachment(new(Conn), "q", ""), wire.Interest{}, copyEvent)
		defer f.Ended(leaf.ErrClosed)
		var seen atomic.Int64
		for range subscribers {
			s := &broadcastSubscriber[Event]{feed: f, bufferBytes: defaultLagBytes}
			f.add(s)
			go func() {
				for _, err := range s.Messages(t.Context()) {
					if err == nil {
						seen.Add(1)
					}
				}
			}()
		}
		for entries := range int64(3) {
			synctest.Wait()
			if seen.Load() != entries*subscribers {
				t.Fatalf("%d entries were seen %d times", entries, seen.Load())
			}
			f.Gap(leaf.Gap{})
		}
	})
}

// BenchmarkHandOver takes a frame to the loop of every subscriber of one connection, each of which was asleep.
func BenchmarkHandOver(b *testing.B) {
	for _, shape := range []struct{ subscribers, messages int }{{1, 256}, {100, 1}, {5000, 1}, {5000, 256}} {
		b.Run(fmt.Sprintf("subscribers=%d/messages=%d", shape.subscribers, shape.messages), func(b *testing.B) {
			a := newAttachment(new(Conn), "q", "")
			f := feedFor(a, wire.Interest{}, copyEvent)
			var running, served sync.WaitGroup
			defer running.Wait()
			defer f.Ended(leaf.ErrClosed)
			for range shape.subscribers {
				s := &broadcastSubscriber[Event]{feed: f, bufferBytes: defaultLagBytes}
				f.add(s)
				running.Go(func() {
					seen := 0
					for _, err := range s.Messages(b.Context()) {
						seen++
						if err == nil && seen == shape.messages {
							seen = 0
							served.Done()
						}
					}
				})
			}

			var batch []byte
			for range shape.messages {
				batch = (&wire.Message{Body: make([]byte, 128)}).Append(batch)
			}
			all := wire.Ranges{{End: uint64(shape.messages)}}
			parcel, err := wire.NewParcel(all, batch)
			if err != nil {
				b.Fatal(err)
			}
			frame := &wire.Deliver{Batch: all[0], Carried: all, Parcel: parcel, Targets: []wire.Target{{Group: f.core.ID, Offsets: all}}}
			b.ReportAllocs()
			for b.Loop() {
				served.Add(shape.subscribers)
				a.feeds.broadcast(frame)
				served.Wait()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*shape.subscribers*shape.messages), "ns/delivery")
		})
	}
}

func TestALoopOverABroadcastAfterAPanicGetsTheRestOfTheBatch(t *testing.T) {
	f := feedFor(newAttachment(new(Conn), "q", ""), wire.Interest{}, copyEvent)
	s := &broadcastSubscriber[Event]{feed: f, bufferBytes: defaultLagBytes}
	f.add(s)
	f.append(&entry[Event]{run: make([]Event, 3)}, 1)
	f.Ended(leaf.ErrClosed)
	func() {
		defer func() { _ = recover() }()
		for range s.Messages(t.Context()) {
			panic("the program's own fault")
		}
	}()
	rest := 0
	for _, err := range s.Messages(t.Context()) {
		if err == nil {
			rest++
		}
	}
	if rest != 2 {
		t.Errorf("the next loop got %d of the other 2 messages", rest)
	}
}
