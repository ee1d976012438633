package replica

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// BacklogBytes is the size of what the queue holds for its apps, unsettled or dead. Each message counts once.
func (q *Queue) BacklogBytes() int64 {
	if q.packedBound == 0 {
		return q.backlogBytes
	}
	// A pack does not know whether its apps hold the same messages, as they do the dead letters that all have failed at.
	countedAgain := min(q.backlogBound-q.backlogMessages(), q.packedBound)
	high, low := bits.Mul64(uint64(max(countedAgain, 0)), uint64(q.packedBytes))
	bytes, _ := bits.Div64(high, low, uint64(q.packedBound))
	return q.backlogBytes - int64(bytes)
}

// bytesLeft is the room under a limit. It is only as exact as it must be, to tell whether so many bytes fit.
func (q *Queue) bytesLeft(limit, wanted int64) int64 {
	if left := limit - q.backlogBytes; wanted <= left {
		return left
	}
	return limit - q.BacklogBytes()
}

func (a *App) backlog() int64 { return int64(a.Unsettled().Len() + a.Dead.Len()) }

// backlogSummary spares each put to a full queue a look at every app. A put changes nothing in it, and each operation clears it.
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
		}
		held = int64(all.Len())
	}
	q.backlog = backlogSummary{true, int64(q.Next) - held, most}
	return &q.backlog
}

func (q *Queue) backlogMessages() int64 {
	if len(q.Holders()) < 2 {
		return q.backlogBound
	}
	return int64(q.Next) - q.summary().unheld
}

// byteLimit is the lower of the limits on bytes, since no queue can have more than its whole domain may.
func (q *Queue) byteLimit() (limit int64, flag string) {
	if d := &q.Domain; d.MaxDomainBytes > 0 && (d.MaxBytes == 0 || d.MaxDomainBytes < d.MaxBytes) {
		return d.MaxDomainBytes, "--max-domain-bytes"
	}
	return cmp.Or(q.Domain.MaxBytes, math.MaxInt64), "--max-bytes"
}

// roomFor returns how many of so many messages the queue has room for.
func (q *Queue) roomFor(count int) int {
	limit := q.Domain.MaxMessages
	if limit == 0 || q.backlogBound+int64(count) <= limit {
		return count
	}
	return int(max(min(limit-q.backlogMessages(), int64(count)), 0))
}

// admit stores a batch without its duplicates, as far as there is room. It returns a refusal for the rest.
func (s *State) admit(q *Queue, index uint64, put Put) (outcome storedBatch, stored wire.Range, refusal *model.Error) {
	outcome = storedBatch{offset: q.Next, time: s.now}
	room := q.roomFor(put.Count)
	byteLimit, byteFlag := q.byteLimit()
	bytesLeft := q.bytesLeft(byteLimit, int64(len(put.Batch)))
	if !put.Marked && room == put.Count && int64(len(put.Batch)) <= bytesLeft {
		return outcome, q.store(Batch{Index: index, Time: s.now, count: uint32(put.Count), bytes: uint32(len(put.Batch))}), nil
	}
	s.ids -= q.ids.forget(s.now - int64(q.Domain.Dedup))
	var m wire.Message
	var positions wire.Ranges
	var exceeded, flag string
	count, bytes := 0, 0
	for rest := put.Batch; len(rest) > 0; outcome.count++ {
		size := len(rest)
		rest, _ = m.Decode(rest)
		size -= len(rest)
		var id idHash
		if len(m.ID) > 0 && q.Domain.Dedup > 0 {
			id = hashID(m.ID)
			if original, seen := q.ids.offsets[id]; seen {
				outcome.duplicates = append(outcome.duplicates, wire.Duplicate{Position: outcome.count, Offset: original})
				continue
			}
		}
		if int64(size) > byteLimit {
			refusal = model.Errorf(model.CodeTooLarge, "the message is too large: it has %s, and queue %s is full at %s: raise %s",
				humanize.IBytes(uint64(size)), q.Name, humanize.IBytes(uint64(byteLimit)), byteFlag)
			break
		}
		if count == room {
			exceeded, flag = humanize.Comma(q.Domain.MaxMessages)+" messages", "--max-messages"
			break
		}
		if int64(bytes+size) > bytesLeft {
			exceeded, flag = humanize.IBytes(uint64(byteLimit)), byteFlag
			break
		}
		offset := q.Next + uint64(count)
		if id != (idHash{}) {
			q.ids.remember(rememberedID{id, offset, s.now})
			s.ids++
		}
		if m.Urgent {
			q.Urgent.Add(wire.RangesOf(offset))
		}
		positions, count, bytes = positions.Add(uint64(outcome.count)), count+1, bytes+size
	}
	if count > 0 {
		b := Batch{Index: index, Time: s.now, count: uint32(count), bytes: uint32(bytes)}
		if count < put.Count {
			b.origin = &origin{positions: positions}
		}
		stored = q.store(b)
	}
	s.limitIDs()
	if flag != "" {
		refusal = q.full(exceeded, flag)
	}
	return outcome, stored, refusal
}

// Full returns the refusal that one more message of the usual size would get, or nil.
func (q *Queue) Full() *model.Error {
	if q.roomFor(1) == 0 {
		return q.full(humanize.Comma(q.Domain.MaxMessages)+" messages", "--max-messages")
	}
	limit, flag := q.byteLimit()
	if usual := q.backlogBytes / max(q.backlogBound, 1); usual > q.bytesLeft(limit, usual) {
		return q.full(humanize.IBytes(uint64(limit)), flag)
	}
	return nil
}

func (q *Queue) full(limit, flag string) *model.Error {
	return model.Errorf(model.CodeQueueFull, "queue %s is full (%s), and %s: consume, purge, or raise %s", q.Name, limit, q.WhoHoldsMost(), flag)
}

// WhoHoldsMost tells people which app a full queue waits for.
func (q *Queue) WhoHoldsMost() string {
	if len(q.Apps) == 0 {
		return "it keeps everything because it has no app"
	}
	most := q.summary().most
	text := fmt.Sprintf("app %s holds most, with %s unsettled", most.Name, humanize.Comma(int64(most.Unsettled().Len())))
	if !most.Dead.Empty() {
		text += fmt.Sprintf(" and %s dead", humanize.Comma(int64(most.Dead.Len())))
	}
	return text
}
