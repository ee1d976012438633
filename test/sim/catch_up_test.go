package sim

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// The new primary can commit nothing until the copy has caught up, and its cache is too small for what the copy lacks.
func TestANewPrimaryServesACopyFromDiskBeforeItsFirstCommit(t *testing.T) {
	tell(t, func(w *world) {
		primary, _, behind := w.roles()
		p := w.clientAt(primary, w.addQueue(model.Priority)).addProducer()
		behind.kill(time.Hour)
		p.putAndWait(5)
		primary.kill(time.Hour)
		behind.start()
		w.until("there is a primary", func() bool { return w.leader(storyPartition) != nil })
		primary.start()
	})
}
