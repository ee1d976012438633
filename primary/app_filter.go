package primary

import (
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// appFilterScan settles the messages that an app's own filter does not match, so that they never pile up for the app.
type appFilterScan struct {
	// selector is nil if the app wants every message.
	selector *selector
	// cursor is the offset below which every waiting message matches.
	cursor uint64
}

// step scans a bounded number of the waiting messages that the selector has seen.
func (s *appFilterScan) step(p *pool) {
	if s.selector == nil {
		s.cursor = p.queue.state.Next
		return
	}
	end := s.selector.cursor()
	if s.cursor >= end {
		return
	}
	next := p.waiting.First(assignStep, wire.Range{First: s.cursor, End: end})
	s.cursor = end
	if next.Len() == assignStep {
		s.cursor = next[len(next)-1].End
		p.queue.revisit()
	}
	p.queue.Budget().Spend(work.Units(2 * assignWork * next.Len()))
	if unwanted := next.Subtract(s.selector.matches.Among(next)); len(unwanted) > 0 {
		p.waiting.Remove(unwanted)
		p.log.add(replica.Op{Kind: replica.OpFilterOut, Offsets: unwanted, Through: s.cursor})
	}
}
