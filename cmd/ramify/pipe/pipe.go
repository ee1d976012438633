//go:build linux || darwin

// Package pipe tells the writer of a pipe whether its reader has taken what was written, and whether the reader has gone ([Pipe]).
// A write that succeeds says neither: it only means that the kernel had room.
// [Reader] is for the other end, as in "ramify get | ramify put": it leaves data in the pipe until that has been dealt with.
package pipe

import (
	"context"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// Unless the system wakes it sooner, a wait looks again after pauses that double between these bounds.
	shortestPause = 50 * time.Microsecond
	longestPause  = 50 * time.Millisecond
)

// Pipe is the writing end of a pipe or a FIFO, or on Linux of a Unix stream socket, which Node and ksh use as pipes.
// Its process must catch or ignore SIGPIPE.
type Pipe struct {
	// mu is held for each wait, so that Close does not undo what the wait relies on.
	mu  sync.Mutex
	end *writingEnd
}

// Of returns nil for a file of any other kind. The file stays the caller's, to write to and to close.
func Of(file *os.File, mode fs.FileMode) (*Pipe, error) {
	end, err := openEnd(int(file.Fd()), mode)
	if end == nil {
		return nil, err
	}
	return &Pipe{end: end}, nil
}

// Announce asks a [Reader] at the other end to take nothing until it has dealt with it, which makes that reader slower.
// Call it before the first write.
func (p *Pipe) Announce() { p.end.announce() }

// AwaitEmpty blocks until the reader has taken all that was written, even if it has gone since.
// The error is syscall.EPIPE if the reader went without taking it all, and that of ctx if ctx ends first.
func (p *Pipe) AwaitEmpty(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for pause := shortestPause; ctx.Err() == nil; {
		if empty, err := p.end.isEmpty(); empty || err != nil {
			return err
		}
		if p.end.isClosed() {
			// The reader may have taken the rest between the two looks.
			if empty, err := p.end.isEmpty(); empty || err != nil {
				return err
			}
			return syscall.EPIPE
		}
		p.end.awaitChange(pause)
		pause = min(2*pause, longestPause)
	}
	return ctx.Err()
}

// IsClosed reports whether the last reader has gone.
func (p *Pipe) IsClosed() bool { return p.end.isClosed() }

// Close leaves the pipe as it was found, for whoever writes to it next. The context of every wait must have ended.
func (p *Pipe) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end.close()
}
