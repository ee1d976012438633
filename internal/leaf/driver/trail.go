package driver

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// A queue remembers the IDs that it has stored, so it would leave out a message that a consumer puts back, while the consumer acks
// the only copy. It would also take two messages that had one ID on different days for duplicates, when a backlog is moved to it.
//
// A received message therefore has a trail, which says where and when it was stored. If it returns to a queue of its trail, or is older
// than the dedup time, it is put under an ID that is made of the trail, and its own ID travels in its extension.
// So putting the same delivery twice still stores it once.
//
//	trail: | hash of the ID: 8 | offset: 8 | time: 8 | hash of a queue's name: 8 | ... |   in base64
//
// The last queue is the one that has it at that offset. The time is in Unix nanoseconds, or 0 once the message has been put under another ID.

const (
	hashBytes = 8
	// trailHeadBytes is what comes before the queues.
	trailHeadBytes = trailTimeAt + 8
	trailTimeAt    = hashBytes + 8
	// maxTrailQueues is how many queues a trail remembers. The earliest go first.
	maxTrailQueues = 16
	// maxTrailBytes is the size of the longest trail in base64.
	maxTrailBytes = (trailHeadBytes+maxTrailQueues*hashBytes)*4/3 + 1
)

type nameHash = [hashBytes]byte

func hashName(name string) (sum nameHash) {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	binary.BigEndian.PutUint64(sum[:], hash.Sum64())
	return sum
}

// receiveID sets the ID and, unless the message is a broadcast, the trail.
func (m *Message) receiveID(w *wire.Message, at Origin) {
	id, stored := w.ID, at.Time.UnixNano()
	if shown := w.Extension.Get(wire.TagShownID); len(shown) > 0 {
		id, stored = shown, 0
	}
	m.ID = string(id)
	if at.Queue == "" {
		return
	}
	idHash, here := hashName(m.ID), hashName(at.Queue)
	trail := make([]byte, 0, trailHeadBytes+maxTrailQueues*hashBytes)
	trail = binary.BigEndian.AppendUint64(append(trail, idHash[:]...), at.Offset)
	trail = binary.BigEndian.AppendUint64(trail, uint64(stored))
	earlier := w.Extension.Get(wire.TagEarlierQueues)
	earlier = earlier[max(len(earlier)-(maxTrailQueues-1)*hashBytes, 0):]
	for other := range slices.Chunk(earlier, hashBytes) {
		if len(other) == hashBytes && nameHash(other) != here {
			trail = append(trail, other...)
		}
	}
	m.Trail = base64.RawURLEncoding.EncodeToString(append(trail, here[:]...))
}

// followTrail prepares a message that has been received for a put in a queue. The trail of a message whose ID has been changed means nothing.
func (m *Message) followTrail(w *wire.Message, queue string, dedup time.Duration) error {
	trail, err := base64.RawURLEncoding.DecodeString(m.Trail)
	if size := len(trail) - trailHeadBytes; err != nil || size < hashBytes || size%hashBytes != 0 || size > maxTrailQueues*hashBytes {
		return leaf.Refusal(model.CodeInvalid, "the message's trail %.40q is damaged: keep it as it was received, or leave it out", m.Trail)
	}
	if m.ID == "" || nameHash(trail) != hashName(m.ID) {
		return nil
	}
	queues, here := trail[trailHeadBytes:], hashName(queue)
	w.Extension = w.Extension.With(wire.TagEarlierQueues, queues)
	stored := time.Unix(0, int64(binary.BigEndian.Uint64(trail[trailTimeAt:])))
	idIsSpent := dedup > 0 && time.Since(stored) >= dedup
	for visited := range slices.Chunk(queues, hashBytes) {
		idIsSpent = idIsSpent || nameHash(visited) == here
	}
	if idIsSpent {
		w.ID = fmt.Appendf(nil, "%.200s (copy of %s)", m.ID, m.Trail)
		w.Extension = w.Extension.With(wire.TagShownID, []byte(m.ID))
	}
	return nil
}

// confineID replaces the ID by which a queue finds duplicates with one that only the message's IDOwner can give.
// Receivers still see the ID that was given. It comes after followTrail, since a trail is the owner's word too.
func (m *Message) confineID(w *wire.Message) {
	// An ID that is too long stays, to be refused.
	if m.IDOwner == "" || m.ID == "" || len(m.ID) > wire.MaxKeyBytes {
		return
	}
	if w.Extension.Get(wire.TagShownID) == nil {
		w.Extension = w.Extension.With(wire.TagShownID, []byte(m.ID))
	}
	// No text begins with this byte, which UTF-8 lacks. No owner has a space.
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s", m.IDOwner, w.ID))
	w.ID = append([]byte{0xff}, sum[:16]...)
}
