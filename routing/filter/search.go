package filter

import (
	"github.com/ramify-mq/ramify/internal/topic"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// maxTrieSteps bounds the search for one message. Patterns and a topic can be made to take far more,
// and it is then better to test every filter, since that can stop and go on.
const maxTrieSteps = 100_000

const trieStepCost = 30

// search is the work on one message.
type search[T comparable] struct {
	begun bool
	steps int
	// nominated has the filters that may match. The first few have been tested, and those of them that match are in matches.
	nominated []*entry[T]
	tested    int
	matches   []T
}

// Searching reports whether Match has stopped in the middle of a message.
func (x *Index[T]) Searching() bool { return x.search.begun }

// Abandon gives up the message that Match has stopped in.
func (x *Index[T]) Abandon() {
	clear(x.search.nominated)
	x.search.begun = false
}

// Match finds the id of each filter that matches m, once. If the budget is spent first, it reports that it is not done,
// and must be called with the same message again. The list is valid until the next call, and its order depends only on m
// and on the calls of Add and Remove. It allocates only to grow.
func (x *Index[T]) Match(m *wire.Message, budget *work.Budget) (matches []T, done bool) {
	if x.root == nil {
		return nil, true
	}
	s := &x.search
	if !s.begun {
		*s = search[T]{begun: true, nominated: s.nominated[:0], matches: s.matches[:0]}
		x.nominate(m)
		budget.Spend(work.Units(1+s.steps) * trieStepCost)
	}
	for s.tested < len(s.nominated) {
		e := s.nominated[s.tested]
		s.nominated[s.tested] = nil
		s.tested++
		if e.position >= 0 && e.filter.Match(m) {
			s.matches = append(s.matches, e.id)
		}
		budget.Spend(e.filter.cost.of(m))
		if budget.Spent() && s.tested < len(s.nominated) {
			return nil, false
		}
	}
	s.begun = false
	return s.matches, true
}

func (x *Index[T]) nominate(m *wire.Message) {
	reached := x.walkTopic(m.Topic)
	list := x.clock % 2
	x.clock++
	x.visit(x.root, m)
	for n := reached; n != nil; n = n.unlink(list) {
		x.visit(n, m)
	}
	if x.search.steps > maxTrieSteps {
		x.search.nominated = append(x.search.nominated[:0], x.all...)
	}
}

// walkTopic returns the list of nodes whose pattern matches a topic. It follows all patterns together, a word at a
// time, so a node costs one step for each word however many ways lead to it.
func (x *Index[T]) walkTopic(name []byte) *node[T] {
	x.clock++
	reached := x.reach(x.root, nil)
	for left := topic.WordsOf(name); left.More && reached != nil && x.search.steps <= maxTrieSteps; {
		var word []byte
		word, left = left.Cut()
		n := reached
		list := x.clock % 2
		x.clock++
		reached = nil
		for ; n != nil; n = n.unlink(list) {
			x.search.steps++
			if n.fact.kind == factAnyWords {
				reached = x.reach(n, reached)
			}
			reached = x.reach(x.child(n, factWord, word), reached)
			reached = x.reach(x.child(n, factOneWord, nil), reached)
		}
	}
	return reached
}

// reach adds n to a list, and with it a # that follows, which may stand for no words.
func (x *Index[T]) reach(n, list *node[T]) *node[T] {
	for ; n != nil && n.reachedAt != x.clock; n = x.child(n, factAnyWords, nil) {
		n.reachedAt = x.clock
		n.nextReached[x.clock%2] = list
		list = n
	}
	return list
}

func (n *node[T]) unlink(list uint64) (next *node[T]) {
	next = n.nextReached[list]
	n.nextReached[list] = nil
	return next
}

// visit nominates the filters at n, and those below it whose equalities hold.
func (x *Index[T]) visit(n *node[T], m *wire.Message) {
	s := &x.search
	if n == nil || n.visitedAt == x.clock || s.steps > maxTrieSteps {
		return
	}
	n.visitedAt = x.clock
	s.steps++
	for _, p := range n.placements {
		if e := p.entry; e.nominatedAt != x.clock {
			e.nominatedAt = x.clock
			s.nominated = append(s.nominated, e)
		}
	}
	x.visit(x.child(n, factTopic, m.Topic), m)
	x.visit(x.child(n, factKey, m.Key), m)
	for _, size := range n.prefixSizes {
		if size.bytes > len(m.Topic) {
			break
		}
		s.steps++
		x.visit(x.child(n, factTopicPrefix, m.Topic[:size.bytes]), m)
	}
	if n.children[factProperty] > 0 {
		for name, value := range m.Props.All() {
			s.steps++
			if n.nameBits&nameBit(name) != 0 {
				x.visit(x.propertyChild(n, name, value), m)
			}
		}
	}
}

// child and propertyChild spell out the key in the index expression, where bytes become a string without a copy.
func (x *Index[T]) child(n *node[T], kind factKind, text []byte) *node[T] {
	if n.children[kind] == 0 {
		return nil
	}
	return x.edges[edge{n.id, fact{kind: kind, text: string(text)}}]
}

func (x *Index[T]) propertyChild(n *node[T], name []byte, v wire.Value) *node[T] {
	kind, number := canonical(v)
	return x.edges[edge{n.id, fact{kind: factProperty, name: string(name), valueKind: kind, number: number, text: string(v.Bytes)}}]
}
