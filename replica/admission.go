package replica

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// BacklogBytes is the size of what the queue holds for its apps, scheduled, unsettled or dead. Each message counts once.
// For a stream it is the size of what is kept, and for a state queue that of the live entries.
func (q *Queue) BacklogBytes() int64 {
	if q.packedBound == 0 {
		return q.backlogBytes
	}
	// A pack counts a message once for each app that holds it, as when it is a dead letter of them all. That excess is taken off.
	countedAgain := min(q.backlogBound-q.BacklogMessages(), q.packedBound)
	high, low := bits.Mul64(uint64(max(countedAgain, 0)), uint64(q.packedBytes))
	bytes, _ := bits.Div64(high, low, uint64(q.packedBound))
	return q.backlogBytes - int64(bytes)
}

// bytesLeft is the room under a limit. The exact number is costly, so it returns a lower bound if the wanted bytes fit within that.
func (q *Queue) bytesLeft(limit, wanted int64) int64 {
	if left := limit - q.backlogBytes; wanted <= left {
		return left
	}
	return limit - q.BacklogBytes()
}

func (a *App) backlog() int64 { return int64(a.Unsettled().Len() + a.Dead.Len() + a.Scheduled().Len()) }

// backlogSummary caches what takes a look at every app to find, so that puts to a full queue stay cheap.
// A put changes nothing in it, and each operation clears it.
type backlogSummary struct {
	known bool
	// unheld counts the offsets below Next that are held for no app.
	unheld int64
	// most is the app that holds most, or nil.
	most *App
}

func (q *Queue) summary() *backlogSummary {
	if q.backlog.known {
		return &q.backlog
	}
	var most *App
	held := int64(-1)
	for _, app := range q.Apps {
		if own := app.backlog(); own > held {
			most, held = app, own
		}
	}
	if held < q.backlogBound {
		var all offsets.Set
		for _, app := range q.Apps {
			all.AddAll(app.Unsettled())
			all.AddAll(&app.Dead)
			all.AddAll(app.Scheduled())
		}
		held = int64(all.Len())
	}
	q.backlog = backlogSummary{true, int64(q.Next) - held, most}
	return &q.backlog
}

// BacklogMessages counts what BacklogBytes measures.
func (q *Queue) BacklogMessages() int64 {
	if len(q.Holders()) < 2 {
		return q.backlogBound
	}
	return int64(q.Next) - q.summary().unheld
}

// byteLimit is the lower of the two limits on bytes, since no queue can have more than its whole domain may.
func (q *Queue) byteLimit() (limit Limit, maxBytes int64) {
	if d := &q.Domain; d.MaxDomainBytes > 0 && (d.MaxBytes == 0 || d.MaxDomainBytes < d.MaxBytes) {
		return DomainBytesLimit, d.MaxDomainBytes
	}
	return BytesLimit, cmp.Or(q.Domain.MaxBytes, math.MaxInt64)
}

// roomFor returns how many of so many messages the queue has room for.
func (q *Queue) roomFor(count int) int {
	limit := q.messageLimit()
	if limit == 0 || q.backlogBound+int64(count) <= limit {
		return count
	}
	return int(max(min(limit-q.BacklogMessages(), int64(count)), 0))
}

