package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/ramify-mq/ramify/client"
)

const (
	// pageBytes is how much text may gather while a write is under way. One line may exceed it.
	pageBytes = 64 << 10
	// syncedPageBytes takes its place when each page costs a sync.
	syncedPageBytes = 4 << 20
	// atomicWriteBytes is what a pipe on Linux takes whole or not at all. Writes of whole lines within it mean that
	// a get which ends while it is blocked leaves no half line behind, and has acked all that it printed.
	atomicWriteBytes = 4 << 10
)

// pagePrinter writes many lines at a time, and acks each message when its line is written. No line waits for a later one:
// lines gather only while earlier ones are being written.
type pagePrinter struct {
	output io.Writer
	// sync, unless it is nil, must succeed before what is written counts.
	sync      func() error
	pageBytes int

	mu      sync.Mutex
	changed sync.Cond
	next    page
	// finished says that no line will be added, and abandoned that none will be written.
	finished, abandoned bool
	// writing is true while a page is being written, and wrote from then until wasBusy is called.
	writing, wrote bool
}

// page is the lines that are written together.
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

func newPagePrinter(output io.Writer, sync func() error) *pagePrinter {
	p := &pagePrinter{output: output, sync: sync, pageBytes: pageBytes}
	if sync != nil {
		p.pageBytes = syncedPageBytes
	}
	p.changed.L = &p.mu
	return p
}

func (p *pagePrinter) add(line []byte, toAck *client.Delivery) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.next.text) >= p.pageBytes && !p.abandoned {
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

// flush waits until all that was added is written. It reports false if that will never be.
func (p *pagePrinter) flush() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for (p.writing || len(p.next.lines) > 0) && !p.abandoned {
		p.changed.Wait()
	}
	return !p.abandoned
}

// note prints a line on standard error, after all that was added. It counts as being busy.
func (p *pagePrinter) note(line string) bool {
	if !p.flush() {
		return false
	}
	fmt.Fprintln(os.Stderr, printable(line))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wrote = true
	return true
}

func (p *pagePrinter) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished = true
	p.changed.Broadcast()
}

func (p *pagePrinter) abandon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.abandoned = true
	p.changed.Broadcast()
}

func (p *pagePrinter) isAbandoned() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.abandoned
}

func (p *pagePrinter) wasBusy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	busy := p.wrote || p.writing || len(p.next.lines) > 0
	p.wrote = false
	return busy
}

func (p *pagePrinter) writeAll() error {
	var current page
	write := p.writeInPieces
	if p.sync != nil {
		write = p.writeAndSync
	}
	for p.nextPage(&current) {
		if err := write(current); err != nil {
			return err
		}
	}
	return nil
}

// nextPage swaps a page that has been written for the next, and reports false if there will be none.
func (p *pagePrinter) nextPage(current *page) bool {
	clear(current.lines)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wrote, p.writing = p.wrote || p.writing, false
	p.changed.Broadcast()
	for len(p.next.lines) == 0 && !p.finished && !p.abandoned {
		p.changed.Wait()
	}
	*current, p.next = p.next, page{current.text[:0], current.lines[:0]}
	p.writing = len(current.lines) > 0 && !p.abandoned
	p.changed.Broadcast()
	return p.writing
}

func (p *pagePrinter) writeInPieces(current page) error {
	for start, rest := 0, current.lines; len(rest) > 0 && !p.isAbandoned(); {
		count := 1
		for count < len(rest) && rest[count].end-start <= atomicWriteBytes {
			count++
		}
		written, err := p.output.Write(current.text[start:rest[count-1].end])
		start += written
		ackLines(rest[:count], start)
		if err != nil {
			return err
		}
		rest = rest[count:]
	}
	return nil
}

// writeAndSync acks the whole lines that it has written, even if the disk had no room for the rest.
func (p *pagePrinter) writeAndSync(current page) error {
	written, writeErr := p.output.Write(current.text)
	syncErr := p.sync()
	if syncErr == nil {
		ackLines(current.lines, written)
	}
	return cmp.Or(writeErr, syncErr)
}

// ackLines acks the lines that end within the first written bytes of their page.
func ackLines(lines []pageLine, written int) {
	for _, line := range lines {
		if line.toAck != nil && line.end <= written {
			line.toAck.Ack()
		}
	}
}
