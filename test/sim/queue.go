package sim

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/history"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/topology"
)

// maxMessageSize lets one message use up wire.FreePutBytes.
const maxMessageSize = wire.FreePutBytes

// queue is one queue and those who use it. Servers look it up here, so that a run can choose its partition and settings.
type queue struct {
	wire.Queue
	record *history.Queue
	apps   []*app
}

type app struct {
	name       string
	selection  selection
	record     *history.App
	registered bool
}

// selection is a filter as the broker is told it, and as the checker is.
type selection struct {
	topic, expression string
	matches           history.Filter
}

var (
	// appSelections have no topic, as an app's filter has none.
	appSelections = []selection{
		{}, {},
		{expression: "n % 2 == 0", matches: func(m history.Message) bool { return m.Number%2 == 0 }},
		{expression: "n % 8 < 5", matches: func(m history.Message) bool { return m.Number%8 < 5 }},
	}
	selections = append(slices.Clone(appSelections),
		selection{topic: "t.1", matches: func(m history.Message) bool { return m.Number%3 == 1 }})
)

func encodeMessage(batch []byte, m history.Message, padding int) []byte {
	message := wire.Message{
		Topic: []byte{'t', '.', '0' + byte(m.Number%3)},
		Props: wire.AppendProp(nil, "n", wire.Value{Kind: wire.KindInt, Int: int64(m.Number)}),
		Body:  append([]byte(m.String()), bytes.Repeat([]byte{' '}, padding)...),
	}
	return message.Append(batch)
}

// decodeMessage names bytes that are no message as one that was never put.
func decodeMessage(encoded []byte) history.Message {
	var message wire.Message
	message.Decode(encoded)
	if m, ok := history.ParseMessage(message.Body); ok {
		return m
	}
	return history.Message{Producer: -1}
}

func (w *world) addQueue(mode wire.Mode) *queue {
	q := &queue{Queue: wire.Queue{ID: wire.QueueID(len(w.queues) + 1), Name: string(mode) + "/" + w.newName("queue"),
		Partition: pick(w, w.shape.partitions...), Domain: topology.NewDomain(string(mode), mode)}}
	// The delay doubles up to twenty times, and must still end within healPatience.
	q.Domain.MaxMessageSize, q.Domain.RetryDelay = maxMessageSize, 20*time.Microsecond
	w.queues = append(w.queues, q)
	switch mode {
	case wire.Broadcast:
		q.record = w.history.Broadcast(q.Name)
	case wire.Priority:
		q.record = w.history.Queue(q.Name)
		q.addApp(wire.DefaultApp, selection{}).registered = true
	case wire.Fanout:
		q.record = w.history.Queue(q.Name)
		if w.oneIn(2) {
			q.Domain.Retain, q.Domain.RetainBytes = 0, 0
		}
		for i := range 2 + w.IntN(2) {
			q.addApp(fmt.Sprint("app-", i), pick(w, appSelections...))
		}
	}
	w.log("%s is in partition %d", q.Name, q.Partition)
	return q
}

func (q *queue) addApp(name string, wanted selection) *app {
	a := &app{name: name, selection: wanted, record: q.record.App(name, wanted.matches)}
	q.apps = append(q.apps, a)
	return a
}

func (q *queue) keepsHistory() bool { return q.Domain.Retain > 0 }

// takesPuts waits until every app is sure to be owed every message.
func (q *queue) takesPuts() bool {
	return q.keepsHistory() || !slices.ContainsFunc(q.apps, func(a *app) bool { return !a.registered })
}
