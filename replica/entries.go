package replica

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/tidwall/btree"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// A state queue keeps the newest message of each entry, which is a topic and a key. An entry is live unless that message is a delete.
// The messages stay in the log. Each batch counts those that it still has, and is dropped when it has none or packed when it has few.

const (
	// MaxEntries bounds the live entries of one queue. Each takes about 50 bytes of memory.
	MaxEntries = 1 << 24
	// maxDeletes bounds the deletes that one queue keeps, however long its retention. Each takes about 100 bytes.
	maxDeletes = 1 << 20
	// entryCost is what a change of one entry counts against an allowance.
	entryCost = 16
)

// entryKey stands for a topic and a key. It is 128 bits of their SHA-256, so nobody can find two that collide.
type entryKey [2]uint64

func entryKeyOf(m *wire.Message) entryKey {
	name := binary.AppendUvarint(make([]byte, 0, 128), uint64(len(m.Topic)))
	sum := sha256.Sum256(append(append(name, m.Topic...), m.Key...))
	return entryKey{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

// newest is the newest message of an entry. Its zero value stands for none.
type newest struct {
	key     entryKey
	offset  uint64
	bytes   uint32
	deletes bool
}

// live returns what the message adds to the number and the size of the live entries.
func (n newest) live() (entries, bytes int64) {
	if n.deletes || n.bytes == 0 {
		return 0, 0
	}
	return 1, int64(n.bytes)
}

// keptDelete is what it takes to discard a delete when its time has come.
type keptDelete struct {
	key  entryKey
	time int64
}

// entries is the index of a state queue. Each message in byKey is either in live or in deletes.
type entries struct {
	byKey *btree.BTreeG[newest]
	live  offsets.Set
	// deletes is by offset, and so also by time.
	deletes     *btree.Map[uint64, keptDelete]
	deleteBytes int64
	// floor is one past the highest delete that has been discarded.
	floor uint64
}

func newEntries() *entries {
	less := func(a, b newest) bool { return a.key[0] < b.key[0] || a.key[0] == b.key[0] && a.key[1] < b.key[1] }
	return &entries{byKey: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true}), deletes: new(btree.Map[uint64, keptDelete])}
}

// freeze copies what a checkpoint has of the index. The trees share their nodes until those change.
func (es *entries) freeze() *entries {
	if es == nil {
		return nil
	}
	return &entries{byKey: es.byKey.Copy(), deletes: es.deletes.Copy(), floor: es.floor}
}

// kept returns the live messages and the deletes of a range.
func (es *entries) kept(within wire.Range) wire.Ranges {
	var deletes wire.Ranges
	es.deletes.Ascend(within.First, func(offset uint64, _ keptDelete) bool {
		if offset < within.End {
			deletes = deletes.Add(offset)
		}
		return offset < within.End
	})
	return deletes.Union(es.live.Among(wire.Ranges{}.Append(within)))
}

// Entries counts the live entries of a state queue. It is 0 in any other mode.
func (q *Queue) Entries() int64 {
	if q.entries == nil {
		return 0
	}
	return q.backlogBound
}

// entryChanges gathers what one batch does to a state queue. byKey has the changes at once, and all else when the batch is stored.
type entryChanges struct {
	added, replaced []newest
	// positions has the places of the added messages in their batch.
	positions wire.Ranges
	bytes     uint32
	// moreEntries and moreBytes are the growth of the live entries.
	moreEntries, moreBytes int64
}

// add notes a message that has taken the place of another in byKey, or of none.
func (c *entryChanges) add(position int, added, replaced newest) {
	c.added = append(c.added, added)
	if replaced.bytes > 0 {
		c.replaced = append(c.replaced, replaced)
	}
	c.positions = c.positions.Add(uint64(position))
	c.bytes += added.bytes
	entries, bytes := growth(added, replaced)
	c.moreEntries += entries
	c.moreBytes += bytes
}

