package link

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

// tapped is one end of a connection whose lanes are independent. It counts its writes.
type tapped struct {
	twoStreams
	far             *tapped
	writes, packets atomic.Uint64
	// A frozen end sends nothing. A stuck lane is not heard, while its end still acknowledges. gone is the answer of Gone.
	frozen, gone atomic.Bool
	stuck        [2]atomic.Bool
}

func (c *tapped) Write(lane transport.Lane, p []byte) error {
	if c.frozen.Load() || c.stuck[lane].Load() {
		return nil
	}
	c.writes.Add(1)
	c.far.packets.Add(1)
	if !c.far.frozen.Load() {
		c.packets.Add(1)
	}
	return c.pipes[lane].Write(lane, p)
}

func (c *tapped) Gone() bool { return c.gone.Load() }

// acknowledging makes a connection like one over QUIC.
type acknowledging struct{ *tapped }

func (c acknowledging) Path() transport.Path {
	return transport.Path{PacketsReceived: c.packets.Load()}
}

type restingPair struct {
	child, parent *Link
	near, far     *tapped
	hasConsumer   atomic.Bool
	acknowledges  bool
}

// atRest runs a test on links that have been idle for some time, over each kind of connection and at each phase of the heartbeats.
func atRest(t *testing.T, test func(t *testing.T, p *restingPair)) {
	for name, acknowledges := range map[string]bool{"like QUIC": true, "like TLS": false} {
		t.Run(name, func(t *testing.T) {
			for phase := range time.Duration(childRestTicks) {
				synctest.Test(t, func(t *testing.T) {
					p := newRestingPair(t, acknowledges)
					time.Sleep(time.Minute + phase*testTimeout/ticksInTimeout + 35*time.Millisecond)
					test(t, p)
				})
			}
		})
	}
}

func newRestingPair(t *testing.T, acknowledges bool) *restingPair {
	p := &restingPair{near: &tapped{}, far: &tapped{}, acknowledges: acknowledges}
	p.near.far, p.far.far = p.far, p.near
	for lane := range p.near.pipes {
		p.near.pipes[lane], p.far.pipes[lane] = transport.Pipe()
	}
	p.near.Conn, p.far.Conn = p.near.pipes[0], p.far.pipes[0]
	var near, far transport.Conn = p.near, p.far
	if acknowledges {
		near, far = acknowledging{p.near}, acknowledging{p.far}
	}
	p.parent, p.child = accept(far, nil), newLink(near, nil, false, Memory{})
	p.child.watch.mayRest = func() bool { return !p.hasConsumer.Load() }
	if _, err := greet(t.Context(), p.child, wire.Hello{Timeout: testTimeout}, ignore); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.child.Close()
		p.parent.Close()
		_, _ = p.child.Wait(), p.parent.Wait()
	})
	return p
}

// writesInATimeout is a mean over many.
func (p *restingPair) writesInATimeout(t *testing.T) (up, down uint64) {
	const timeouts = 100
	up, down = p.near.writes.Load(), p.far.writes.Load()
	time.Sleep(timeouts * testTimeout)
	if p.child.hasEnded() {
		t.Fatal(p.child.Wait(), p.parent.Wait())
	}
	return (p.near.writes.Load() - up + timeouts/2) / timeouts, (p.far.writes.Load() - down + timeouts/2) / timeouts
}

// mustEnd fails unless the link ends within so many ticks and one more, for a reason that has the text.
func mustEnd(t *testing.T, l *Link, ticks time.Duration, reason string) {
	t.Helper()
	time.Sleep((ticks + 1) * testTimeout / ticksInTimeout)
	if !l.hasEnded() {
		t.Fatal("the link has outlived its time")
	}
	if err := l.Wait(); !strings.Contains(err.Error(), reason) {
		t.Fatal(err)
	}
}

