package filter

import "github.com/ramify-mq/ramify/internal/wire"

// Match appends the id of each filter that matches m, once. The order depends only on m and on the calls of Add and
// Remove. It allocates only to grow into.
func (x *Index[T]) Match(m *wire.Message, into []T) []T {
	if x.root == nil {
		return into
	}
	reached := x.walkTopic(m.Topic)
	list := x.clock % 2
	x.clock++
	into = x.visit(x.root, m, into)
	for n := reached; n != nil; n = n.unlink(list) {
		into = x.visit(n, m, into)
	}
	return into
}

// walkTopic returns the list of nodes whose pattern matches topic. It follows all patterns together, a word at a
// time, so a node costs one step for each word however many ways lead to it.
func (x *Index[T]) walkTopic(topic []byte) *node[T] {
	x.clock++
	reached := x.reach(x.root, nil)
	for left := wordsOf(topic); left.more && reached != nil; {
		var word []byte
		word, left = left.cut()
		n, list := reached, x.clock%2
		x.clock++
		for reached = nil; n != nil; n = n.unlink(list) {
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
		n.nextReached[x.clock%2], list = list, n
	}
	return list
}

func (n *node[T]) unlink(list uint64) (next *node[T]) {
	next, n.nextReached[list] = n.nextReached[list], nil
	return next
}

// visit tests the filters at n, and those below it whose equalities hold.
func (x *Index[T]) visit(n *node[T], m *wire.Message, into []T) []T {
	if n == nil || n.visitedAt == x.clock {
		return into
	}
	n.visitedAt = x.clock
	for _, p := range n.placements {
		if e := p.entry; e.testedAt != x.clock {
			e.testedAt = x.clock
			if e.filter.Match(m) {
				into = append(into, e.id)
			}
		}
	}
	into = x.visit(x.child(n, factTopic, m.Topic), m, into)
	into = x.visit(x.child(n, factKey, m.Key), m, into)
	for _, size := range n.prefixSizes {
		if size.bytes > len(m.Topic) {
			break
		}
		into = x.visit(x.child(n, factTopicPrefix, m.Topic[:size.bytes]), m, into)
	}
	if n.children[factProperty] > 0 {
		for name, value := range m.Props.All() {
			if n.nameBits&nameBit(name) != 0 {
				into = x.visit(x.propertyChild(n, name, value), m, into)
			}
		}
	}
	return into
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