// growth is how the number and the size of the live entries change when one message replaces another.
func growth(added, replaced newest) (entries, bytes int64) {
	entries, bytes = added.live()
	formerEntries, formerBytes := replaced.live()
	return entries - formerEntries, bytes - formerBytes
}

// storeEntries appends the batch of some changes. Their entry of the log has offered so many messages.
func (q *Queue) storeEntries(index uint64, now int64, offered int, c *entryChanges) wire.Range {
	if len(c.added) == 0 {
		return wire.Range{}
	}
	b := Batch{Index: index, Offset: q.Next, Time: now, count: uint32(len(c.added)), bytes: c.bytes, holds: uint32(len(c.added)), keptBytes: c.bytes}
	if len(c.added) < offered {
		b.origin = &origin{positions: c.positions}
	}
	q.batches.append(b)
	q.Next = b.Offsets().End
	q.count(&b, 1)
	q.entries.live.Add(wire.Ranges{b.Offsets()})
	for _, n := range c.added {
		q.countEntry(n, 1)
		if n.deletes {
			q.entries.live.Remove(wire.RangesOf(n.offset))
			q.entries.deletes.Set(n.offset, keptDelete{n.key, now})
		}
	}
	for _, n := range c.replaced {
		q.release(n)
	}
	return b.Offsets()
}

// countEntry adds a message to the sums of the live entries or of the deletes or, with a sign of -1, takes it out.
func (q *Queue) countEntry(n newest, sign int64) {
	if n.deletes {
		q.entries.deleteBytes += sign * int64(n.bytes)
		return
	}
	q.backlogBound += sign
	q.backlogBytes += sign * int64(n.bytes)
}

// release lets go of a message that has left byKey, and drops its batch if that has no other.
func (q *Queue) release(n newest) {
	own := wire.Range{First: n.offset, End: n.offset + 1}
	q.countEntry(n, -1)
	if n.deletes {
		q.entries.deletes.Delete(n.offset)
	} else {
		q.entries.live.Remove(wire.Ranges{own})
	}
	q.batches.edit(own, func(b *Batch) bool {
		q.count(b, -1)
		b.holds--
		b.keptBytes -= n.bytes
		if b.holds > 0 {
			q.count(b, 1)
		}
		return b.holds > 0
	})
}

// deleteIsDue reports whether a state queue's oldest delete should be discarded.
func (q *Queue) deleteIsDue(now int64) bool {
	es := q.entries
	if es == nil || es.deletes.Len() == 0 {
		return false
	}
	_, oldest, _ := es.deletes.Min()
	return es.deletes.Len() > maxDeletes ||
		q.Domain.RetainBytes > 0 && es.deleteBytes > q.Domain.RetainBytes ||
		q.Domain.Retain > 0 && now-oldest.time > int64(q.Domain.Retain)
}

// discardDeletes is the stage that forgets the deletes whose retention has ended.
func (q *Queue) discardDeletes(_ *Op, s *step) (done bool) {
	for es := q.entries; q.deleteIsDue(s.now); s.spend(entryCost) {
		if s.over() {
			return false
		}
		offset, oldest, _ := es.deletes.Min()
		n, _ := es.byKey.Delete(newest{key: oldest.key})
		q.release(n)
		es.floor = max(es.floor, offset+1)
	}
	return true
}

// purgeEntries is the stage that forgets the entries whose newest message is below a purge's Through.
// It goes by key, and keeps the first half of the next key as its progress.
func (q *Queue) purgeEntries(op *Op, s *step) (done bool) {
	if first := q.BatchAt(0); first == nil || first.Offset >= op.Through {
		return true
	}
	var purged []newest
	p := &q.pending
	done = true
	q.entries.byKey.Ascend(newest{key: entryKey{p.Offset}}, func(n newest) bool {
		if s.over() && n.key[0] > p.Offset {
			p.Offset, done = n.key[0], false
			return false
		}
		s.spend(1)
		if n.offset < op.Through {
			purged = append(purged, n)
			s.spend(entryCost)
		}
		return true
	})
	for _, n := range purged {
		q.entries.byKey.Delete(n)
		q.release(n)
	}
	return done
}
