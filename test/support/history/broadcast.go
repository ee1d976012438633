package history

import (
	"math"
	"slices"
)

// Subscriber records the stream of one subscriber, in its order.
type Subscriber struct {
	queue  *Queue
	name   string
	filter Filter
	// stretches is never empty. got is indexed like the queue's puts, and grows on demand.
	stretches []stretch
	got       []bool
	closed    bool
}

// stretch is a part of a stream with no gap in it.
type stretch struct {
	began Moment
	// live says that the path was up from the start, so all that is put afterwards is owed.
	live bool
	puts []int
}

// Subscriber adds a subscriber. It is owed nothing until Gap says that it is live.
func (q *Queue) Subscriber(name string, filter Filter) *Subscriber {
	defer q.lock()()
	s := &Subscriber{queue: q, name: "subscriber " + name, filter: filter, stretches: []stretch{{}}}
	q.subscribers = append(q.subscribers, s)
	return s
}

// Gap records a gap, and whether the path is live after it. The return of Listen counts as a live one.
func (s *Subscriber) Gap(live bool) {
	defer s.queue.lock()()
	s.stretches = append(s.stretches, stretch{began: s.queue.history.tick(), live: live})
}

// Received records a message.
func (s *Subscriber) Received(m Message) {
	q := s.queue
	defer q.lock()()
	at, ok := q.find(m, s.name)
	switch {
	case !ok:
		return
	case s.has(at):
		q.report(Repeated, "%s got message %v twice", s.name, m)
		return
	case !s.filter.matches(m):
		q.report(Unwanted, "%s got message %v, which does not match", s.name, m)
	}
	last := &s.stretches[len(s.stretches)-1]
	*grownTo(&s.got, at) = true
	q.puts[at].taken = true
	last.puts = append(last.puts, at)
}

// Closed ends the stream. Nothing is owed after the last message that it has.
func (s *Subscriber) Closed() {
	defer s.queue.lock()()
	s.closed = true
}

func (s *Subscriber) has(at int) bool { return at < len(s.got) && s.got[at] }

func (s *Subscriber) lacks(at int) bool {
	p := &s.queue.puts[at]
	return p.taken && !s.has(at) && s.filter.matches(p.Message)
}

func (q *Queue) checkBroadcast() {
	for _, s := range q.subscribers {
		if !s.closed && !s.stretches[len(s.stretches)-1].live {
			q.report(Stuck, "%s is not live", s.name)
		}
		s.checkProducers()
		s.checkStretches()
	}
	q.checkOneOrder()
}

// checkProducers finds a message that overtook its producer's earlier one, or is missing between two of them.
func (s *Subscriber) checkProducers() {
	type position struct{ number, stretch int }
	q, latest := s.queue, map[int]position{}
	for i, part := range s.stretches {
		for _, at := range part.puts {
			m := q.puts[at].Message
			before, found := latest[m.Producer]
			if found && m.Number < before.number {
				q.report(OutOfOrder, "%s got message %v after %v", s.name, m, Message{m.Producer, before.number})
				continue
			}
			latest[m.Producer] = (position{m.Number, i})
			if !found || before.stretch != i {
				continue
			}
			between := q.byProducer[m.Producer][before.number+1 : m.Number]
			if missing := slices.IndexFunc(between, s.lacks); missing >= 0 {
				q.report(Missed, "%s got messages %v and %v, and not %v",
					s.name, Message{m.Producer, before.number}, m, q.puts[between[missing]].Message)
			}
		}
	}
}

// checkStretches finds a message that was put within a live stretch, confirmed before the stretch ended, and not in it.
func (s *Subscriber) checkStretches() {
	q, next := s.queue, 0
	for i, part := range s.stretches {
		// The stretch is known to last until its newest confirmed message was put, or for ever if nothing has ended it.
		// An unconfirmed one may be a deposed primary's, whose subscribers have their gap only when it has noticed.
		var until Moment
		for _, at := range part.puts {
			if p := &q.puts[at]; p.outcome == confirmed {
				until = max(until, p.began)
			}
		}
		if i == len(s.stretches)-1 && !s.closed {
			until = math.MaxUint64
		}
		for ; next < len(q.puts) && q.puts[next].began < until; next++ {
			p := &q.puts[next]
			if part.live && p.began > part.began && p.outcome == confirmed && p.ended < until && s.lacks(next) {
				q.report(Missed, "%s was live, and did not get message %v", s.name, p.Message)
			}
		}
	}
}

// checkOneOrder sorts the messages by all the streams at once, which works unless some of them disagree.
func (q *Queue) checkOneOrder() {
	followers, unsortedBefore := make([][]int32, len(q.puts)), make([]int32, len(q.puts))
	for _, s := range q.subscribers {
		previous := -1
		for _, part := range s.stretches {
			for _, at := range part.puts {
				if previous >= 0 {
					followers[previous] = append(followers[previous], int32(at))
					unsortedBefore[at]++
				}
				previous = at
			}
		}
	}
	var free []int32
	for at, count := range unsortedBefore {
		if count == 0 {
			free = append(free, int32(at))
		}
	}
	for ; len(free) > 0; free = free[1:] {
		for _, at := range followers[free[0]] {
			unsortedBefore[at]--
			if unsortedBefore[at] == 0 {
				free = append(free, at)
			}
		}
	}
	if at := slices.IndexFunc(unsortedBefore, func(count int32) bool { return count > 0 }); at >= 0 {
		q.report(Reordered, "no one order fits all subscribers, from about message %v", q.puts[at].Message)
	}
}