// admit stores a batch without its duplicates, as far as there is room. If there is none for the rest, it says why.
func (s *State) admit(q *Queue, index uint64, put Put) (outcome storedBatch, stored wire.Range, refusal *model.Error) {
	if q.entries != nil {
		return s.admitEntries(q, index, put)
	}
	outcome = storedBatch{offset: q.Next, time: s.now}
	room := q.roomFor(put.Count)
	byteLimit, maxBytes := q.byteLimit()
	bytesLeft := q.bytesLeft(maxBytes, int64(len(put.Batch)))
	if !put.Marked && room == put.Count && int64(len(put.Batch)) <= bytesLeft {
		stored = q.store(Batch{Index: index, Time: s.now, count: uint32(put.Count), bytes: uint32(len(put.Batch))})
		return outcome, stored, nil
	}
	s.ids -= q.ids.forget(s.now - int64(q.Domain.Dedup))
	var m wire.Message
	var positions wire.Ranges
	var noRoom *NoRoom
	count, bytes := 0, 0
	for rest := put.Batch; len(rest) > 0; outcome.count++ {
		size := len(rest)
		rest, _ = m.Decode(rest)
		size -= len(rest)
		id := q.idOf(&m)
		if original, seen := q.ids.offsets[id]; seen {
			outcome.duplicates = append(outcome.duplicates, wire.Duplicate{Position: outcome.count, Offset: original})
			continue
		}
		switch {
		case int64(size) > maxBytes:
			noRoom = &NoRoom{Limit: byteLimit, Max: maxBytes, Queue: q.Name, MessageBytes: size}
		case count == room:
			noRoom = &NoRoom{Limit: MessagesLimit, Max: q.Domain.MaxMessages, Queue: q.Name}
		case int64(bytes+size) > bytesLeft:
			noRoom = &NoRoom{Limit: byteLimit, Max: maxBytes, Queue: q.Name}
		}
		if noRoom != nil {
			break
		}
		offset := q.Next + uint64(count)
		s.rememberID(q, id, offset)
		if m.Urgent {
			q.Urgent.Add(wire.RangesOf(offset))
		}
		s.noteSchedule(q, &m, offset)
		positions = positions.Add(uint64(outcome.count))
		count++
		bytes += size
	}
	if count > 0 {
		b := Batch{Index: index, Time: s.now, count: uint32(count), bytes: uint32(bytes)}
		if count < put.Count {
			b.origin = &origin{positions: positions}
		}
		stored = q.store(b)
	}
	s.limitIDs()
	if noRoom != nil && noRoom.MessageBytes == 0 {
		// This comes last, so that it counts the part of the batch that was stored.
		noRoom = q.fullAt(noRoom.Limit, noRoom.Max)
	}
	return outcome, stored, noRoom.Refusal()
}

// Limit is a kind of limit that can refuse a put.
type Limit uint8

// The limits.
const (
	// MessagesLimit and BytesLimit are a domain's limits for each of its queues.
	MessagesLimit Limit = iota + 1
	BytesLimit
	// DomainBytesLimit is a domain's limit for all its queues, reached by one of them alone.
	DomainBytesLimit
	// WholeDomainLimit is that limit, reached by the queues of all partitions together.
	WholeDomainLimit
	// DiskLimit is the free space on the disk of one of the partition's copies.
	DiskLimit
)

// NoRoom is why a put is refused for lack of room. wording.go turns it into sentences.
type NoRoom struct {
	Limit Limit
	// Max is the limit's value, in messages or in bytes.
	Max           int64
	Queue, Domain string
	// Mode is the queue's, where the remedy depends on it.
	Mode model.Mode
	// Node has the full disk.
	Node string
	// MessageBytes, unless 0, is the size of a message that exceeds the limit by itself.
	MessageBytes int
	// Holder is nil unless it helps to know who holds the queue's messages.
	Holder *Holder
}

// Holder is the app that holds most of a queue's messages. App is empty if the queue has none.
type Holder struct {
	App                        string
	Unsettled, Scheduled, Dead int
}

func (q *Queue) largestHolder() *Holder {
	if q.Domain.Mode.Followed() {
		return nil
	}
	if len(q.Apps) == 0 {
		return &Holder{}
	}
	most := q.summary().most
	return &Holder{App: most.Name, Unsettled: most.Unsettled().Len(), Scheduled: most.Scheduled().Len(), Dead: most.Dead.Len()}
}

// fullAt describes the queue as it is now, when it has reached one of its own limits.
func (q *Queue) fullAt(limit Limit, value int64) *NoRoom {
	return &NoRoom{Limit: limit, Max: value, Queue: q.Name, Mode: q.Domain.Mode, Holder: q.largestHolder()}
}

// Full returns the queue's own limit that would refuse one more message of the average size, or nil.
func (q *Queue) Full() *NoRoom {
	if q.roomFor(1) == 0 {
		return q.fullAt(MessagesLimit, q.messageLimit())
	}
	limit, maxBytes := q.byteLimit()
	if average := q.backlogBytes / max(q.backlogBound, 1); average > q.bytesLeft(maxBytes, average) {
		return q.fullAt(limit, maxBytes)
	}
	return nil
}

// DomainFull describes the queue for a put that is refused because its whole domain is full.
func (q *Queue) DomainFull() *NoRoom {
	full := &NoRoom{Limit: WholeDomainLimit, Max: q.Domain.MaxDomainBytes, Queue: q.Name, Domain: q.Domain.Name, Mode: q.Domain.Mode}
	if q.BacklogBytes() > 0 {
		full.Holder = q.largestHolder()
	}
	return full
}
