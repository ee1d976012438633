package consensus

import (
	"errors"

	"github.com/ramify-mq/ramify/storage"
)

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
	if len(s.unread) == 0 && m.ticks >= s.dueAt {
		s.unread, s.dueAt = m.Machine.Live(), m.ticks+scrubTicks
	}
	if s.busy || len(s.unread) == 0 {
		return
	}
	s.busy = true
	indexes, read := s.unread[:min(len(s.unread), scrubEntries)], 0
	var err error
	m.Workers.Janitor.Do(func() {
		for bytes := 0; len(indexes) > 0 && bytes < scrubBytes && err == nil; indexes = indexes[1:] {
			var entry storage.Entry
			// One that is not found has been settled and dropped since.
			if entry, err = m.Log.Read(indexes[0]); errors.Is(err, storage.ErrNotFound) {
				err = nil
			}
			bytes, read = bytes+len(entry.Data), read+1
		}
	}, func() {
		if err != nil {
			m.fail(err)
		}
		if s.busy, s.unread = false, s.unread[read:]; len(s.unread) == 0 {
			s.unread = nil
		}
	})
}
