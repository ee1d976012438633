package load

import (
	"crypto/rand"
	"encoding/binary"
	"time"
)

// A body is laid out in little-endian words:
//
//	0   the sequence number, from 0, with markBit set in some
//	8   when the message was due, in nanoseconds since the start of the run
//	16  random bytes
const (
	dueAt = 8
	// markBit asks those who receive the message to tell the producer how far they have come.
	markBit = 1 << 63
	// noiseShifts is the number of different fillings. It is prime, so that any stride visits them all.
	noiseShifts = 1048573
)

// bodyMaker makes bodies in one buffer.
type bodyMaker struct {
	body, noise []byte
	shift       int
}

func newBodyMaker(size int) *bodyMaker {
	m := &bodyMaker{body: make([]byte, size), noise: make([]byte, size+noiseShifts)}
	rand.Read(m.noise)
	return m
}

func (m *bodyMaker) next(seq uint64, marked bool, due time.Duration) []byte {
	m.shift = (m.shift + len(m.body)) % noiseShifts
	copy(m.body, m.noise[m.shift:])
	if marked {
		seq |= markBit
	}
	binary.LittleEndian.PutUint64(m.body, seq)
	binary.LittleEndian.PutUint64(m.body[dueAt:], uint64(due))
	return m.body
}

func readBody(body []byte) (seq uint64, marked bool, due time.Duration) {
	word := binary.LittleEndian.Uint64(body)
	return word &^ markBit, word&markBit != 0, time.Duration(binary.LittleEndian.Uint64(body[dueAt:]))
}
