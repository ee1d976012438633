package primary

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

// ticking is a queue with a consumer, whose messages expire after an hour.
func ticking(t *testing.T) (*bench, *peer) {
	b := newBench(t, DefaultSizes)
	return b, b.attach(b.open(tickingDomain)).consume(wire.Interest{})
}

var tickingDomain = model.Domain{Mode: model.Priority, TTL: time.Hour, Dedup: 2 * time.Second}

// wantRightDurations checks a delay and the memory of an ID, and that a new message has the true date.
func wantRightDurations(b *bench, p *peer) {
	b.Helper()
	p.settle(0, wire.Settlement{Verdict: wire.Ack})
	p.got = nil
	p.put(wire.Message{ID: []byte("id")})
	b.turns(2)
	if len(p.got) != 1 || p.got[0].time.Sub((*benchHost)(b).Date().Time).Abs() > time.Millisecond {
		b.Fatalf("the consumer got %v at %v", p.got, (*benchHost)(b).Date().Time)
	}
	p.settle(0, wire.Settlement{Verdict: wire.Release, Wait: 5 * time.Second})
	b.turns(2)
	b.pass(4900 * time.Millisecond)
	if len(p.got) != 1 {
		b.Fatal("a message came back before its delay")
	}
	b.pass(200 * time.Millisecond)
	if len(p.got) != 2 {
		b.Fatal("a message did not come back after its delay")
	}
	p.put(wire.Message{ID: []byte("id")})
	b.turns(2)
	if len(p.got) != 3 {
		b.Fatal("a put is a duplicate after the time of --dedup")
	}
}

func TestAStepOfTheDateChangesNoAgeAndNoDelay(t *testing.T) {
	for _, step := range []time.Duration{2 * time.Hour, -2 * time.Hour} {
		for _, lasting := range []bool{false, true} {
			b, p := ticking(t)
			p.put(numbered(0))
			b.turns(2)
			b.setDate(noon.Add(step))
			b.pass(2 * time.Second)
			p.put(numbered(1))
			if !lasting {
				b.setDate(noon.Add(2 * time.Second))
			}
			b.pass(5 * time.Second)
			if app := b.queue().Apps[0]; app.Expired > 0 {
				t.Fatalf("a step of %v has expired %d messages", step, app.Expired)
			}
			wantRightDurations(b, p)

			// The messages from before keep their dates, also under the next primary.
			p.put(numbered(2))
			b.turns(2)
			before := p.got[len(p.got)-1]
			b.failOver(time.Second)
			p = b.attach(b.open(tickingDomain)).consume(wire.Interest{})
			b.pass(time.Second)
			if last := p.got[len(p.got)-1]; last != before {
				t.Fatalf("%v has become %v", before, last)
			}
			b.pass(2 * time.Second)
			wantRightDurations(b, p)
		}
	}
}

func TestAStateThatIsAheadHeals(t *testing.T) {
	b, _ := ticking(t)
	// So did the first release stamp an entry under a wrong clock.
	ahead, _ := replica.EncodeOps(noon.Add(2*time.Hour), []replica.Op{{Kind: replica.OpBarrier}})
	_, err := b.state.Apply(0, ahead)
	b.check(err)
	b.failOver(time.Second)
	p := b.attach(b.open(tickingDomain)).consume(wire.Interest{})
	b.pass(time.Second)
	wantRightDurations(b, p)
}

func TestTimeWithoutAPrimaryCounts(t *testing.T) {
	for away, expired := range map[time.Duration]uint64{59 * time.Minute: 0, 61 * time.Minute: 1} {
		b, p := ticking(t)
		p.put(numbered(0))
		b.turns(2)
		b.failOver(away)
		b.pass(2 * time.Second)
		if b.queue().Apps[0].Expired != expired {
			t.Errorf("after %v, %d messages have expired", away, b.queue().Apps[0].Expired)
		}
	}
}

func TestADateThatNoMajorityHasIsNotTakenUp(t *testing.T) {
	b, p := ticking(t)
	p.put(numbered(0))
	b.setDate(noon.Add(-2 * time.Hour))
	b.date.Agreed = false
	b.pass(10 * time.Second)
	// Had it been, the next primary would now count two hours.
	b.setDate(noon.Add(10 * time.Second))
	b.failOver(time.Second)
	b.pass(2 * time.Second)
	if b.queue().Apps[0].Expired > 0 {
		t.Fatal("the message has expired")
	}
}

func TestATermThatBeginsBetweenTwoClocksExpiresNothingEarly(t *testing.T) {
	const idle, doubt = 3 * time.Hour, 2 * time.Hour
	for _, earlierIsOff := range []time.Duration{-doubt, 0} {
		b, _ := ticking(t)
		b.setDate(noon.Add(earlierIsOff))
		b.date.Agreed, b.date.Doubt = false, doubt
		b.failOver(idle)
		b.turns(2)
		b.attach(b.open(tickingDomain)).put(numbered(0))
		b.turns(2)

		b.setDate(noon.Add(idle))
		b.failOver(time.Second)
		b.pass(2 * time.Second)
		if b.queue().Apps[0].Expired > 0 {
			t.Fatalf("the message has expired, when the earlier clock was off by %v", earlierIsOff)
		}
		p := b.attach(b.open(tickingDomain)).consume(wire.Interest{})
		b.pass(time.Second)
		wantRightDurations(b, p)
	}
}
