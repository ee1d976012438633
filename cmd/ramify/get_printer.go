package main

import (
	"io"
	"sync"

	"github.com/ramify-mq/ramify/client"
)

const (
	// pageBytes is what may gather while a write is under way. One line may exceed it.
	pageBytes = 64 << 10
	// atomicWriteBytes is what a pipe on Linux takes whole or not at all. Writes of whole lines within it mean that
	// a get which ends while it is blocked leaves no half line behind, and has acked all that it printed.
	atomicWriteBytes = 4 << 10
)

// printer writes lines, and acks each message when its line is written. No line waits for a later one:
// lines gather only while earlier ones are being written.
type printer struct {
	output io.Writer

	mu      sync.Mutex
	changed sync.Cond
	next    page
	// finished says that no line will be added, and abandoned that none will be written.
	finished, abandoned bool
	// writing is true while a page is out, and wrote from then until wasBusy is called.
	writing, wrote bool
}

type page struct {
	text  []byte
	lines []pageLine
}

type pageLine struct {
	// end is its place in the page's text.
	end int
	// toAck may be nil.
	toAck *client.Delivery
}

func newPrinter(output io.Writer) *printer {
	p := &printer{output: output}
	p.changed.L = &p.mu
	return p
}

// add copies a line, and waits for room. It reports false if the printer takes no more.
func (p *printer) add(line []byte, toAck *client.Delivery) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.next.text) >= pageBytes && !p.abandoned {
		p.changed.Wait()
	}
	if p.abandoned {
		return false
	}
	p.next.text = append(append(p.next.text, line...), '\n')
	p.next.lines = append(p.next.lines, pageLine{len(p.next.text), toAck})
	p.changed.Broadcast()
	return true
}

func (p *printer) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished = true
	p.changed.Broadcast()
}

func (p *printer) abandon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.abandoned = true
	p.changed.Broadcast()
}

func (p *printer) isAbandoned() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.abandoned
}

// wasBusy reports whether there has been anything to print since the last call.
func (p *printer) wasBusy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	busy := p.wrote || p.writing || len(p.next.lines) > 0
	p.wrote = false
	return busy
}

// writeAll returns when all is written after finish, at abandon, or at the first failure.
func (p *printer) writeAll() error {
	var current page
	for p.turn(&current) {
		if err := p.write(current); err != nil {
			return err
		}
	}
	return nil
}

// turn swaps a page that has been written for the next, and reports false if there will be none.
func (p *printer) turn(current *page) bool {
	clear(current.lines)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wrote, p.writing = p.wrote || p.writing, false
	for len(p.next.lines) == 0 && !p.finished && !p.abandoned {
		p.changed.Wait()
	}
	*current, p.next = p.next, page{current.text[:0], current.lines[:0]}
	p.writing = len(current.lines) > 0 && !p.abandoned
	p.changed.Broadcast()
	return p.writing
}

func (p *printer) write(current page) error {
	for start, rest := 0, current.lines; len(rest) > 0 && !p.isAbandoned(); {
		count := 1
		for count < len(rest) && rest[count].end-start <= atomicWriteBytes {
			count++
		}
		written, err := p.output.Write(current.text[start:rest[count-1].end])
		start += written
		for _, line := range rest[:count] {
			if line.toAck != nil && line.end <= start {
				line.toAck.Ack()
			}
		}
		if err != nil {
			return err
		}
		rest = rest[count:]
	}
	return nil
}
