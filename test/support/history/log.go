package history

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Log is the Ledger of a stream or a state queue. It has no apps, and remembers every message, so that a Reader can be held against it.
type Log struct {
	*Ledger
	state bool
	// floor is the broker's: something below it has been discarded.
	floor uint64
	// purgedBelow has, for each generation, the offset below which it has no message.
	purgedBelow []uint64
	// versions has the offsets of each entry of a state queue, and names the entries in the order of their first.
	versions map[entryName][]uint64
	names    []entryName
	// awaited is the offset below which some writer has been told that every coherent reader has applied everything.
	awaited uint64
}

type entryName struct{ topic, key string }

func (t *Traits) entryName() entryName { return entryName{t.Topic, t.Key} }

// Log starts the accounts of a stream or a state queue.
func (q *Queue) Log(mode model.Mode) *Log {
	l := &Log{Ledger: q.Ledger(), state: mode == model.State, purgedBelow: []uint64{0}, versions: map[entryName][]uint64{}}
	l.accounts = nil
	return l
}

// Head is the offset of the next message.
func (l *Log) Head() uint64 {
	defer l.queue.lock()()
	return l.head()
}

func (l *Log) head() uint64 { return uint64(len(l.messages)) }

// Stored records the next message, which a producer has put.
func (l *Log) Stored(m Message, offset uint64, traits Traits, now int64) {
	l.Ledger.Stored(m, offset, traits, now)
	defer l.queue.lock()()
	before := l.entries()
	l.addVersion(traits.entryName(), offset)
	if most := l.domain().MaxMessages; before >= limit(most) && l.entries() > before && !l.Changing {
		l.queue.report(OverLimit, "offset %d adds an entry to %d, and the limit is %d", offset, before, most)
	}
}

func (l *Log) addVersion(name entryName, offset uint64) {
	if !l.state || offset >= l.head() {
		return
	}
	if l.versions[name] == nil {
		l.names = append(l.names, name)
	}
	l.versions[name] = append(l.versions[name], offset)
}

// Expired records the next message, which is the delete of an entry whose TTL has ended.
func (l *Log) Expired(offset uint64, traits Traits, now int64) {
	q := l.queue
	defer q.lock()()
	// A purge that is under way may have yet to reach the entry.
	last, exists := l.value(traits.entryName(), offset, 0)
	if !exists || offset != l.head() || !traits.Delete {
		q.report(Unaccounted, "offset %d is the expiry of %+v, after %d messages (the entry exists: %v)", offset, traits, l.head(), exists)
		return
	}
	if age := now - l.messages[last].time; age < l.least(last, func(d *model.Domain) int64 { return limit(d.TTL) }) {
		q.report(Lost, "offset %d expires at the age of %v", last, time.Duration(age))
	}
	// It takes the name of the message that it removes, so that the same filters match it.
	l.messages = append(l.messages, entry{Message: l.messages[last].Message, Traits: traits, time: now, settings: len(l.settings) - 1, expiry: true})
	l.addVersion(traits.entryName(), offset)
}

// value is the message that an entry had when the head was at an offset, in a generation that has none below first.
func (l *Log) value(name entryName, head, first uint64) (offset uint64, exists bool) {
	versions := l.versions[name]
	after, _ := slices.BinarySearch(versions, head)
	if after == 0 {
		return 0, false
	}
	offset = versions[after-1]
	return offset, offset >= first && !l.messages[offset].Delete
}

// replaced reports whether a message of a state queue has a later one of its entry.
func (l *Log) replaced(offset uint64) bool {
	versions := l.versions[l.messages[offset].entryName()]
	return l.state && versions[len(versions)-1] > offset
}

// Purged records a purge of the messages below an offset, which begins the next generation.
func (l *Log) Purged(through uint64) {
	defer l.queue.lock()()
	l.purgedBelow = append(l.purgedBelow, max(through, l.first()))
}

// first is the offset below which the present generation has no message.
func (l *Log) first() uint64 { return l.purgedBelow[len(l.purgedBelow)-1] }

// entries counts those of a state queue that are not deleted.
func (l *Log) entries() (count int64) {
	for _, name := range l.names {
		if _, exists := l.value(name, l.head(), l.first()); exists {
			count++
		}
	}
	return count
}

// Full records that a new entry has found no room.
func (l *Log) Full() {
	defer l.queue.lock()()
	if most := l.domain().MaxMessages; l.entries() < limit(most) {
		l.queue.report(OverLimit, "a put is refused at %d entries, and the limit is %d", l.entries(), most)
	}
}

// Floored records the broker's floor.
func (l *Log) Floored(floor uint64) {
	defer l.queue.lock()()
	l.floor = max(l.floor, floor)
}

// Audit demands a cause for each message that the broker no longer keeps, and that it keeps none that readers must not get.
func (l *Log) Audit(generation uint64, kept wire.Ranges, now int64) {
	q := l.queue
	defer q.lock()()
	if purges := len(l.purgedBelow) - 1; generation != uint64(purges) {
		q.report(Unaccounted, "it has generation %d after %d purges", generation, purges)
	}
	// The floor is the cause of gaps, so it needs one itself.
	if last := l.floor - 1; l.floor > 0 && (kept.Has(last) || l.state && !l.messages[last].Delete) {
		q.report(NeedlessGap, "its floor is %d, and the offset before that has not been discarded", l.floor)
	}
	for offset := range l.head() {
		switch m, has := &l.messages[offset], kept.Has(offset); {
		case offset < l.first() || l.replaced(offset):
			if has {
				q.report(Returned, "offset %d is kept, and has been purged or replaced", offset)
			}
		case has == m.discarded:
			l.auditDiscard(offset, now)
		}
	}
}

// auditDiscard judges a message that has left the broker since the last audit, or has come back.
func (l *Log) auditDiscard(offset uint64, now int64) {
	q, m := l.queue, &l.messages[offset]
	switch {
	case m.discarded:
		q.report(Returned, "offset %d is kept, and had been discarded", offset)
	case l.state && !m.Delete:
		q.report(Lost, "offset %d is not kept, and is the value of its entry", offset)
	case offset >= l.floor:
		q.report(Lost, "offset %d is not kept, and the floor is %d", offset, l.floor)
	case l.retained(offset, now):
		q.report(Lost, "offset %d is discarded within its retention, at the age of %v", offset, time.Duration(now-m.time))
	}
	m.discarded = !m.discarded
}

// Awaited records that a writer's wait has returned, for the messages below an offset.
func (l *Log) Awaited(through uint64) {
	defer l.queue.lock()()
	l.awaited = max(l.awaited, through)
}
