package faults

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/offline"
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

// The lost messages' offsets are given out again, so without a gap the cursor would skip the new ones.
func TestACursorFromBeforeARecoveryOrARestoreGivesAGapAndThenAllThatIsKept(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const news, prices, gap = "stream/news", "state/prices", -1
		survivor := w.Nodes[0]
		at := w.behind(w.AddProxy("proxy"), "client")
		put := func(key string, numbers ...int) {
			for _, queue := range []string{news, prices} {
				p := w.Producer(at, queue)
				for _, n := range numbers {
					m := Padded(n, 10)
					m.Topic, m.Key = "", key
					Must(p.Put(w.Ctx, m))(t)
				}
				w.Check(p.Close())
			}
		}
		from := map[string]client.Position{news: client.Oldest(), prices: client.Oldest()}
		expect := func(queue string, want ...int) {
			s := w.Listen(at, queue, client.ListenOptions{From: from[queue], Snapshot: true})
			defer s.Close()
			var got []int
			for e, err := range s.Messages(w.Ctx) {
				if Must(e, err)(t).Gap != nil {
					got = append(got, gap)
				} else {
					got = append(got, Number(e.Message))
				}
			}
			w.Same(queue, got, want)
			from[queue] = client.After(s.Cursor())
		}

		put("tea", 1, 2)
		var file bytes.Buffer
		w.Check(w.Admin.Backup(w.Ctx, &file, client.BackupOptions{}))
		put("rum", 3)
		w.pass(time.Second)
		w.kill(survivor)
		put("tea", 4)
		expect(news, 1, 2, 3, 4)
		expect(prices, 3, 4)

		w.kill(w.nodesBut(survivor)...)
		Must(offline.Recover(w.disk(survivor).Process(), dataDir))(t)
		w.start(survivor)
		put("milk", 5)
		expect(news, gap, 1, 2, 3, 5)
		expect(prices, gap, 2, 3, 5)

		w.restore(file.Bytes())
		put("salt", 6, 7)
		expect(news, gap, 1, 2, 6, 7)
		expect(prices, gap, 2, 7)
	})
}
