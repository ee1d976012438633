package replica

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

// These texts are stored, so every release must produce the same ones.
func TestARefusalForLackOfRoomKeepsItsStoredText(t *testing.T) {
	holder := &Holder{App: "audit", Unsettled: 1200, Dead: 3}
	for _, c := range []struct {
		noRoom NoRoom
		code   model.Code
		text   string
	}{
		{NoRoom{Limit: MessagesLimit, Max: 1203, Queue: "d/q", Holder: holder}, model.CodeQueueFull,
			"queue d/q is full (1,203 messages), and app audit holds most, with 1,200 unsettled and 3 dead: consume, purge, or raise --max-messages"},
		{NoRoom{Limit: BytesLimit, Max: 2048, Queue: "d/q", Holder: &Holder{}}, model.CodeQueueFull,
			"queue d/q is full (2.0 KiB), and it keeps everything because it has no app: consume, purge, or raise --max-bytes"},
		{NoRoom{Limit: DomainBytesLimit, Max: 2048, Queue: "d/q", MessageBytes: 4096}, model.CodeTooLarge,
			"the message is too large: it has 4.0 KiB, and queue d/q is full at 2.0 KiB: raise --max-domain-bytes"},
		{NoRoom{Limit: WholeDomainLimit, Max: 2048, Domain: "d", Queue: "d/q", Holder: &Holder{App: "audit", Unsettled: 1}}, model.CodeQueueFull,
			"domain d is full (2.0 KiB); in its queue d/q, app audit holds most, with 1 unsettled: consume or purge its queues, or raise --max-domain-bytes"},
		{NoRoom{Limit: DiskLimit, Node: "n1"}, model.CodeDiskFull, "the disk of node n1 is full: consume messages, or make room there"},
		{NoRoom{Limit: DiskLimit, Node: "n1", Mode: model.Stream}, model.CodeDiskFull,
			"the disk of node n1 is full: lower --retain or --retain-bytes, or make room there"},
		{NoRoom{Limit: MessagesLimit, Max: 1, Queue: "d/q", Mode: model.State}, model.CodeQueueFull,
			"queue d/q is full (1 entry): delete entries, purge, or raise --max-messages"},
		{NoRoom{Limit: MessagesLimit, Max: 1203, Queue: "d/q", Mode: model.State}, model.CodeQueueFull,
			"queue d/q is full (1,203 entries): delete entries, purge, or raise --max-messages"},
		{NoRoom{Limit: MessagesLimit, Max: MaxEntries, Queue: "d/q", Mode: model.State}, model.CodeQueueFull,
			"queue d/q has 16,777,216 entries, the most that a queue can: delete entries, or spread them over several queues"},
		{NoRoom{Limit: WholeDomainLimit, Max: 2048, Domain: "d", Queue: "d/q", Mode: model.State}, model.CodeQueueFull,
			"domain d is full (2.0 KiB): delete entries, purge its queues, or raise --max-domain-bytes"},
	} {
		if got := c.noRoom.Refusal(); got.Code != c.code || got.Text != c.text {
			t.Errorf("%+v is refused with %s: %s", c.noRoom, got.Code, got.Text)
		}
	}
}
