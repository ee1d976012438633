package leaf

import "time"

// surplusLife is how long messages that came too late for one poll are kept for the next. To give them back at once
// would let others that are still on their way overtake them.
const surplusLife = 500 * time.Millisecond

// polls is the state of a polled consumer.
type polls struct {
	// asked is the number of messages that the running polls still have room for.
	asked int
	// surplusUntil is when what is prefetched goes back, unless a poll is running.
	surplusUntil time.Duration
}

// Ask changes the number of messages that a polled consumer wants, and returns the report that says so. Each Take lowers it by one.
func (s *Consumer) Ask(more int) (seq uint64) {
	s.polls.asked += more
	if s.holdings.prefetched > 0 {
		s.keepSurplus()
		s.handler.Wake()
	}
	if more != 0 && s.Err() == nil {
		seq = s.current().touch()
		s.reporter.sendNow()
	}
	return seq
}

func (s *Consumer) keepSurplus() {
	a := s.attachment
	s.polls.surplusUntil = a.alarm.set(a.host.Now() + surplusLife)
}

func (s *Consumer) returnSurplus() {
	if s.polls.asked == 0 && s.holdings.prefetched > 0 && s.Err() == nil {
		s.returnPrefetched()
		s.reportDemand()
	}
}
