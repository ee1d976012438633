package redis

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
)

// source is a connection's input, with its time limits. It sets a deadline only when it must wait, so a command that is
// already buffered costs no look at the clock.
type source struct {
	net.Conn
	patience time.Duration
	// strangerUntil is zero once a token has been shown.
	strangerUntil time.Time
	// inTransaction is set while a transaction holds a part of the memory budget. It is then timed like one command.
	inCommand, inTransaction bool
	due                      time.Time

	// mu guards the rest, which expectQuiet changes from another goroutine.
	mu sync.Mutex
	// set is the socket's deadline.
	set time.Time
	// between says that the latest read was for the start of a command.
	between, expectsQuiet bool
}

func (s *source) Read(into []byte) (int, error) {
	if s.inCommand && s.due.IsZero() {
		s.due = time.Now().Add(s.patience)
	}
	s.setDeadline()
	n, err := s.Conn.Read(into)
	if s.inCommand {
		// A large command earns more time as it arrives.
		s.due = s.due.Add(time.Duration(n) * time.Second / budget.SlowestUpload)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = s.timedOut()
	}
	return n, err
}

func (s *source) setDeadline() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.between = !s.inCommand
	switch {
	case s.between && s.expectsQuiet:
		s.waitUntil(time.Now().Add(quietTime))
	case !s.strangerUntil.IsZero():
		s.waitUntil(s.strangerUntil)
	default:
		s.waitUntil(s.due)
	}
}

func (s *source) waitUntil(deadline time.Time) {
	if !deadline.Equal(s.set) {
		s.set = deadline
		_ = s.SetReadDeadline(deadline)
	}
}

func (s *source) timedOut() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.between && s.expectsQuiet:
		return errQuiet
	case !s.strangerUntil.IsZero():
		return protocolError(fmt.Sprintf("no token was shown within %v: send AUTH first", s.patience))
	case s.inTransaction:
		return protocolError(fmt.Sprintf("the transaction was not finished within %v", s.patience))
	}
	return protocolError(fmt.Sprintf("the command was not finished within %v", s.patience))
}

// expectQuiet makes each wait for a new command end with errQuiet after quietTime, also the present one. Any goroutine may call it.
func (s *source) expectQuiet() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expectsQuiet = true
	if s.between {
		s.waitUntil(time.Now().Add(quietTime))
	}
}

// finish takes the deadline away for good. Read is not called after it.
func (s *source) finish() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.between = false
	s.waitUntil(time.Time{})
}