func TestALinkHasFewHeartbeatsOnlyWhileItHasNoConsumer(t *testing.T) {
	atRest(t, func(t *testing.T, p *restingPair) {
		for range 2 {
			if up, down := p.writesInATimeout(t); down != 2 || p.acknowledges != (up == 0) || up > 2 {
				t.Fatalf("at rest, a timeout has %d writes up and %d down", up, down)
			}
			p.hasConsumer.Store(true)
			if up, down := p.writesInATimeout(t); up != 5 || down != 5 {
				t.Fatalf("with a consumer, a timeout has %d writes up and %d down", up, down)
			}
			p.hasConsumer.Store(false)
		}
	})
}

func TestALinkThatRestsOutlastsTrafficAtAnyPace(t *testing.T) {
	atRest(t, func(t *testing.T, p *restingPair) {
		for _, sender := range []*Link{p.child, p.parent} {
			for _, frame := range []wire.Frame{&wire.Grant{}, carrying([]byte{1})} {
				for pause := 30 * time.Millisecond; pause < testTimeout; pause += 110 * time.Millisecond {
					for range 3 * testTimeout / pause {
						sender.Send(frame)
						time.Sleep(pause)
					}
				}
			}
		}
		if p.child.hasEnded() {
			t.Fatal(p.child.Wait(), p.parent.Wait())
		}
	})
}

func TestALinkThatRestsNoticesEachFailureAsSoonAsAnyOther(t *testing.T) {
	for name, fail := range map[string]func(*testing.T, *restingPair){
		"a frozen child": func(t *testing.T, p *restingPair) {
			p.near.frozen.Store(true)
			mustEnd(t, p.parent, ticksInTimeout, "nothing was heard")
		},
		"a frozen parent": func(t *testing.T, p *restingPair) {
			p.far.frozen.Store(true)
			// The parent must not be the one to give up.
			time.AfterFunc(testTimeout/2, func() { p.parent.watch.read.Store(true) })
			mustEnd(t, p.child, ticksInTimeout, "nothing was heard")
		},
		"a killed parent": func(t *testing.T, p *restingPair) {
			p.far.frozen.Store(true)
			p.near.gone.Store(true)
			mustEnd(t, p.child, suspectTicks, ErrGone.Error())
		},
		"data stuck on its way down": func(t *testing.T, p *restingPair) {
			p.far.stuck[transport.Data].Store(true)
			p.parent.Send(carrying([]byte{1}))
			mustEnd(t, p.child, ticksInTimeout, "has not arrived")
		},
		"data stuck on its way up": func(t *testing.T, p *restingPair) {
			p.near.stuck[transport.Data].Store(true)
			p.child.Send(carrying([]byte{1}))
			mustEnd(t, p.parent, ticksInTimeout, "has not arrived")
		},
		"control stuck on its way up, behind an old heartbeat": func(t *testing.T, p *restingPair) {
			p.near.stuck[transport.Control].Store(true)
			p.child.Send(&wire.Grant{})
			p.child.watch.noteArrival(&wire.Heartbeat{})
			mustEnd(t, p.child, ticksInTimeout, "")
		},
		"control stuck on its way up": func(t *testing.T, p *restingPair) {
			p.near.stuck[transport.Control].Store(true)
			p.child.Send(&wire.Grant{})
			mustEnd(t, p.child, ticksInTimeout, "")
			if err := errors.Join(p.child.Wait(), p.parent.Wait()); p.acknowledges && !strings.Contains(err.Error(), "has not arrived") {
				t.Fatal(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) { atRest(t, fail) })
	}
}

func TestALinkDoesNotRestWithAParentThatCannot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := transport.Pipe()
		parent := started(far, true, Memory{}, func(l *Link, _ wire.Frame) error {
			l.agree(nil)
			l.watch.begin(testTimeout)
			l.Send(&wire.Welcome{Version: wire.Version})
			return nil
		})
		defer parent.Close()
		child := newLink(near, nil, false, Memory{})
		child.watch.mayRest = func() bool { return true }
		if _, err := greet(t.Context(), child, wire.Hello{Timeout: testTimeout}, ignore); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		if child.hasEnded() || child.watch.resting() {
			t.Fatal("the link has ended, or rests")
		}
	})
}
