package link

import (
	"bytes"
	"fmt"

	"github.com/ramify-mq/ramify/internal/wire"
)

// assembler cuts one lane's bytes into frames. Each frame gets memory of its own, which its messages then keep.
type assembler struct {
	// fromBelow is set if the peer is a client or a proxy, whose frames have the smaller limits of wire.LimitFromBelow.
	fromBelow bool
	header    [wire.HeaderBytes]byte
	headerLen int
	// fields is what has arrived of the current frame, which will have size bytes. Its capacity is charged to the budget.
	fields []byte
	size   int
	charge frameCharge
}

// take consumes the lane's next bytes, and calls deliver for each frame that they complete. A frame above limit is an error.
func (a *assembler) take(p []byte, limit int64, deliver func(wire.Frame) error) error {
	for len(p) > 0 {
		if a.headerLen < wire.HeaderBytes {
			n := copy(a.header[a.headerLen:], p)
			a.headerLen += n
			p = p[n:]
			if a.headerLen < wire.HeaderBytes {
				return nil
			}
			size, limit := wire.FieldsSize(a.header), limit
			if a.fromBelow {
				limit = min(limit, wire.LimitFromBelow(a.header))
			}
			if size > limit {
				return fmt.Errorf("%w: it has %d bytes, and the limit is %d", wire.ErrMalformed, size, limit)
			}
			a.size = int(size)
		}
		n := min(len(p), a.size-len(a.fields))
		if err := a.add(p[:n]); err != nil {
			return err
		}
		p = p[n:]
		if len(a.fields) < a.size {
			return nil
		}
		a.charge.end()
		f, err := wire.Decode(a.header, a.fields)
		a.headerLen, a.fields = 0, nil
		if f != nil {
			err = deliver(f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// add takes more of the frame's fields.
func (a *assembler) add(p []byte) error {
	if arrived := len(a.fields) + len(p); arrived > cap(a.fields) {
		room, err := a.charge.grow(arrived, a.size)
		if err != nil {
			return err
		}
		if len(p) == a.size {
			a.fields = bytes.Clone(p)[:a.size:a.size]
			return nil
		}
		a.fields = append(make([]byte, 0, room), a.fields...)
	}
	a.charge.account.Arrived(len(p))
	a.fields = append(a.fields, p...)
	return nil
}
