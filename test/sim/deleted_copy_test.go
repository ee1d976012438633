package sim

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/test/support/history"
)

// An empty copy under the old ID would vote as if it had promised nothing, and could elect a copy that lacks commits.
func TestAPowerCutDoesNotBringADeletedCopyBack(t *testing.T) {
	tell(t, func(w *world) {
		w.addQueue(model.Priority)
		before := map[*machine]bool{}
		for _, m := range w.nodes {
			before[m] = true
		}
		w.addNode()
		var left *machine
		w.until("a copy has moved to the new node", func() bool {
			for _, m := range w.nodes {
				if before[m] && m.server.member(storyPartition) == nil {
					left = m
				}
			}
			return left != nil
		})
		w.wait(30 * ms)
		left.partFromNodes(500*ms, true, true)
		left.cutPower(ms)
		w.wait(100 * ms)
		if left.server.member(storyPartition) != nil {
			w.history.Report(history.Lost, "%s has made its deleted copy again", left.name)
		}
	})
}
