package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/storage/memfs"
)

// stopDuringWrite cuts the power between two operations on the disk, or kills the node there.
func (m *machine) stopDuringWrite() {
	left := m.IntN(12)
	m.trap = func(op memfs.Op) error {
		if op.Writes() {
			if left--; left < 0 {
				pick(m.world, m.cutPower, m.cutPower, m.kill)(m.spell())
			}
		}
		return nil
	}
}

func (m *machine) failNextSync() {
	m.trap = func(op memfs.Op) error {
		if op.Kind != memfs.OpSync {
			return nil
		}
		m.log("FAULT %s fails to sync %s", m.name, op.Path)
		m.trap = nil
		return errSyncFailed
	}
}

func (w *world) cutAllPower() bool {
	for _, m := range w.nodes {
		m.cutPower(w.spell() / 2)
	}
	return true
}

// canLoseACopy needs every group to be whole, since no broker survives the loss of a majority's disks.
func (w *world) canLoseACopy() bool { return !w.damaged && w.unsettledCluster() == "" }

func (w *world) wipeNode() bool {
	if !w.canLoseACopy() {
		return false
	}
	m := w.victim()
	m.log("FAULT %s is wiped", m.name)
	m.kill(w.spell())
	m.emptyDisk()
	return true
}

// damageCopy flips a bit in a file of a partition's copy, while its node is down.
func (w *world) damageCopy() bool {
	m, directory := w.victim(), fmt.Sprintf("/p%d-", pick(w, w.shape.partitions...))
	files := slices.DeleteFunc(m.disk.Files(), func(name string) bool { return !strings.Contains(name, directory) })
	if len(files) == 0 || !w.canLoseACopy() {
		return false
	}
	m.kill(w.spell())
	name := pick(w, files...)
	size, err := m.disk.Size(name)
	w.log("FAULT %s has a bit flipped in %s", m.name, name)
	w.damaged = err == nil && size > 0 && m.disk.FlipBit(name, w.Int64N(8*size)) == nil
	return w.damaged
}
