package main

import "sync/atomic"

// inPipe names the message whose output waits in a pipe for its reader. What is in a pipe cannot be taken back, and to deliver
// the message again would only repeat it, so the ack timeout leaves it with this consumer. The consumer still counts as hung,
// and gives back what it has prefetched.
type inPipe struct {
	// offsetPlusOne is 0 while there is no such message.
	offsetPlusOne atomic.Uint64
}

func (p *inPipe) set(offset uint64)      { p.offsetPlusOne.Store(offset + 1) }
func (p *inPipe) clear()                 { p.offsetPlusOne.Store(0) }
func (p *inPipe) has(offset uint64) bool { return p.offsetPlusOne.Load() == offset+1 }
