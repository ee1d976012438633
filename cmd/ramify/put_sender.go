package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

const (
	// maxOpenPuts bounds the puts whose receipts are awaited. It is what a producer can have in flight.
	maxOpenPuts = wire.MaxBatchesInFlight * wire.MaxBatchMessages
	// receiptPatience is how long the puts in flight have, after a signal, before their outcome is unknown.
	receiptPatience = 5 * time.Second
)

var (
	errInterrupted    = errors.New("interrupted before the end of the input")
	errLeftInItsQueue = errors.New("the queue has already had this --id, so the message from get was not stored, and stays in its own queue: " +
		"leave --id out, or give a new one")
)

type sentLine struct {
	client.Pending
	line int
	// barrier is set in the place of a put. It is sent the outcome so far, once all earlier puts have theirs.
	barrier chan<- putOutcome
}

// sender puts a source's messages from a goroutine of its own, which may be blocked on its input for ever.
type sender struct {
	producer *client.Producer
	// sent is closed by end.
	sent chan sentLine

	// mu is held for each put, so that none follows end. After end the fields do not change.
	mu    sync.Mutex
	taken int
	// cause is why no more was taken: io.EOF if that was all. causeLine is 0 if no line is to blame.
	cause     error
	causeLine int
}

// send puts all that from has, and returns at the first failure even if from is idle.
func (s *sender) send(interrupt context.Context, from source, parse parseFunc) putOutcome {
	taking, stopTaking := context.WithCancel(interrupt)
	defer stopTaking()
	waiting, stopWaiting := context.WithCancel(context.WithoutCancel(interrupt))
	defer stopWaiting()
	context.AfterFunc(taking, func() {
		time.AfterFunc(receiptPatience, stopWaiting)
		s.end(errInterrupted, 0)
	})
	go func() {
		err := s.putAll(taking, from, parse)
		if taking.Err() != nil {
			s.end(errInterrupted, 0)
		} else if errors.Is(err, errLeftInItsQueue) {
			s.end(errLeftInItsQueue, 0)
		} else {
			s.end(err, from.Number())
		}
	}()

	var outcome putOutcome
	progress := putProgress{enabled: isTerminal(os.Stderr) && !isTerminal(os.Stdin), last: time.Now()}
	defer progress.clear()
	for put := range s.sent {
		if put.barrier != nil {
			put.barrier <- outcome
		}
		if put.barrier != nil || outcome.failure != nil {
			continue
		}
		progress.show(outcome.stored)
		receipt, err := put.Wait(waiting)
		if err != nil {
			outcome.failure, outcome.line = err, put.line
			stopTaking()
			continue
		}
		outcome.broadcast, outcome.subscribers = receipt.Broadcast, receipt.Subscribers
		outcome.stored++
		if receipt.Duplicate {
			outcome.duplicates++
		}
	}
	switch {
	case errors.Is(outcome.failure, client.ErrOutcomeUnknown):
		outcome.unknown = s.taken - outcome.stored
	case outcome.failure == nil && !errors.Is(s.cause, io.EOF):
		outcome.failure, outcome.line = s.cause, s.causeLine
	}
	return outcome
}

func (s *sender) putAll(ctx context.Context, from source, parse parseFunc) error {
	for {
		text, err := from.Next()
		if err != nil {
			return err
		}
		m, err := parse(text)
		if err == nil {
			err = s.put(ctx, m, from.Number())
		}
		if err != nil && !errors.Is(err, jsonform.ErrGap) {
			return err
		}
	}
}

func (s *sender) put(ctx context.Context, m client.Message, line int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause != nil {
		return s.cause
	}
	pending, err := s.producer.PutAsync(ctx, m)
	if err != nil {
		return err
	}
	s.sent <- sentLine{Pending: pending, line: line}
	s.taken++
	return nil
}

// awaitStored blocks until all that was put so far is stored. With onlyNew, a duplicate is a failure.
func (s *sender) awaitStored(onlyNew bool) error {
	reached := make(chan putOutcome, 1)
	s.mu.Lock()
	cause := s.cause
	if cause == nil {
		s.sent <- sentLine{barrier: reached}
	}
	s.mu.Unlock()
	if cause != nil {
		return cause
	}
	outcome := <-reached
	if outcome.failure == nil && onlyNew && outcome.duplicates > 0 {
		return errLeftInItsQueue
	}
	return outcome.failure
}

// end keeps the first cause.
func (s *sender) end(cause error, line int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause == nil {
		s.cause, s.causeLine = cause, line
		close(s.sent)
	}
}

// putOutcome is what became of an input. Its first messages were stored, the next are unknown, and the rest were not.
type putOutcome struct {
	stored, unknown int
	// duplicates counts those of the stored that an earlier put had stored.
	duplicates int
	// failure is nil if all were stored. line is the first that was not, or 0.
	failure error
	line    int
	// broadcast and subscribers are from the last receipt that was looked at.
	broadcast   bool
	subscribers int
}

// report writes plain numbers, since a script may read them to go on from there.
func (o putOutcome) report(queue string) error {
	count := o.stored - o.duplicates
	messages := fmt.Sprintf("%d message%s", count, textIf(count != 1, "s"))
	summary := messages + " stored in " + queue
	if o.broadcast {
		summary = messages + " sent to " + queue + textIf(count == 1, ", for "+counted(o.subscribers, "subscriber"))
	}
	if o.duplicates > 0 {
		summary += fmt.Sprintf("; %d duplicate%s left out, which an earlier put had stored", o.duplicates, textIf(o.duplicates != 1, "s"))
	}
	if o.unknown > 0 {
		summary += fmt.Sprintf("; the outcome of the next %d is unknown", o.unknown)
	}
	switch {
	case o.failure == nil:
		fmt.Fprintln(os.Stderr, summary)
		return nil
	case o.line > 0:
		return fmt.Errorf("line %d: %w\n%s", o.line, o.failure, summary)
	}
	return fmt.Errorf("%w\n%s", o.failure, summary)
}
