package link

import (
	"bytes"
	"fmt"

	"github.com/ramify-mq/ramify/internal/wire"
)

// assembler cuts one lane's bytes into frames. Each frame gets memory of its own, which its messages then keep.
type assembler struct {
	// fromBelow holds each kind of frame to what a client or a proxy has reason to send.
	fromBelow bool
	header    [wire.HeaderBytes]byte
	headerLen int
	// fields has the frame's whole size as its capacity.
	fields []byte
	charge frameCharge
}

func (a *assembler) take(p []byte, limit int64, deliver func(wire.Frame) error) error {
	for len(p) > 0 {
		if a.headerLen < wire.HeaderBytes {
			n := copy(a.header[a.headerLen:], p)
			if a.headerLen, p = a.headerLen+n, p[n:]; a.headerLen < wire.HeaderBytes {
				return nil
			}
			size, limit := wire.FieldsSize(a.header), limit
			if a.fromBelow {
				limit = min(limit, wire.LimitFromBelow(a.header))
			}
			if size > limit {
				return fmt.Errorf("%w: it has %d bytes, and the limit is %d", wire.ErrMalformed, size, limit)
			}
			if err := a.charge.begin(int(size), a.fromBelow); err != nil {
				return err
			}
			if size <= int64(len(p)) {
				a.fields, p = bytes.Clone(p[:size])[:size:size], p[size:]
			} else {
				a.fields = make([]byte, 0, size)
			}
		}
		a.charge.account.Moved()
		n := min(len(p), cap(a.fields)-len(a.fields))
		if a.fields, p = append(a.fields, p[:n]...), p[n:]; len(a.fields) < cap(a.fields) {
			return nil
		}
		a.charge.end()
		f, err := wire.Decode(a.header, a.fields)
		if a.headerLen, a.fields = 0, nil; f != nil {
			err = deliver(f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
