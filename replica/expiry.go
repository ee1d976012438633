package replica

import (
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// An entry of a state queue expires by a delete, which has an offset of its own. Only the log has the entry's topic and key,
// so the primary reads the old messages and logs a batch of deletes. Each counts only if its message is still the entry's newest.

// Expiring returns the oldest live messages of a state queue, as far as they may have been stored before a time and one expiry can take them.
func (q *Queue) Expiring(before int64) Run {
	run := Run{Queue: q.ID}
	read, messages := 0, 0
	for first, found := q.entries.live.Next(0); found; {
		b := q.BatchAt(first)
		if b.Time >= before {
			break
		}
		live := q.entries.live.First(wire.MaxBatchMessages, b.Offsets())
		messages += live.Len()
		run.Full = read >= runReadBytes || messages > wire.MaxBatchMessages
		if run.Full {
			break
		}
		run.add(b, live)
		read += b.Bytes()
		first, found = q.entries.live.Next(b.Offsets().End)
	}
	return run
}

// EncodeExpiry makes the entry that deletes those messages of a run that were stored before a time, or returns nil if there are none.
// It needs the entries of the run's batches, by index, and may run outside the loop. If it has met a message
// that is too young, it returns when that was stored: no live message that is left is older.
func EncodeExpiry(now time.Time, run Run, entries map[uint64][]byte, before int64) (entry []byte, oldestLeft int64, err error) {
	var expired wire.Ranges
	var deletes []byte
	var m wire.Message
	mark := wire.Extension(nil).Deleting()
	for i := 0; i < len(run.Batches) && oldestLeft == 0; i++ {
		b := &run.Batches[i]
		contents, err := b.Open(entries[b.Index])
		if err != nil {
			return nil, 0, fmt.Errorf("entry %d: %w", b.Index, err)
		}
		for offset, encoded := range contents.Parcel.Messages(run.messages[i]) {
			if stored := contents.PieceAt(offset).Time; stored >= before {
				oldestLeft = stored
				break
			}
			m.Decode(encoded)
			deletes = (&wire.Message{Topic: m.Topic, Key: m.Key, Extension: mark}).Append(deletes)
			expired = expired.Add(offset)
		}
	}
	if len(expired) == 0 {
		return nil, oldestLeft, nil
	}
	var e wire.Encoder
	e.Uint(entryExpiry)
	e.Int(now.UnixNano())
	e.Uint(uint64(run.Queue))
	e.Ranges(expired)
	e.Sized(deletes)
	return e.Bytes(), oldestLeft, nil
}

// expiry reads such an entry. Its deletes are returned as a put, since they are stored and found like one.
func (r *reader) expiry() (deletes Put, expired wire.Ranges) {
	deletes.Queue = model.QueueID(r.Uint())
	expired = r.Ranges(wire.MaxBatchMessages)
	deletes.Count, deletes.Batch = expired.Len(), r.Sized()
	_, err := wire.NewParcel(expired, deletes.Batch)
	r.Require(err == nil)
	return deletes, expired
}

// expire stores the deletes of those messages that are still the newest of their entries.
func (s *State) expire(index uint64, deletes Put, expired wire.Ranges) Applied {
	applied := Applied{Expiry: true, Queue: deletes.Queue}
	q := s.toChange(deletes.Queue)
	if q == nil || q.entries == nil {
		return applied
	}
	var changes entryChanges
	var m wire.Message
	position, rest := 0, deletes.Batch
	for offset := range expired.Offsets {
		size := len(rest)
		rest, _ = m.Decode(rest)
		added := newest{entryKeyOf(&m), q.Next + uint64(len(changes.added)), uint32(size - len(rest)), true}
		if old, found := q.entries.byKey.Get(added); found && old.offset == offset {
			q.entries.byKey.Set(added)
			changes.add(position, added, old)
		}
		position++
	}
	applied.Stored = q.storeEntries(index, s.now, deletes.Count, &changes)
	q.Expired += uint64(applied.Stored.Len())
	s.describeStored(q, &deletes, &applied)
	return applied
}
