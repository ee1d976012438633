package ws

import (
	"sync"

	"github.com/ramify-mq/ramify/internal/budget"
)

const (
	// copyBelow is the size under which a copy costs less than a reference.
	copyBelow = 1 << 10
	// maxPooledBytes keeps a burst from leaving large buffers in the pool.
	maxPooledBytes = 16 << 10
)

// payload is bytes to be written. Small ones are its own, and large ones are shared with other connections.
type payload struct {
	own []byte
	// shared has the others, in their order.
	shared []sharedBytes
	// copyAll makes all that is added the payload's own.
	copyAll bool
	// scratch is for whoever fills the payload.
	scratch []byte
	// written has what is to be called once it has been written.
	written []func()
}

type sharedBytes struct {
	// at is how many of the payload's own bytes come before these.
	at     int
	bytes  []byte
	memory *budget.Block
}

var payloads = sync.Pool{New: func() any { return new(payload) }}

func newPayload() *payload { return payloads.Get().(*payload) }

func (p *payload) free() {
	if cap(p.own) <= maxPooledBytes {
		*p = payload{own: p.own[:0], scratch: p.scratch}
		payloads.Put(p)
	}
}

// share adds bytes that never change, and are a part of memory.
func (p *payload) share(bytes []byte, memory *budget.Block) {
	if p.copyAll || len(bytes) < copyBelow {
		p.own = append(p.own, bytes...)
	} else {
		p.shared = append(p.shared, sharedBytes{len(p.own), bytes, memory})
	}
}

// Write adds bytes of the payload's own.
func (p *payload) Write(bytes []byte) (int, error) {
	p.own = append(p.own, bytes...)
	return len(bytes), nil
}

func (p *payload) size() int {
	size := len(p.own)
	for _, s := range p.shared {
		size += len(s.bytes)
	}
	return size
}

// append adds all of another.
func (p *payload) append(other *payload) {
	for _, s := range other.shared {
		s.at += len(p.own)
		p.shared = append(p.shared, s)
	}
	p.own = append(p.own, other.own...)
}

// charge counts the payload's memory. A block is held once for each run of references to it.
func (p *payload) charge(account *budget.Account, last *budget.Block) {
	account.Add(len(p.own))
	for _, s := range p.shared {
		if s.memory != last {
			account.Hold(s.memory)
		}
		last = s.memory
	}
}

// lastBlock is what charge needs to know of a payload that another is appended to.
func (p *payload) lastBlock() *budget.Block {
	if len(p.shared) == 0 {
		return nil
	}
	return p.shared[len(p.shared)-1].memory
}

// release undoes the charges of all that was appended, and frees the payload. The receiver may be nil.
func (p *payload) release(account *budget.Account) {
	if p == nil {
		return
	}
	account.Release(len(p.own))
	var last *budget.Block
	for _, s := range p.shared {
		if s.memory != last {
			account.Drop(s.memory)
		}
		last = s.memory
	}
	p.free()
}

// payloadReader gives a payload out in portions.
type payloadReader struct {
	*payload
	// These count what has been read: of own, of the list of shared bytes, and of the next in that list.
	ownRead, sharedRead, partRead int
}

// next is the bytes that follow, as far as they lie together. It is empty at the end.
func (r *payloadReader) next() []byte {
	if r.sharedRead == len(r.shared) {
		return r.own[r.ownRead:]
	}
	s := &r.shared[r.sharedRead]
	if r.ownRead < s.at {
		return r.own[r.ownRead:s.at]
	}
	return s.bytes[r.partRead:]
}

// pass moves on by some of what next has returned.
func (r *payloadReader) pass(count int) {
	if r.sharedRead == len(r.shared) || r.ownRead < r.shared[r.sharedRead].at {
		r.ownRead += count
		return
	}
	r.partRead += count
	if r.partRead == len(r.shared[r.sharedRead].bytes) {
		r.sharedRead++
		r.partRead = 0
	}
}

// portion returns up to the capacity of buffer, which it fills only if the bytes do not lie together.
func (r *payloadReader) portion(buffer []byte) []byte {
	gathered := buffer[:0]
	for len(gathered) < cap(buffer) {
		part := r.next()
		part = part[:min(len(part), cap(buffer)-len(gathered))]
		if len(part) == 0 {
			break
		}
		r.pass(len(part))
		if len(gathered) == 0 && (len(part) == cap(buffer) || len(r.next()) == 0) {
			return part
		}
		gathered = append(gathered, part...)
	}
	return gathered
}
