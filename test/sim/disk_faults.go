package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

// stopDuringWrite cuts the power between two operations on the disk, or kills the node there.
func (m *machine) stopDuringWrite() {
	left := m.IntN(12)
	m.trap = func(op memfs.Op) error {
		if op.Writes() {
			left--
			if left < 0 {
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

// takeSnapshot copies a node's disk as it runs, and later starts the node on that copy.
func (w *world) takeSnapshot() bool {
	if !w.canLoseACopy() {
		return false
	}
	m := w.victim()
	disk, id, serial := m.disk.Snapshot(), m.id, m.topologySerial
	w.after(w.between(100*ms, 3000*ms), func() {
		if m.id != id || w.calm || !w.canLoseACopy() {
			return
		}
		promised := m.server.promises()
		m.kill(goBackAfter + ms)
		w.after(goBackAfter, func() {
			if m.id == id && !m.running() && !w.damaged && w.othersHave(m, promised) {
				m.log("FAULT %s goes back to its snapshot", m.name)
				m.useDisk(disk)
				m.topologySerial = serial
				w.wentBack = m
				w.damaged = true
				w.counts["older directories"]++
			}
		})
	})
	return true
}

const goBackAfter = 2 * time.Second

// promise is how far a copy may have told others that it is.
type promise struct{ term, index uint64 }

func (s *server) promises() map[model.PartitionID]promise {
	promised := map[model.PartitionID]promise{}
	for _, id := range append([]model.PartitionID{model.TopologyPartition}, s.shape.partitions...) {
		if member := s.member(id); member != nil {
			_, last := member.Log.Bounds()
			promised[id] = promise{member.Term(), last}
		}
	}
	return promised
}

// othersHave reports whether all other copies have come as far. Raft survives a node that forgets its word only then.
func (w *world) othersHave(m *machine, promised map[model.PartitionID]promise) bool {
	for _, other := range w.nodes {
		if other == m {
			continue
		}
		if !other.running() {
			return false
		}
		for id, p := range promised {
			if member := other.server.member(id); member != nil {
				if hard := member.Log.HardState(); member.Leader() == 0 || hard.Term < p.term || hard.Commit < p.index {
					return false
				}
			}
		}
	}
	return true
}
