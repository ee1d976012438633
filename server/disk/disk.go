// Package disk watches the disk under a node's data directory. While that is nearly full, it first has puts wait for history
// to give way, and then refuses them. Start with Monitor.look.
package disk

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/storage"
)

const (
	lookEvery = 200 * time.Millisecond
	// freeingTakes is ample for the space of history that has been dropped to come back.
	freeingTakes = 3 * time.Second
	// roomPatience bounds the wait of puts. History goes on giving way while they are refused.
	roomPatience = 10 * time.Second
)

var errHangs = errors.New("a small write and its sync have not ended in time")

// Monitor answers from its last look at the disk, since a disk that hangs must not hold up an answer. It is safe to share.
type Monitor struct {
	proc    *process.Process
	reserve *storage.Reserve
	path    string
	// hasHistory reports whether any settled messages are still kept for replay.
	hasHistory func() bool

	// probing has a value while the sync time is measured.
	probing chan struct{}
	free    atomic.Int64
	// full is set while the disk is nearly full, and no history can give way. Puts are then refused.
	full atomic.Bool
	// makingRoom is set while it is nearly full, and history is giving way.
	makingRoom atomic.Bool
	// spentSeen says that the last look knew of writes that live on the reserve.
	spentSeen atomic.Bool

	// These belong to look: when the disk was last found with room, and with history.
	roomAt, historyAt time.Time
}

// Watch looks at the disk now, and then until the process stops.
func Watch(proc *process.Process, reserve *storage.Reserve, path string, hasHistory func() bool) *Monitor {
	m := &Monitor{proc: proc, reserve: reserve, path: path, hasHistory: hasHistory, probing: make(chan struct{}, 1), roomAt: time.Now()}
	m.look()
	proc.Every(lookEvery, m.look)
	return m
}

func (m *Monitor) look() {
	if free, err := m.reserve.FreeBytes(m.path); err == nil {
		m.free.Store(free)
	}
	room, err := m.reserve.Refill(m.path)
	if room {
		m.roomAt = time.Now()
	} else if m.hasHistory() {
		m.historyAt = time.Now()
	}
	switch {
	case room:
		m.makingRoom.Store(false)
		if m.full.Swap(false) {
			m.proc.Logger.Info("the disk has room again")
		}
	case time.Since(m.historyAt) < freeingTakes && time.Since(m.roomAt) < roomPatience:
		m.full.Store(false)
		if !m.makingRoom.Swap(true) {
			m.proc.Logger.Warn("the disk is nearly full, so history that is kept for replay gives way")
		}
	default:
		if !m.full.Swap(true) {
			m.proc.Logger.Warn("the disk is nearly full, so puts are refused", zap.Error(err))
		}
		m.makingRoom.Store(false)
	}
	m.spentSeen.Store(!room && m.reserve.Spent())
}

// Free is in bytes.
func (m *Monitor) Free() int64 { return m.free.Load() }

// FullDisk names this node, and reports whether its disk has no room for puts.
func (m *Monitor) FullDisk() (node string, full bool) { return m.proc.Self.Name, m.full.Load() }

// Full reports whether the disk has no room for puts.
func (m *Monitor) Full() bool { return m.full.Load() }

// MakingRoom reports whether puts should wait. They also do until the next look, if a write has found the disk full since the last.
func (m *Monitor) MakingRoom() bool {
	return m.makingRoom.Load() || m.reserve.Spent() && !m.spentSeen.Load()
}

// SyncTime measures a small write. It runs one probe at a time, so that a disk which hangs holds one goroutine only.
func (m *Monitor) SyncTime(ctx context.Context) (time.Duration, error) {
	select {
	case m.probing <- struct{}{}:
	case <-ctx.Done():
		return 0, errHangs
	}
	var median time.Duration
	ended := make(chan error, 1)
	go func() {
		var err error
		median, err = storage.SyncTime(m.reserve.FS, m.path, time.Now)
		<-m.probing
		ended <- err
	}()
	select {
	case err := <-ended:
		return median, err
	case <-ctx.Done():
		return 0, errHangs
	}
}
