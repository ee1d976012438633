package ws

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/leaf"
)

func TestAClientFarBehindOwesEveryFrameOfAnEarlierSubscriber(t *testing.T) {
	l := &listener{paced: true, coherent: true}
	var last uint64
	for range 2 * maxUnapplied {
		last = l.seqOf(leaf.Mark{Items: 1})
	}
	l.pacing.restart()
	l.seqOf(leaf.Mark{Items: 1})
	l.takeApplied(last - 1)
	if !l.pacing.owesEarlier() {
		t.Error("it owes nothing, though a frame is unapplied")
	}
	l.takeApplied(last)
	if l.pacing.owesEarlier() {
		t.Error("it still owes what it has applied")
	}
}
