package filter

import (
	"cmp"
	"slices"
)

// Index finds the filters that match a message without visiting most of the others. The zero value is ready.
// It belongs to one goroutine: Match writes to it too.
//
// It is a trie whose edges are facts: first the words of a filter's pattern, then the equalities that its expression
// requires. A filter that requires nothing sits at the root. The trie only nominates; Filter.Match decides.
type Index[T comparable] struct {
	entries map[T]*entry[T]
	root    *node[T]
	// edges serves the whole trie, because most nodes have one child, and a map for each would dwarf them.
	edges      map[edge]*node[T]
	lastNodeID uint64
	// clock ticks for each message and each word of its topic, so that old marks need no clearing.
	clock uint64
	// all has the entries in an order that depends only on the calls of Add and Remove.
	all    []*entry[T]
	search search[T]
}

type edge struct {
	parentID uint64
	fact     fact
}

type entry[T comparable] struct {
	id         T
	filter     *Filter
	placements []*placement[T]
	// position is its place in Index.all, or -1 once it is removed.
	position    int
	nominatedAt uint64
}

// placement is an entry at the end of one of its paths: node.placements[position] is this placement.
type placement[T comparable] struct {
	entry    *entry[T]
	node     *node[T]
	position int
}

// node is a node of the trie. Each but the root has a child or a placement, or it is pruned.
type node[T comparable] struct {
	id         uint64
	parent     *node[T]
	fact       fact // on the edge from parent
	placements []*placement[T]
	children   [factKinds]int32
	// prefixSizes are those of the factTopicPrefix children, shortest first.
	prefixSizes []prefixSize
	// nameBits has the nameBit of every factProperty child, and may keep those of removed ones.
	nameBits uint64

	visitedAt, reachedAt uint64
	// nextReached links the nodes that a word reached, by the parity of the clock: one list is read while the next is
	// built. Both are nil outside Match.
	nextReached [2]*node[T]
}

type prefixSize struct{ bytes, children int }

// Len returns the number of filters.
func (x *Index[T]) Len() int { return len(x.entries) }

// Add files f under id, in place of any filter that id had.
func (x *Index[T]) Add(id T, f *Filter) {
	x.Remove(id)
	if x.root == nil {
		x.entries, x.edges, x.root = map[T]*entry[T]{}, map[edge]*node[T]{}, &node[T]{}
	}
	e := &entry[T]{id: id, filter: f, position: len(x.all)}
	x.entries[id] = e
	x.all = append(x.all, e)
	for _, path := range f.plan() {
		x.place(e, x.root, path)
	}
}

func (x *Index[T]) place(e *entry[T], n *node[T], steps []step) {
	if len(steps) == 0 {
		p := &placement[T]{entry: e, node: n, position: len(n.placements)}
		n.placements = append(n.placements, p)
		e.placements = append(e.placements, p)
		return
	}
	for _, fact := range steps[0] {
		child := x.edges[edge{n.id, fact}]
		if child == nil {
			x.lastNodeID++
			child = &node[T]{id: x.lastNodeID, parent: n, fact: fact}
			x.edges[edge{n.id, fact}] = child
			n.countChild(fact, +1)
		}
		x.place(e, child, steps[1:])
	}
}

// Remove forgets the filter of id, if it has one.
func (x *Index[T]) Remove(id T) {
	e := x.entries[id]
	if e == nil {
		return
	}
	if len(x.entries) == 1 {
		// A map keeps its buckets when its keys are deleted.
		*x = Index[T]{}
		return
	}
	delete(x.entries, id)
	newest := x.all[len(x.all)-1]
	x.all[e.position] = newest
	newest.position = e.position
	x.all = slices.Delete(x.all, len(x.all)-1, len(x.all))
	e.position = -1
	for _, p := range e.placements {
		n := p.node
		last := len(n.placements) - 1
		moved := n.placements[last]
		n.placements[p.position] = moved
		moved.position = p.position
		n.placements = slices.Delete(n.placements, last, last+1)
		x.prune(n)
	}
}

func (x *Index[T]) prune(n *node[T]) {
	for ; n != x.root && len(n.placements) == 0 && n.children == [factKinds]int32{}; n = n.parent {
		delete(x.edges, edge{n.parent.id, n.fact})
		n.parent.countChild(n.fact, -1)
	}
}

func (n *node[T]) countChild(f fact, change int) {
	n.children[f.kind] += int32(change)
	switch f.kind {
	case factProperty:
		n.nameBits |= nameBit(f.name)
	case factTopicPrefix:
		at, found := slices.BinarySearchFunc(n.prefixSizes, len(f.text), func(size prefixSize, bytes int) int {
			return cmp.Compare(size.bytes, bytes)
		})
		if !found {
			n.prefixSizes = slices.Insert(n.prefixSizes, at, prefixSize{bytes: len(f.text)})
		}
		n.prefixSizes[at].children += change
		if n.prefixSizes[at].children == 0 {
			n.prefixSizes = slices.Delete(n.prefixSizes, at, at+1)
		}
	}
}

// nameBit is a hash that costs far less than a lookup, and spares one for most properties that no filter names.
func nameBit[Text string | []byte](name Text) uint64 {
	if len(name) == 0 {
		return 1
	}
	return 1 << ((len(name) + 3*int(name[0]) + 7*int(name[len(name)-1])) % 64)
}
