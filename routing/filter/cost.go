package filter

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// cost is the most work that a filter can take, as a function of a message's sizes.
type cost struct {
	fixed work.Units
	// lookUps counts the uses of properties, each of which may pass over all of them.
	lookUps int
	// searches counts the passes that globs may make over a text.
	searches int
	// words counts those of the topic pattern.
	words int
}

const (
	nodeCost = 10
	// Passing over a property takes about propertyCost, and one has minPropertyBytes at least.
	propertyCost     = 8
	minPropertyBytes = 4
	searchByteCost   = 2
)

func (c *cost) add(e *expr) {
	if e == nil {
		return
	}
	c.fixed += nodeCost
	switch e.op {
	case opProperty:
		c.lookUps++
	case opLike:
		longest := slices.MaxFunc(e.glob.pieces, func(a, b globPiece) int { return len(a.text) - len(b.text) })
		c.searches += 1 + len(longest.text)/wordBits
	}
	c.add(e.left)
	c.add(e.right)
	for _, term := range e.terms {
		c.add(term)
	}
}

func (c *cost) of(m *wire.Message) work.Units {
	properties := min(len(m.Props)/minPropertyBytes, wire.MaxProps)
	longestText := max(len(m.Props), len(m.Topic), len(m.Key))
	return c.fixed + work.Units(c.lookUps*properties*propertyCost+c.searches*longestText*searchByteCost+c.words*len(m.Topic))
}
