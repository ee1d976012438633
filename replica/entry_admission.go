package replica

import (
	"cmp"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// admitEntries is admit for a state queue. A limit refuses only a message that adds an entry or makes one larger, and so never a delete.
// The put's own Refusal is such a limit too.
func (s *State) admitEntries(q *Queue, index uint64, put Put) (outcome storedBatch, stored wire.Range, refusal *model.Error) {
	outcome = storedBatch{offset: q.Next, time: s.now}
	s.ids -= q.ids.forget(s.now - int64(q.Domain.Dedup))
	changes := entryChanges{added: make([]newest, 0, put.Count), replaced: make([]newest, 0, put.Count)}
	var m wire.Message
	for rest := put.Batch; len(rest) > 0 && outcome.count < put.Count; outcome.count++ {
		size := len(rest)
		rest, _ = m.Decode(rest)
		size -= len(rest)
		id := q.idOf(&m)
		if original, seen := q.ids.offsets[id]; seen {
			outcome.duplicates = append(outcome.duplicates, wire.Duplicate{Position: outcome.count, Offset: original})
			continue
		}
		added := newest{entryKeyOf(&m), q.Next + uint64(len(changes.added)), uint32(size), m.Deletes()}
		// A refusal is rare, so the tree is changed first and searched only once.
		replaced, existed := q.entries.byKey.Set(added)
		if entries, bytes := growth(added, replaced); bytes > 0 {
			refusal = cmp.Or(put.Refusal, q.noRoomToGrow(&changes, entries, bytes, size).Refusal())
		}
		if refusal != nil {
			q.entries.byKey.Delete(added)
			if existed {
				q.entries.byKey.Set(replaced)
			}
			break
		}
		s.rememberID(q, id, added.offset)
		changes.add(outcome.count, added, replaced)
	}
	stored = q.storeEntries(index, s.now, put.Count, &changes)
	s.limitIDs()
	return outcome, stored, refusal
}

// noRoomToGrow returns the limit that keeps a message of some size from adding so many entries and bytes after some changes, or nil.
func (q *Queue) noRoomToGrow(changes *entryChanges, entries, bytes int64, size int) *NoRoom {
	byteLimit, maxBytes := q.byteLimit()
	switch {
	case int64(size) > maxBytes:
		return &NoRoom{Limit: byteLimit, Max: maxBytes, Queue: q.Name, MessageBytes: size}
	case entries > 0 && q.backlogBound+changes.moreEntries >= q.messageLimit():
		return q.fullAt(MessagesLimit, q.messageLimit())
	case q.backlogBytes+changes.moreBytes+bytes > maxBytes:
		return q.fullAt(byteLimit, maxBytes)
	}
	return nil
}

// messageLimit is the most messages that the queue may hold, or live entries that it may have. It is 0 if there is no limit.
func (q *Queue) messageLimit() int64 {
	if q.entries != nil {
		return min(cmp.Or(q.Domain.MaxMessages, MaxEntries), MaxEntries)
	}
	return q.Domain.MaxMessages
}
