package client

import (
	"strconv"
	"testing"
)

func TestTheChangesThatWaitAreBoundedAndKeepTheDeleteOfAnOlderEntry(t *testing.T) {
	table := &Table{entries: map[entryName]*Message{{key: "old"}: {}}, watchers: map[*watcher]struct{}{}}
	table.Changes(t.Context())
	change := func(key string) {
		table.apply(&Event{Message: Message{Key: key}})
		table.apply(&Event{Message: Message{Key: key, Delete: true}})
	}
	for n := range maxWaitingChanges + 100 {
		change(strconv.Itoa(n))
	}
	change("old")
	for w := range table.watchers {
		if w.order.Len() != maxWaitingChanges+1 || w.byName[entryName{key: "old"}] == nil {
			t.Errorf("%d changes wait, and the last is %v", w.order.Len(), w.order.Back().Value)
		}
	}
}
