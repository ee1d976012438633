package client

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
)

// Table is a copy of a state queue's entries in this process, which keeps itself up to date. Its methods do not use the network.
//
// While it is cut off, it keeps the contents that it has, and Live is false. After a gap it takes a new snapshot,
// and shows the old contents until the new ones are whole. Once it has ended, it keeps its last contents, and is never live.
type Table struct {
	_        extensible
	follower follower

	mu      sync.RWMutex
	entries map[entryName]*Message
	// snapshot gathers the entries that will replace them. It is nil unless a snapshot is under way.
	snapshot map[entryName]*Message
	watchers map[*watcher]struct{}
}

// entryName is what tells the entries of a state queue apart.
type entryName struct{ topic, key string }

// Table copies the matching entries of a state queue, and makes the queue if it is new. It blocks until the copy is whole,
// or until ctx ends, which gives ErrUnreachable. A queue of another mode gives ErrWrongMode.
//
// From and Snapshot are refused, since a table has every entry and goes on. With Coherent, a message is applied when the table
// shows it. OnLive is called by the goroutine that updates the table, so it must return soon.
func (c *Client) Table(ctx context.Context, queue string, options ListenOptions) (*Table, error) {
	if options.Snapshot || options.From.String() != Oldest().String() {
		return nil, leaf.Refusal(model.CodeInvalid, "a table starts with every entry of %s and follows it until Close: leave out From and Snapshot, or use Listen", queue)
	}
	t := &Table{snapshot: map[entryName]*Message{}, watchers: map[*watcher]struct{}{}}
	whole := make(chan struct{})
	sayWhole := sync.OnceFunc(func() { close(whole) })
	wanted := options.forDriver()
	wanted.OnlyState = true
	wanted.OnLive = func(live bool) {
		if live {
			t.finishSnapshot()
			sayWhole()
		}
		if options.OnLive != nil {
			options.OnLive(live)
		}
	}
	s, err := c.listen(ctx, queue, wanted)
	if err != nil {
		return nil, err
	}
	t.follower = newFollower(s)
	go t.follower.run(t.apply)
	select {
	case <-whole:
		return t, nil
	case <-t.follower.ended.Done():
		return nil, t.Err()
	case <-ctx.Done():
		t.Close()
		return nil, leaf.Unreachable(ctx.Err(), "the entries of %s have not all arrived: %v", queue, leaf.InPlainWords(ctx.Err()))
	}
}

func (t *Table) apply(e *Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	name := entryName{e.Topic, e.Key}
	switch {
	case e.Gap != nil:
		t.snapshot = map[entryName]*Message{}
	case t.snapshot != nil && e.Delete:
		delete(t.snapshot, name)
	case t.snapshot != nil:
		t.snapshot[name] = copyOutOfFrame(e.Message)
	case !e.Delete:
		t.tell(name, t.entries[name] == nil, true)
		t.entries[name] = copyOutOfFrame(e.Message)
	case t.entries[name] != nil:
		t.tell(name, false, false)
		delete(t.entries, name)
	}
}

// copyOutOfFrame keeps an entry that seldom changes from holding on to the whole frame in which it came.
func copyOutOfFrame(m Message) *Message {
	m.Body, m.Props = bytes.Clone(m.Body), maps.Clone(m.Props)
	for name, value := range m.Props {
		if raw, isBytes := value.([]byte); isBytes {
			m.Props[name] = bytes.Clone(raw)
		}
	}
	return &m
}

// finishSnapshot shows the snapshot, if there is one, and tells the watchers how it differs from the old contents.
func (t *Table) finishSnapshot() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.snapshot == nil {
		return
	}
	if len(t.watchers) > 0 {
		t.tellDifferences()
	}
	t.entries, t.snapshot = t.snapshot, nil
}

func (t *Table) tellDifferences() {
	for name := range t.entries {
		if t.snapshot[name] == nil {
			t.tell(name, false, false)
		}
	}
	for name, m := range t.snapshot {
		if old := t.entries[name]; !reflect.DeepEqual(old, m) {
			t.tell(name, old == nil, true)
		}
	}
}

// Get returns the newest message of the entry with exactly this topic and key, and whether there is one. The message is read-only.
func (t *Table) Get(topic, key string) (Message, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if m := t.entries[entryName{topic, key}]; m != nil {
		return *m, true
	}
	return Message{}, false
}

// Len counts the entries.
func (t *Table) Len() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.entries)
}

// All yields the entries as they were when the loop began, sorted by topic and then by key. A slow loop does not hold the table up.
func (t *Table) All() iter.Seq[Message] {
	return func(yield func(Message) bool) {
		t.mu.RLock()
		all := slices.AppendSeq(make([]*Message, 0, len(t.entries)), maps.Values(t.entries))
		t.mu.RUnlock()
		slices.SortFunc(all, func(a, b *Message) int { return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Key, b.Key)) })
		for _, m := range all {
			if !yield(*m) {
				return
			}
		}
	}
}

// Live reports whether the table is up to date, as [Subscriber.Live] does. If a coherent table is live,
// a Get that follows sees every message for which a writer's wait had returned.
func (t *Table) Live() bool {
	// The subscriber is asked first. By the time it is live after a gap, the table has begun its snapshot.
	if !t.follower.subscriber.Live() {
		return false
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.snapshot == nil
}

// Err is nil until the table has ended for good. Then it is ErrClosed, or a refusal such as ErrNotFound for a queue that was removed.
func (t *Table) Err() error { return t.follower.err() }

// Close stops the updates. It does not block, and writers stop waiting for a coherent table at once.
func (t *Table) Close() error { return t.follower.close() }
