package replica

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"sort"

	"github.com/ramify-mq/ramify/internal/wire"
)

// maxIDs bounds the message IDs that one partition remembers. Each takes 32 bytes, however long it was: 16 MiB in all.
const maxIDs = 1 << 19

type idHash [16]byte

func hashID(id []byte) idHash {
	sum := sha256.Sum256(id)
	return idHash(sum[:])
}

// messageIDs has the IDs that producers have lately given to a queue's messages, to find duplicates by.
type messageIDs struct {
	offsets map[idHash]uint64
	// order is oldest first.
	order []rememberedID
}

type rememberedID struct {
	hash   idHash
	offset uint64
	time   int64
}

func (ids *messageIDs) remember(id rememberedID) {
	if ids.offsets == nil {
		ids.offsets = map[idHash]uint64{}
	}
	ids.offsets[id.hash] = id.offset
	ids.order = append(ids.order, id)
}

func (ids *messageIDs) anyUntil(time int64) bool {
	return len(ids.order) > 0 && ids.order[0].time <= time
}

// forget drops the IDs that were stored until a time, and counts them.
func (ids *messageIDs) forget(until int64) (forgotten int) {
	if !ids.anyUntil(until) {
		return 0
	}
	forgotten = sort.Search(len(ids.order), func(i int) bool { return ids.order[i].time > until })
	if kept := ids.order[forgotten:]; len(kept) < forgotten {
		// When most are forgotten, it is quicker to build the map again, and that frees their memory too.
		*ids = messageIDs{}
		for _, id := range kept {
			ids.remember(id)
		}
		return forgotten
	}
	for range forgotten {
		ids.forgetOldest()
	}
	return forgotten
}

func (ids *messageIDs) forgetOldest() {
	delete(ids.offsets, ids.order[0].hash)
	ids.order = ids.order[1:]
	if len(ids.order) == 0 {
		*ids = messageIDs{}
	}
}

// limitIDs keeps the partition within maxIDs. It takes from the queue that has most, so that a busy queue does not make a quiet one forget.
func (s *State) limitIDs() {
	for s.ids > maxIDs {
		// Of equals it takes the first, so every copy chooses alike.
		most := slices.MaxFunc(s.order, func(a, b *Queue) int { return cmp.Compare(len(a.ids.order), len(b.ids.order)) })
		most = s.toChange(most.ID)
		for range len(most.ids.order)/32 + 1 {
			most.ids.forgetOldest()
			s.ids--
		}
	}
}

// idOf returns the hash under which a queue would remember a message, or the zero value if it would not.
func (q *Queue) idOf(m *wire.Message) idHash {
	if len(m.ID) == 0 || q.Domain.Dedup <= 0 {
		return idHash{}
	}
	return hashID(m.ID)
}

// rememberID takes what idOf has returned for a message that is being stored.
func (s *State) rememberID(q *Queue, id idHash, offset uint64) {
	if id != (idHash{}) {
		q.ids.remember(rememberedID{id, offset, s.now})
		s.ids++
	}
}
