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

// Pin keeps the batches that the state queues have now, under an ID that is not 0. It returns that ID, or 0 if there are no batches.
func (p *Partition) Pin(id uint64) uint64 {
	batches := p.state.StateBatches()
	if len(batches) == 0 {
		return 0
	}
	p.pins = append(slices.Delete(p.pins, 0, max(len(p.pins)+1-maxPins, 0)), pin{id, batches, p.now.Add(pinLife)})
	return id
}

func (p *Partition) findPin(id uint64) *pin {
	if at := slices.IndexFunc(p.pins, func(pin pin) bool { return pin.id == id }); at >= 0 {
		return &p.pins[at]
	}
	return nil
}

// Pinned returns the batches of a pin, or nil if that has ended.
func (p *Partition) Pinned(id uint64) []replica.Batch {
	if pin := p.findPin(id); pin != nil {
		return pin.batches
	}
	return nil
}

// RenewPin makes a pin last for another while, which is short once its backup has been sent the last page.
func (p *Partition) RenewPin(id uint64, finished bool) {
	switch pin := p.findPin(id); {
	case pin == nil:
	case finished:
		pin.until = p.now.Add(finishedPinLife)
	default:
		pin.until = p.now.Add(pinLife)
	}
}

// KeepPinned ends the pins that are over, and makes a checkpoint's compaction spare the others' entries.
func (p *Partition) KeepPinned(frozen *replica.Frozen) {
	full := p.shortOfDisk()
	p.pins = slices.DeleteFunc(p.pins, func(pin pin) bool { return full || p.now.After(pin.until) })
	for _, pin := range p.pins {
		frozen.Spare(pin.batches)
	}
}
