package client

import (
	linked "container/list"
	"context"
	"errors"
	"iter"
)

// maxWaitingChanges is how many changes may wait for a loop before it is spared the entries that came and went meanwhile.
const maxWaitingChanges = 100_000

// watcher has the names of the entries that have changed since a loop over Changes last got them. The table's mutex guards it.
type watcher struct {
	// order has a *change for each name, with the one that has waited longest first.
	order  linked.List
	byName map[entryName]*linked.Element
	wake   chan struct{}
}

type change struct {
	name entryName
	// isNew says that the entry did not exist before this change began to wait.
	isNew bool
}

// Changes yields the newest message of each entry that changes from this call on, and blocks while there is none.
// An entry that has gone is a message with its Topic and Key, and Delete. After a gap it yields what differs from the old contents.
// To miss nothing, call Changes, then read All, and then loop over the changes.
//
// A slow loop delays neither the table nor any writer. At most one change waits for each entry, so the loop may skip values,
// but never an entry's last. Once 100,000 changes wait, it also skips an entry that is made and deleted while it is behind.
//
// An error is final: that of ctx, or [Table.Err]. The loop ends without one at Close. Each call serves one loop.
func (t *Table) Changes(ctx context.Context) iter.Seq2[Message, error] {
	w := &watcher{byName: map[entryName]*linked.Element{}, wake: make(chan struct{}, 1)}
	t.watch(w)
	// The caller may never begin its loop.
	stop := context.AfterFunc(ctx, func() { t.unwatch(w) })
	return func(yield func(Message, error) bool) {
		t.watch(w)
		defer t.unwatch(w)
		defer stop()
		for {
			m, err := t.awaitChange(ctx, w)
			if errors.Is(err, ErrClosed) || !yield(m, err) || err != nil {
				return
			}
		}
	}
}

func (t *Table) watch(w *watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watchers[w] = struct{}{}
}

func (t *Table) unwatch(w *watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.watchers, w)
}

// tell notes, for every watcher, that an entry has changed. The mutex is held.
func (t *Table) tell(name entryName, isNew, exists bool) {
	for w := range t.watchers {
		switch waiting := w.byName[name]; {
		case waiting == nil:
			w.byName[name] = w.order.PushBack(&change{name, isNew})
		case !exists && waiting.Value.(*change).isNew && len(w.byName) > maxWaitingChanges:
			w.remove(waiting)
		}
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

func (w *watcher) remove(waiting *linked.Element) entryName {
	name := w.order.Remove(waiting).(*change).name
	delete(w.byName, name)
	return name
}

// awaitChange returns the changes that wait before it reports the table's end.
func (t *Table) awaitChange(ctx context.Context, w *watcher) (Message, error) {
	for ctx.Err() == nil {
		ended := t.Err()
		if m, found := t.takeChange(w); found {
			return m, nil
		}
		if ended != nil {
			return Message{}, ended
		}
		select {
		case <-w.wake:
		case <-t.follower.ended.Done():
		case <-ctx.Done():
		}
	}
	return Message{}, ctx.Err()
}

func (t *Table) takeChange(w *watcher) (_ Message, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w.order.Len() == 0 {
		return Message{}, false
	}
	name := w.remove(w.order.Front())
	if m := t.entries[name]; m != nil {
		return *m, true
	}
	return Message{Topic: name.topic, Key: name.key, Delete: true}, true
}
