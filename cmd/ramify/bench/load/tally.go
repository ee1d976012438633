package load

import (
	"encoding/binary"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	// recentLength is how many deliveries a consumer gathers before it takes the ledger's lock.
	recentLength   = 512
	cacheLineBytes = 64
)

// Tally checks and counts the deliveries of one consumer. Only that consumer's loop may call it.
// Nearly every delivery touches nothing that another consumer does, reads no clock and allocates nothing.
type Tally struct {
	size    int
	sharing Sharing
	// untilSample counts the deliveries before the next one that is timed.
	untilSample int
	stream      stream

	// reached is how far the consumer has said that it has come. With Everyone it moves only at a mark.
	reached atomic.Uint64
	// recent is a ring of what came, with Anyone. Those from collected up to reached are not in the ledger yet,
	// and the mutex of receivers guards collected.
	recent    *[recentLength]uint64
	collected uint64

	receivers    *receivers
	index        uint64
	gaps, strays uint64
	_            [cacheLineBytes]byte
}

// Delivered checks and counts a message that has reached the consumer.
func (t *Tally) Delivered(body []byte) {
	// A marked message never equals next.
	if t.sharing == Everyone && t.untilSample > 0 && len(body) == t.size && binary.LittleEndian.Uint64(body) == t.stream.next {
		t.stream.next++
		t.untilSample--
		return
	}
	t.examine(body)
}

// Gap counts the broker's notice that messages may have been lost.
func (t *Tally) Gap() { t.gaps++ }

// Reached reports whether, with Addressed, the consumer has come to the end of its share of so many messages.
func (t *Tally) Reached(messages uint64) bool { return t.stream.next >= t.shareOf(messages) }

func (t *Tally) shareOf(messages uint64) uint64 {
	consumers := uint64(len(t.receivers.tallies))
	return (messages + consumers - 1 - t.index) / consumers
}

func (t *Tally) examine(body []byte) {
	if len(body) != t.size {
		t.strays++
		return
	}
	r := t.receivers
	seq, marked, due := readBody(body)
	consumers := uint64(len(r.tallies))
	if seq >= maxMessages || t.sharing == Addressed && seq%consumers != t.index {
		t.strays++
		return
	}
	t.untilSample--
	if t.untilSample < 0 {
		r.latencies.record(time.Since(r.start) - due)
		t.drawSample()
	}

	switch t.sharing {
	case Everyone:
		t.stream.see(seq)
		if marked {
			t.reached.Store(t.stream.next)
			marked = r.marksPassed.Add(1)%consumers == 0
		}
	case Addressed:
		t.stream.see(seq / consumers)
		t.reached.Store(t.stream.next)
	case Anyone:
		t.remember(seq)
	}
	if marked {
		r.nudge()
	}
}

// drawSample draws from a geometric distribution, so every delivery has the same chance of being timed,
// whatever its place in a batch or in the run.
func (t *Tally) drawSample() { t.untilSample = int(rand.ExpFloat64() * t.receivers.sampleSpacing) }

func (t *Tally) remember(seq uint64) {
	count := t.reached.Load()
	t.recent[count%recentLength] = seq
	t.reached.Store(count + 1)
	if (count+1)%recentLength == 0 {
		t.receivers.collect(t)
	}
}
