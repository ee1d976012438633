package replica

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// This file has every sentence that applying an entry can produce. The code that applies entries decides on facts alone,
// and nothing reads these sentences back. The storage formats have room only for the text of a producer's refusal and
// of a dead letter's reason, so those texts are a part of the state. To change one would make copies of different releases differ.

// Advice says what has happened, and what to do about it.
func (n *NoRoom) Advice() (problem, remedy string) {
	value := humanize.IBytes(uint64(n.Max))
	flag := "--max-bytes"
	makeRoom := map[model.Mode]string{model.Stream: "lower --retain or --retain-bytes", model.State: "delete entries"}[n.Mode]
	switch n.Limit {
	case DiskLimit:
		return fmt.Sprintf("the disk of node %s is full", n.Node), cmp.Or(makeRoom, "consume messages") + ", or make room there"
	case WholeDomainLimit:
		problem = fmt.Sprintf("domain %s is full (%s)", n.Domain, value)
		if n.Holder != nil {
			problem += fmt.Sprintf("; in its queue %s, %s", n.Queue, n.Holder)
		}
		if n.Mode.Followed() {
			return problem, makeRoom + ", purge its queues, or raise --max-domain-bytes"
		}
		return problem, "consume or purge its queues, or raise --max-domain-bytes"
	case MessagesLimit:
		value = humanize.Comma(n.Max) + " messages"
		flag = "--max-messages"
		if n.Mode == model.State {
			value = humanize.Comma(n.Max) + " " + english.PluralWord(int(n.Max), "entry", "entries")
		}
		if n.Mode == model.State && n.Max == MaxEntries {
			return fmt.Sprintf("queue %s has %s, the most that a queue can", n.Queue, value), "delete entries, or spread them over several queues"
		}
	case DomainBytesLimit:
		flag = "--max-domain-bytes"
	}
	if n.MessageBytes > 0 {
		size := humanize.IBytes(uint64(n.MessageBytes))
		return fmt.Sprintf("the message is too large: it has %s, and queue %s is full at %s", size, n.Queue, value), "raise " + flag
	}
	if n.Mode.Followed() {
		return fmt.Sprintf("queue %s is full (%s)", n.Queue, value), makeRoom + ", purge, or raise " + flag
	}
	return fmt.Sprintf("queue %s is full (%s), and %s", n.Queue, value, n.Holder), "consume, purge, or raise " + flag
}

// Refusal is the form in which a NoRoom is stored and sent. It is nil for a nil NoRoom.
func (n *NoRoom) Refusal() *model.Error {
	if n == nil {
		return nil
	}
	code := model.CodeQueueFull
	switch {
	case n.Limit == DiskLimit:
		code = model.CodeDiskFull
	case n.MessageBytes > 0:
		code = model.CodeTooLarge
	}
	problem, remedy := n.Advice()
	return model.Errorf(code, "%s: %s", problem, remedy)
}

// String is a clause about a full queue.
func (h *Holder) String() string {
	if h.App == "" {
		return "it keeps everything because it has no app"
	}
	text := fmt.Sprintf("app %s holds most, with %s unsettled", h.App, humanize.Comma(int64(h.Unsettled)))
	if h.Scheduled > 0 {
		text += fmt.Sprintf(" and %s scheduled", humanize.Comma(int64(h.Scheduled)))
	}
	if h.Dead > 0 {
		text += fmt.Sprintf(" and %s dead", humanize.Comma(int64(h.Dead)))
	}
	return text
}

var errQueueGone = model.Errorf(model.CodeNotFound, "the queue no longer exists")

func tooManyProducers(queue string) *model.Error {
	return model.Errorf(model.CodeLimit, "the partition of %s has seen %d producers in %v: use a producer for more than one message",
		queue, maxProducers, wire.ProducerMemory)
}

const reasonNotKept = "the reason was not kept, because this app's dead letters have 4 MiB of different ones"

// deathReason is the reason of a message that an OpFail has made a dead letter, at so many failures.
func deathReason(op *Op, failures uint32) string {
	if op.Cause == Rejected {
		return cmp.Or(op.Reason, "rejected")
	}
	return fmt.Sprintf("out of attempts (%d): %s", failures, cmp.Or(op.Reason, "released"))
}
