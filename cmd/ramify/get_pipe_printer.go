package main

import (
	"bytes"
	"context"
	"sync/atomic"

	"github.com/ramify-mq/ramify/client"
)

// pipePrinter acks each message when the reader of a pipe has taken it. The pipe never has more than one message,
// because a reader such as head takes all that is there, and discards what it does not want.
//
// It gathers nothing, so that what a hung reader has not been offered can go to another consumer.
type pipePrinter struct {
	output
	// waiting is the context of each wait for the reader. It ends at abandon.
	waiting     context.Context
	stopWaiting context.CancelFunc
	text        []byte

	// err may be read once finished is closed.
	err      error
	finished chan struct{}
	// writing is true during add, and wrote from then until wasBusy is called.
	writing, wrote atomic.Bool
}

func newPipePrinter(to output) *pipePrinter {
	p := &pipePrinter{output: to, finished: make(chan struct{})}
	p.waiting, p.stopWaiting = context.WithCancel(context.Background())
	return p
}

func (p *pipePrinter) add(line []byte, toAck *client.Delivery) bool {
	p.writing.Store(true)
	p.inPipe.set(toAck.Offset)
	p.err = p.handOver(line)
	p.wrote.Store(true)
	p.writing.Store(false)
	if p.err == nil {
		toAck.Ack()
	}
	return p.err == nil
}

// handOver returns when the reader has taken a message. Of a body with several lines, the last goes by itself,
// so that a reader which stops before it has not taken the message.
func (p *pipePrinter) handOver(line []byte) error {
	p.text = append(append(p.text[:0], line...), '\n')
	lastLine := bytes.LastIndexByte(bytes.TrimRight(line, "\n"), '\n') + 1
	// Something else may have written to the pipe, as standard error does after 2>&1.
	if err := p.pipe.AwaitEmpty(p.waiting); err != nil {
		return err
	}
	if lastLine > 0 {
		if err := p.writeAndWait(p.text[:lastLine]); err != nil {
			return err
		}
	}
	return p.writeAndWait(p.text[lastLine:])
}

func (p *pipePrinter) writeAndWait(text []byte) error {
	if _, err := p.file.Write(text); err != nil {
		return err
	}
	return p.pipe.AwaitEmpty(p.waiting)
}

func (p *pipePrinter) finish()  { close(p.finished) }
func (p *pipePrinter) abandon() { p.stopWaiting() }

func (p *pipePrinter) wasBusy() bool {
	writing := p.writing.Load()
	wrote := p.wrote.Swap(false)
	return writing || wrote
}

func (p *pipePrinter) writeAll() error {
	<-p.finished
	return p.err
}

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
