package sim

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// cacheAndWriter makes a stream with a live coherent reader at one server, and a writer who waits at another.
func (w *world) cacheAndWriter(readAt, writeAt *machine) (*reader, *producer) {
	q := w.addQueue(model.Stream)
	q.awaits = true
	p := w.clientAt(writeAt, q).addProducer()
	r := w.clientAt(readAt, q).addReader(readerPlan{from: wire.StartNow, coherent: true, window: 1 << 20})
	w.wait(3 * time.Second)
	w.until("the reader is live", r.leased)
	return r, p
}

// writeFor puts and waits, again and again. The checker reads the caches whenever a wait returns.
func (p *producer) writeFor(length time.Duration) {
	for end := p.now + length; p.now < end && !p.history.Broken(); p.wait(20 * ms) {
		p.putAndWait(1)
		p.until("the wait returns", func() bool { return p.waits == 0 })
	}
}

func TestARelayThatIsCutOffGrantsNoLease(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		_, p := w.cacheAndWriter(second, primary)
		second.partFromNodes(5*time.Second, true, true)
		p.writeFor(time.Second)
	})
}

func TestALeaseCountsFromItsRequest(t *testing.T) {
	tell(t, func(w *world) {
		primary, _, _ := w.roles()
		r, p := w.cacheAndWriter(primary, primary)
		r.end.slowDown(1500*ms, 8*time.Second)
		p.writeFor(6 * time.Second)
	})
}

func TestALeaseOnASlowClockEndsBeforeTheWait(t *testing.T) {
	tell(t, func(w *world) {
		primary, _, _ := w.roles()
		w.shape.drift = true
		r, p := w.cacheAndWriter(primary, primary)
		r.pause(3 * time.Second)
		p.writeFor(time.Second)
	})
}

func TestALostLinkEndsNoLease(t *testing.T) {
	tell(t, func(w *world) {
		primary, _, _ := w.roles()
		r, p := w.cacheAndWriter(primary, primary)
		r.pause(3 * time.Second)
		r.end.far.close(0)
		p.writeFor(time.Second)
	})
}

func TestANewPrimaryWaitsForTheLeasesOfTheOld(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		r, p := w.cacheAndWriter(primary, second)
		r.pause(3 * time.Second)
		primary.retire(time.Second)
		w.until("the old primary has gone", func() bool { return !primary.running() })
		p.writeFor(time.Second)
	})
}

func TestAStalledReaderDelaysWritersOnce(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		r, p := w.cacheAndWriter(second, primary)
		r.resting = true
		p.writeFor(ms)
		// Not even a new channel gives it a lease.
		r.moveTo(primary)
		for range 10 {
			began := w.now
			p.writeFor(300 * ms)
			if took := w.now - began; took > time.Second {
				t.Errorf("writes that began at %v took %v", began, took)
			}
		}
		r.resting = false
	})
}
