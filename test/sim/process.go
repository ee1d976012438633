package sim

import (
	"slices"
	"time"
)

// process is one life of a node, a proxy or a client. Its events wait while it is paused, and end with it.
type process struct {
	*world
	name         string
	dead, paused bool
	overdue      []func()
	ends         []*end
	// slow says that its steady clock loses one part in slowParts.
	slow bool
}

// slowParts makes a right clock 5% faster than a slow one, which is the most that leases allow for.
const slowParts = 21

func (w *world) newProcess(name string) *process {
	return &process{world: w, name: name, slow: w.shape.drift && w.oneIn(2)}
}

// elapsed is the time by the process's steady clock.
func (p *process) elapsed() time.Duration {
	if p.slow {
		return p.now - p.now/slowParts
	}
	return p.now
}

// trueTime is when the steady clock will show a time.
func (p *process) trueTime(shown time.Duration) time.Duration {
	if p.slow {
		return shown + shown/(slowParts-1)
	}
	return shown
}

func (p *process) after(delay time.Duration, action func()) { p.schedule(p.now+delay, p, action) }

func (p *process) awake() bool { return !p.dead && !p.paused }

func (p *process) die() {
	p.dead = true
	for _, e := range slices.Clone(p.ends) {
		e.close(0)
	}
}

// pause is SIGSTOP, and SIGCONT after a while.
func (p *process) pause(length time.Duration) {
	if !p.awake() {
		return
	}
	p.log("FAULT %s pauses for %v", p.name, length)
	p.paused = true
	for _, e := range p.ends {
		e.hearNothingFor(length)
		e.far.hearNothingFor(length)
	}
	p.world.after(length, func() {
		overdue := p.overdue
		p.paused, p.overdue = false, nil
		for _, action := range overdue {
			if !p.dead {
				action()
			}
		}
	})
}

// cutOff lets nothing pass from p to another for a while. The other direction still works.
func (p *process) cutOff(to *process, length time.Duration) {
	p.log("FAULT nothing passes from %s to %s for %v", p.name, to.name, length)
	way := [2]string{p.name, to.name}
	p.cuts[way] = max(p.cuts[way], p.now+length)
	for _, e := range p.ends {
		if e.far.owner == to {
			e.hold(controlLane, length)
			e.hold(dataLane, length)
			e.far.hearNothingFor(length)
		}
	}
}

func (p *process) reaches(other *process) bool {
	return p.awake() && other.awake() &&
		p.cuts[[2]string{p.name, other.name}] <= p.now && p.cuts[[2]string{other.name, p.name}] <= p.now
}

// backoff spaces attempts as link.Backoff does, with the run's own chance.
type backoff struct{ pause time.Duration }

func (b *backoff) next(w *world) time.Duration {
	b.pause = min(max(2*b.pause, 10*ms), 500*ms)
	return w.between(b.pause/2, b.pause)
}
