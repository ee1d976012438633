package consensus

import "github.com/ramify-mq/ramify/storage"

const (
	// scrubBytes are read in each tick, so a scrub takes about 10 MB/s of the disk.
	scrubBytes   = 512 << 10
	scrubEntries = 256
	scrubTicks   = 24 * 3600 * ticksInSecond
)

// scrubber reads the entries that the machine needs, after each start and then daily. Damage to a message
// that nobody asks for is so found while other copies are still whole.
type scrubber struct {
	unread []uint64
	busy   bool
	dueAt  int
}

func (s *scrubber) tick(m *Member) {
	switch {
	case s.busy:
	case len(s.unread) > 0:
		s.readSome(m)
	case m.ticks >= s.dueAt:
		s.busy = true
		s.dueAt = m.ticks + scrubTicks
		m.Freeze(func(state Frozen) {
			var live []uint64
			m.Workers.Maintenance.Do(func() { live = state.Live() }, func() {
				s.busy = false
				s.unread = live
			})
		})
	}
}

func (s *scrubber) readSome(m *Member) {
	s.busy = true
	indexes := s.unread[:min(len(s.unread), scrubEntries)]
	read := 0
	bytes := 0
	var err error
	m.Workers.Maintenance.Do(func() {
		// One that is not found has been settled and dropped since.
		err = m.Log.ReadEach(indexes, func(entry storage.Entry, _ bool) bool {
			read++
			bytes += len(entry.Data)
			return bytes < scrubBytes
		})
	}, func() {
		m.fail(err)
		s.busy = false
		s.unread = s.unread[read:]
		if len(s.unread) == 0 {
			s.unread = nil
		}
	})
}
