package link

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

// features is what both ends of a link have named in their greeting.
type features struct{ rest, blocks, stripes bool }

// offered names the features that pay on the link. Without QUIC the kernel moves a byte for less than it costs to compress it,
// and the bytes that a side carries are in blocks already.
func (l *Link) offered() []string {
	if l.conn.Kind() == transport.KindQUIC && !l.stripes.isSide() {
		return []string{wire.FeatureRest, wire.FeatureBlocks, wire.FeatureStripes}
	}
	return []string{wire.FeatureRest}
}

// agree ends a greeting that has succeeded, in which the far end has named some features.
func (l *Link) agree(named []string) {
	ours := l.offered()
	both := func(name string) bool { return slices.Contains(ours, name) && slices.Contains(named, name) }
	l.features = features{rest: both(wire.FeatureRest), blocks: both(wire.FeatureBlocks), stripes: both(wire.FeatureStripes)}
	l.greeted.Store(true)
}

// agreed has no feature until the greeting has succeeded.
func (l *Link) agreed() features {
	if l.greeted.Load() {
		return l.features
	}
	return features{}
}

func (l *Link) inBlocks(lane transport.Lane) bool { return lane == transport.Data && l.agreed().blocks }

// keepsBlocks says that the link is a server's, which is likely to pass on the batches that it receives.
func (l *Link) keepsBlocks() bool { return l.memory.Budget != nil }
