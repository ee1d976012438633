package filter

import (
	"iter"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// What it costs to read a message's fields, and for a caller to note one match.
const decodeWork, matchWork = 30, 25

// MatchEach tests encoded messages in their order, and gives each one's offset and matches to found, even if it has none.
// It reports false if the budget is spent first. The next call must then begin with the first message that found has not had.
func (x *Index[T]) MatchEach(messages iter.Seq2[uint64, []byte], budget *work.Budget, found func(offset uint64, matches []T)) (done bool) {
	var m wire.Message
	first := true
	for offset, encoded := range messages {
		if !first && budget.Spent() {
			return false
		}
		first = false
		m.Decode(encoded)
		matches, done := x.Match(&m, budget)
		if !done {
			return false
		}
		found(offset, matches)
		budget.Spend(work.Units(decodeWork + matchWork*len(matches)))
	}
	return true
}
