package stream

import (
	"hash/maphash"
	"slices"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// entryBytes is about what the cache takes to know one entry.
const entryBytes = 56

// entryKey stands for a topic and a key. It has 128 bits, from seeds that nobody outside the process knows, so no two collide.
type entryKey [2]uint64

var entrySeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func keyOf(m *wire.Message) (key entryKey) {
	for i, seed := range entrySeeds {
		key[i] = maphash.Comparable(seed, [2]uint64{maphash.Bytes(seed, m.Topic), maphash.Bytes(seed, m.Key)})
	}
	return key
}

// entries knows which messages in the cache of a state queue are the newest of their entries.
type entries struct {
	byKey map[entryKey]uint64
	// newest has the offsets in byKey, and deletes those of them that remove their entry.
	newest, deletes offsets.Set
}

// add takes the messages of a span, which may be older than some that it has. It returns the bytes by which it has grown.
func (es *entries) add(span *wire.Span) (bytes int) {
	if es.byKey == nil {
		es.byKey = map[entryKey]uint64{}
	}
	before := len(es.byKey)
	var m wire.Message
	var deletes wire.Ranges
	var replaced []uint64
	for offset, encoded := range span.Parcel.Messages(span.Carried) {
		m.Decode(encoded)
		if m.Deletes() {
			deletes = deletes.Add(offset)
		}
		key := keyOf(&m)
		other, known := es.byKey[key]
		if known {
			replaced = append(replaced, min(other, offset))
		}
		es.byKey[key] = max(other, offset)
	}
	slices.Sort(replaced)
	gone := wire.RangesOf(replaced...)
	es.newest.Add(span.Carried)
	es.newest.Remove(gone)
	es.deletes.Add(deletes)
	es.deletes.Remove(gone)
	return (len(es.byKey) - before) * entryBytes
}

// remove forgets the messages of a span that leaves the cache. It returns the bytes by which it has shrunk.
func (es *entries) remove(span *wire.Span) (bytes int) {
	var m wire.Message
	newest := es.newest.Take(span.Carried)
	for _, encoded := range span.Parcel.Messages(newest) {
		m.Decode(encoded)
		delete(es.byKey, keyOf(&m))
	}
	es.deletes.Remove(newest)
	if len(es.byKey) == 0 {
		// A map keeps its memory when its keys are deleted.
		es.byKey = nil
	}
	return newest.Len() * entryBytes
}
