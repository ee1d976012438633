package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/pipe"
)

// readerPollInterval is how often get looks whether the reader of its pipe has gone.
const readerPollInterval = 50 * time.Millisecond

// printer writes a stream's lines, and acks their messages.
type printer interface {
	// add takes a line without its line end, and waits while the output is behind. It reports false if the printer takes no more.
	add(line []byte, toAck *client.Delivery) bool
	// finish says that no line will be added, and abandon that none need be written.
	finish()
	abandon()
	// writeAll returns when all is written after finish, or at the first failure.
	writeAll() error
	// wasBusy reports whether there has been anything to print since the last call.
	wasBusy() bool
}

// output is standard output, and the kind of file that it is, which decides when a printed line is safe to ack.
type output struct {
	file *os.File
	// pipe is nil unless the output is a pipe. isRegular says that it is a file on a disk.
	pipe      *pipe.Pipe
	isRegular bool
	inPipe    *inPipe
}

func openOutput() (output, error) {
	var to *pipe.Pipe
	info, err := os.Stdout.Stat()
	if err == nil {
		to, err = pipe.Of(os.Stdout, info.Mode())
	}
	if err != nil {
		return output{}, fmt.Errorf("cannot examine standard output: %w", err)
	}
	return output{file: os.Stdout, pipe: to, isRegular: info.Mode().IsRegular(), inPipe: new(inPipe)}, nil
}

func (o output) close() {
	if o.pipe != nil {
		o.pipe.Close()
	}
}

// plainPrinter acks a message, if there is one to ack, as soon as its line is written.
func (o output) plainPrinter() printer { return newPagePrinter(o.file, nil) }

// safePrinter acks a message when a pipe's reader has taken its line, or when the line is on the disk.
func (o output) safePrinter() printer {
	switch {
	case o.pipe != nil:
		return newPipePrinter(o)
	case o.isRegular:
		return newPagePrinter(o.file, o.sync)
	}
	return o.plainPrinter()
}

func (o output) sync() error {
	// EINVAL is how a file system says that it has no way to sync.
	if err := o.file.Sync(); !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

// whenClosed calls do, from another goroutine, if the reader of a pipe goes before ctx ends.
func (o output) whenClosed(ctx context.Context, do func()) {
	if o.pipe == nil {
		return
	}
	go func() {
		for !o.pipe.IsClosed() {
			if !pause(ctx, readerPollInterval) {
				return
			}
		}
		do()
	}()
}

// isReaderGone reports whether an error only says that the output's reader wants no more.
func (o output) isReaderGone(err error) bool {
	return errors.Is(err, syscall.EPIPE) || o.pipe != nil && errors.Is(err, syscall.ECONNRESET)
}
