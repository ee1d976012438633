package primary

import "github.com/ramify-mq/ramify/replica"

// submission is an operator's operation that waits for its round.
type submission struct {
	round uint64
	done  func(applied bool)
}

// Submit logs an operation, and calls done when it is applied. If the term ends first, it may yet be.
func (p *Partition) Submit(op replica.Op, done func(applied bool)) {
	p.submitted = append(p.submitted, submission{p.add(op), done})
}

func (p *Partition) answerSubmitted(termEnded bool) {
	for ; len(p.submitted) > 0 && (termEnded || p.submitted[0].round <= p.appliedRound); p.submitted = p.submitted[1:] {
		p.submitted[0].done(!termEnded)
	}
}
