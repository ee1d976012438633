package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/lines"
)

const (
	// maxOpenBatches bounds the batches whose receipts are awaited. The producer's buffer is usually full first.
	maxOpenBatches = 1024
	// receiptPatience is how long the puts in flight have, after a signal, before their outcome is unknown.
	receiptPatience = 5 * time.Second
)

var errInterrupted = errors.New("interrupted before the end of the input")

// source yields the text of each message, and then io.EOF.
type source interface {
	Next() ([]byte, error)
	// Number is that of the last line, or 0 if the source has no lines.
	Number() int
}

type parseFunc func(text []byte) (client.Message, error)

// wholeSource is an input that is one message.
type wholeSource struct {
	input io.Reader
	limit int
	taken bool
}

func (w *wholeSource) Number() int { return 0 }

func (w *wholeSource) Next() ([]byte, error) {
	if w.taken {
		return nil, io.EOF
	}
	w.taken = true
	text, err := io.ReadAll(io.LimitReader(w.input, int64(w.limit)+1))
	if len(text) > w.limit {
		return nil, fmt.Errorf("the message is too large: the limit of its domain is %s", sizeText(w.limit))
	}
	return text, err
}

// sentBatch is messages that share an outcome. It stands for them all, so the cost of waiting is for each batch.
type sentBatch struct {
	first client.Pending
	// line is that of the first, and before counts the messages of all earlier batches.
	line, before int
}

// sender puts a source's messages from a goroutine of its own, which may be blocked on its input for ever.
type sender struct {
	producer *client.Producer
	// batches is closed by end.
	batches chan sentBatch

	// mu is held for each put, so that none follows end. After end the fields do not change.
	mu        sync.Mutex
	taken     int
	lastBatch <-chan struct{}
	// cause is why no more was taken: io.EOF if that was all. causeLine is 0 if no line is to blame.
	cause     error
	causeLine int
}

// send puts all that from has, and returns at the first failure even if from is idle.
func send(interrupt context.Context, producer *client.Producer, from source, parse parseFunc) putOutcome {
	s := &sender{producer: producer, batches: make(chan sentBatch, maxOpenBatches)}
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
		} else {
			s.end(err, from.Number())
		}
	}()

	var outcome putOutcome
	progress := newPutProgress()
	defer progress.clear()
	for batch := range s.batches {
		if outcome.failure != nil {
			continue
		}
		progress.show(batch.before)
		receipt, err := batch.first.Wait(waiting)
		if err != nil {
			outcome.stored, outcome.failure, outcome.line = batch.before, err, batch.line
			stopTaking()
		} else {
			outcome.broadcast, outcome.subscribers = receipt.Broadcast, receipt.Subscribers
		}
	}
	switch {
	case errors.Is(outcome.failure, client.ErrOutcomeUnknown):
		outcome.unknown = s.taken - outcome.stored
	case outcome.failure != nil:
	case errors.Is(s.cause, io.EOF):
		outcome.stored = s.taken
	default:
		outcome.stored, outcome.failure, outcome.line = s.taken, s.cause, s.causeLine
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
		if err != nil && !errors.Is(err, lines.ErrGap) {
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
	if pending.Done() != s.lastBatch {
		s.lastBatch = pending.Done()
		s.batches <- sentBatch{first: pending, line: line, before: s.taken}
	}
	s.taken++
	return nil
}

// end keeps the first cause.
func (s *sender) end(cause error, line int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause == nil {
		s.cause, s.causeLine = cause, line
		close(s.batches)
	}
}
