package sim

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

// A copy whose commit index fell would come back from its next restart with old members, and could be elected by them.
func TestTheFirstWriteAfterARestartKeepsTheCommitIndex(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		p := w.clientAt(primary, w.addQueue(model.Priority)).addProducer()
		p.putAndWait(1)
		w.wait(1500 * ms)
		second.kill(ms)
		w.wait(1500 * ms)
		log := second.server.member(storyPartition).Log
		before := log.HardState().Commit
		p.put()
		w.until("the next commit is written", func() bool { return log.HardState().Commit != before })
		if after := log.HardState().Commit; after < before {
			w.history.Report(diverged, "the commit index of %s fell from %d to %d", second.name, before, after)
		}
	})
}
