package main

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// scriptedStream prints what it is sent.
type scriptedStream struct {
	lines chan string
	down  atomic.Bool
}

func (s *scriptedStream) Live() bool { return !s.down.Load() }

func (s *scriptedStream) copyTo(ctx context.Context, out printer) error {
	for {
		select {
		case line := <-s.lines:
			out.add([]byte(line), nil)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestIdleTimeRunsOnlyWhileLiveWithNothingToPrint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const idle = time.Second
		from := &scriptedStream{lines: make(chan string, 1)}
		printed, writer := io.Pipe()
		var ended atomic.Bool
		go func() {
			if err := printStream(t.Context(), from, output{}, newPagePrinter(writer, nil), idle); err != nil {
				t.Error(err)
			}
			ended.Store(true)
		}()
		goesOn := func(after time.Duration, why string) {
			time.Sleep(after)
			if ended.Load() {
				t.Fatalf("it ended although %s", why)
			}
		}
		read := func() {
			if _, err := printed.Read(make([]byte, 10)); err != nil {
				t.Fatal(err)
			}
		}

		from.down.Store(true)
		goesOn(5*idle, "it was not live")
		from.down.Store(false)
		from.lines <- "blocked"
		goesOn(5*idle, "its output was blocked")
		read()
		for range 5 {
			goesOn(idle*9/10, "messages kept coming")
			from.lines <- "more"
			read()
		}
		time.Sleep(2 * idle)
		if !ended.Load() {
			t.Error("it did not end when it was idle")
		}
	})
}
