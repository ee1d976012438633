package process

import (
	"context"
	"sync"
	"time"
)

// Group is the goroutines of a process, which all stop together.
type Group struct {
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	failed  chan error
}

// Context ends when the process stops.
func (g *Group) Context() context.Context { return g.ctx }

// Go starts a goroutine, which must return once Context has ended.
func (g *Group) Go(run func()) { g.running.Go(run) }

// Join counts work that has no goroutine of its own as if it had, until leave is called.
func (g *Group) Join() (leave func()) {
	g.running.Add(1)
	return g.running.Done
}

// Stop ends Context.
func (g *Group) Stop() { g.stop() }

// Wait returns when all the goroutines have.
func (g *Group) Wait() { g.running.Wait() }

// Fail says that the process cannot go on. The first reason is kept.
func (g *Group) Fail(reason error) {
	select {
	case g.failed <- reason:
	default:
	}
}

// Failed delivers the reason that Fail has kept.
func (g *Group) Failed() <-chan error { return g.failed }

// Every starts a goroutine that calls work after each interval.
func (g *Group) Every(interval time.Duration, work func()) { repeat(g, time.Tick(interval), work) }

// On starts a goroutine that calls work whenever the signal has been raised.
func (g *Group) On(signal Signal, work func()) { repeat(g, signal, work) }

func repeat[Event any](g *Group, events <-chan Event, work func()) {
	g.Go(func() {
		for {
			select {
			case <-events:
				work()
			case <-g.ctx.Done():
				return
			}
		}
	})
}

// Await polls, ever less often, until done. It reports false if ctx ended or the process failed first.
func (g *Group) Await(ctx context.Context, done func() bool) bool {
	for since := time.Now(); !done(); {
		select {
		case <-time.After(min(5*time.Millisecond+time.Since(since)/8, 50*time.Millisecond)):
		case <-ctx.Done():
			return false
		case reason := <-g.failed:
			g.Fail(reason)
			return false
		}
	}
	return true
}

// Each calls ask for all the items at once, and returns the answers in the items' order.
func Each[Item, Answer any](items []Item, ask func(Item) Answer) []Answer {
	answers := make([]Answer, len(items))
	var asking sync.WaitGroup
	for i, item := range items {
		asking.Go(func() { answers[i] = ask(item) })
	}
	asking.Wait()
	return answers
}

// Signal wakes one goroutine. Several raises before it wakes count as one.
type Signal chan struct{}

// NewSignal makes a signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
