package client

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

// A queue remembers the IDs that it has stored, so it would leave out a message that a consumer puts back, while the consumer acks
// the only copy. A received message therefore has a trail of the queues that have stored it. In one of those it is put under
// an ID that is made of its trail, and its own ID travels in its extension. Putting the same delivery back twice stores it once.
//
//	trail: | hash of the ID: 8 | offset in the last queue: 8 | hash of a queue's name: 8 | ... |   the last queue last, in base64

const (
	hashBytes = 8
	// trailHeadBytes is what comes before the queues.
	trailHeadBytes = 2 * hashBytes
	// maxTrailQueues is how many queues a trail remembers. The earliest go first.
	maxTrailQueues = 16
	// maxTrailBytes is the size of the longest trail in base64.
	maxTrailBytes = (trailHeadBytes + maxTrailQueues*hashBytes) * 4 / 3
)

type nameHash = [hashBytes]byte

func hashName(name string) (sum nameHash) {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	binary.BigEndian.PutUint64(sum[:], hash.Sum64())
	return sum
}

// receiveID sets the ID and the trail of a message at an offset of a queue. queue is empty for a broadcast, which leaves no trail.
func (m *Message) receiveID(w *wire.Message, queue string, offset uint64) {
	id := w.ID
	if shown := w.Extension.Get(wire.TagShownID); len(shown) > 0 {
		id = shown
	}
	m.ID = string(id)
	if queue == "" {
		return
	}
	idHash, here := hashName(m.ID), hashName(queue)
	trail := make([]byte, 0, trailHeadBytes+maxTrailQueues*hashBytes)
	trail = binary.BigEndian.AppendUint64(append(trail, idHash[:]...), offset)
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
func (m *Message) followTrail(w *wire.Message, queue string) error {
	trail, err := base64.RawURLEncoding.DecodeString(m.Trail)
	if size := len(trail) - trailHeadBytes; err != nil || size < hashBytes || size%hashBytes != 0 || size > maxTrailQueues*hashBytes {
		return refusal(wire.CodeInvalid, "the message's trail %.40q is damaged: keep it as it was received, or leave it out", m.Trail)
	}
	if m.ID == "" || nameHash(trail) != hashName(m.ID) {
		return nil
	}
	queues, here := trail[trailHeadBytes:], hashName(queue)
	w.Extension = w.Extension.With(wire.TagEarlierQueues, queues)
	for visited := range slices.Chunk(queues, hashBytes) {
		if nameHash(visited) == here {
			w.ID = fmt.Appendf(nil, "%.200s (put back %s)", m.ID, m.Trail)
			w.Extension = w.Extension.With(wire.TagShownID, []byte(m.ID))
			break
		}
	}
	return nil
}
