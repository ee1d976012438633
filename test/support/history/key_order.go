package history

import (
	"cmp"

	"github.com/ramify-mq/ramify/internal/model"
)

// line is where a message that has been redriven, or has come due, stands among those of its key. Any other has the zero value.
type line struct {
	// behind is the number of messages that had been stored by then.
	behind uint64
	// operation counts those that have done such a thing. It is 0 below level 5, which promises no order among them.
	operation int
}

// nextLine is for the messages of an operation that begins now.
func (l *Ledger) nextLine() line {
	next := line{behind: uint64(len(l.messages))}
	if l.period.firstLevel >= model.Level5 {
		l.returns++
		next.operation = l.returns
	}
	return next
}

// inLine rises with a message's place among those of its key. It is the same for those that returned with no put between them.
func (a *account) inLine(offset uint64) uint64 { return max(2*offset+1, 2*a.standings[offset].behind) }

// precedes reports whether one message of a key must surely go before another.
func (a *account) precedes(first, second uint64) bool {
	if order := cmp.Compare(a.inLine(first), a.inLine(second)); order != 0 {
		return order < 0
	}
	s, t := &a.standings[first], &a.standings[second]
	switch {
	case s.operation != t.operation || s.operation == 0:
		return s.operation < t.operation
	case !s.born.cameDue:
		return first < second
	}
	return s.born.latest < t.born.earliest || s.born.latest == t.born.earliest && first < second
}

func (l *Ledger) checkKey(a *account, d *Dispatch) {
	key, t := l.messages[d.Offset].Key, &a.served
	if key == "" {
		return
	}
	for offset := range a.among(everything, unsettled) {
		if m := &l.messages[offset]; m.Key == key && a.precedes(offset, d.Offset) && a.filter.matches(m.Message) {
			l.queue.report(KeyOrder, "offset %d goes to app %s, and %d of the key %s is %v", d.Offset, a.App, offset, key, &a.standings[offset])
		}
	}
	if t.term != d.Term || t.settings != len(l.settings) {
		t.term, t.settings, t.heads = d.Term, len(l.settings), map[string]uint64{}
	}
	if head, found := t.heads[key]; found && head != d.Offset && a.standings[head].place == unsettled && a.standings[head].dispatched {
		l.queue.report(KeyOrder, "offset %d goes to app %s, which has not settled %d of the key %s", d.Offset, a.App, head, key)
	}
	t.heads[key] = d.Offset
}
