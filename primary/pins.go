package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/replica"
)

const (
	// maxPins bounds the backups that a partition serves at once. The oldest gives way.
	maxPins = 4
	// pinLife is how long a pin waits for its backup, which may be reading other partitions.
	pinLife = time.Hour
	// finishedPinLife lets a backup ask again for its last page.
	finishedPinLife = 30 * time.Second
)

// pin keeps the batches of the state queues on this node's disk for a backup. Without it, an entry that is replaced
// during the backup would be restored with neither its old message nor its new one. It ends with the term, or when a disk is full.
type pin struct {
	id uint64
	// batches are in the order of the log.
	batches []replica.Batch
	until   time.Time
}

// Pin keeps the batches that the state queues have now, under an ID. It reports false if there are none.
func (p *Partition) Pin(id uint64) bool {
	batches := p.state.StateBatches()
	if len(batches) > 0 {
		p.pins = append(slices.Delete(p.pins, 0, max(len(p.pins)+1-maxPins, 0)), pin{id, batches, p.now.Add(pinLife)})
	}
	return len(batches) > 0
}

// Pinned returns the batches of a pin, or nil if that has ended. The pin then lasts for another while, which is short once its backup is finished.
func (p *Partition) Pinned(id uint64, finished bool) []replica.Batch {
	at := slices.IndexFunc(p.pins, func(pin pin) bool { return pin.id == id })
	if at < 0 {
		return nil
	}
	p.pins[at].until = p.now.Add(pinLife)
	if finished {
		p.pins[at].until = p.now.Add(finishedPinLife)
	}
	return p.pins[at].batches
}

// KeepPinned ends the pins that are over, and makes a checkpoint's compaction spare the others' entries.
func (p *Partition) KeepPinned(frozen *replica.Frozen) {
	full := p.shortOfDisk()
	p.pins = slices.DeleteFunc(p.pins, func(pin pin) bool { return full || p.now.After(pin.until) })
	for _, pin := range p.pins {
		frozen.Spare(pin.batches)
	}
}
