package faults

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestABackupHasTheEntriesThatAreReplacedAndCompactedAwayWhileItRuns(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		const prices, entries = "state/prices", 6
		p := w.Producer(w.Dial(), prices)
		putAll := func(first int) {
			for n := first; n < first+entries; n++ {
				m := Padded(n, 1<<19)
				m.Topic, m.Key = "", fmt.Sprint(n%entries)
				Must(p.Put(w.Ctx, m))(t)
			}
		}
		putAll(0)
		var file bytes.Buffer
		replaced := false
		w.Check(w.Admin.Backup(w.Ctx, &file, client.BackupOptions{Progress: func(done, _ int64) {
			if done > 1<<18 && !replaced {
				replaced = true
				putAll(entries)
				w.pass(25 * time.Second)
			}
		}}))
		w.restore(file.Bytes())
		var kept []int
		for m, err := range w.Dial().Peek(w.Ctx, prices, client.PeekOptions{}) {
			kept = append(kept, Number(Must(m, err)(t).Message))
		}
		w.Same("the restored entries", kept, Numbers(0, entries))
	})
}
