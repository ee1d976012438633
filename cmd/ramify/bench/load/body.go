package load

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"time"
)

// A body is laid out in little-endian words:
//
//	0   the sequence number, from 0, with markBit set in some
//	8   when the message was due, in nanoseconds since the start of the run
//	16  random bytes, or the plan's text
const (
	dueAt = 8
	// markBit asks those who receive the message to tell the producer how far they have come.
	markBit = 1 << 63
	// noiseShifts is the number of different random fillings. It is prime, so that any stride visits them all.
	noiseShifts = 1048573
)

// bodyMaker makes bodies in one buffer.
type bodyMaker struct {
	body []byte
	// filling repeats after period bytes. The next body is filled from at.
	filling    []byte
	period, at int
}

func newBodyMaker(size int, text []byte) *bodyMaker {
	m := &bodyMaker{body: make([]byte, size), period: len(text)}
	if len(text) == 0 {
		m.period, m.filling = noiseShifts, make([]byte, noiseShifts+size)
		rand.Read(m.filling)
	} else {
		m.filling = bytes.Repeat(text, size/len(text)+2)
	}
	return m
}

func (m *bodyMaker) next(seq uint64, marked bool, due time.Duration) []byte {
	m.at = (m.at + copy(m.body[MinSize:], m.filling[m.at:])) % m.period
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
