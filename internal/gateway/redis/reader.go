package redis

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// lineBytes bounds an inline command, and is all that an idle connection holds.
	lineBytes = 16 << 10
	// freeBytes of a command are outside the budget, and are all that a stranger may send in one.
	freeBytes       = 16 << 10
	maxCommandBytes = wire.MaxBodyBytes + freeBytes
	// argumentCost is charged for each argument beside its bytes.
	argumentCost = 32
	// slowestRate, in bytes a second, earns a large command more time as it arrives.
	slowestRate = 256 << 10
)

// protocolError is input after which the connection cannot go on.
type protocolError string

func (e protocolError) Error() string { return "Protocol error: " + string(e) }

// reader reads commands. It is not redcon's, whose buffer doubles for as long as a command stays unfinished.
type reader struct {
	source source
	buffer *bufio.Reader
	life   context.Context
	// limit is Limits.CommandBytes.
	limit   int
	account *budget.Account
	// size is what the present command costs. charged is nil until that is more than freeBytes.
	size    int
	charged *budget.Block
	args    [][]byte
	small   []byte
}

// source sets a deadline only when it must wait, so a command that is already buffered costs no look at the clock.
type source struct {
	net.Conn
	patience time.Duration
	// strangerUntil is zero once a token has been shown.
	strangerUntil time.Time
	inCommand     bool
	due, set      time.Time
}

func (s *source) Read(into []byte) (int, error) {
	if s.inCommand && s.due.IsZero() {
		s.due = time.Now().Add(s.patience)
	}
	deadline := s.due
	if !s.strangerUntil.IsZero() {
		deadline = s.strangerUntil
	}
	if !deadline.Equal(s.set) {
		s.set = deadline
		_ = s.SetReadDeadline(deadline)
	}
	n, err := s.Conn.Read(into)
	if s.inCommand {
		s.due = s.due.Add(time.Duration(n) * time.Second / slowestRate)
	}
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded):
	case s.strangerUntil.IsZero():
		err = protocolError(fmt.Sprintf("the command was not finished within %v", s.patience))
	default:
		err = protocolError(fmt.Sprintf("no token was shown within %v: send AUTH first", s.patience))
	}
	return n, err
}

func newReader(life context.Context, socket net.Conn, limits Limits, account *budget.Account) *reader {
	r := &reader{life: life, limit: limits.CommandBytes, account: account,
		source: source{Conn: socket, patience: limits.Patience, strangerUntil: time.Now().Add(limits.Patience)}}
	r.buffer = bufio.NewReaderSize(&r.source, lineBytes)
	return r
}

// next returns a command, which may be empty, and is valid until the next call.
func (r *reader) next() ([][]byte, error) {
	r.release()
	r.source.inCommand, r.source.due = false, time.Time{}
	first, err := r.buffer.Peek(1)
	if err != nil {
		return nil, err
	}
	if r.source.inCommand = true; first[0] != '*' {
		line, err := r.line()
		if err != nil {
			return nil, err
		}
		return splitInline(line)
	}
	count, err := r.length('*', "multibulk")
	if err != nil || count <= 0 {
		return nil, err
	}
	if err := r.charge(min(count, maxCommandBytes/argumentCost+1) * argumentCost); err != nil {
		return nil, err
	}
	for range count {
		arg, err := r.bulk()
		if err != nil {
			return nil, err
		}
		r.args = append(r.args, arg)
	}
	return r.args, nil
}

// release gives up the last command.
func (r *reader) release() {
	clear(r.args)
	if r.charged != nil {
		r.account.Drop(r.charged)
		r.args = nil
	}
	r.args, r.small, r.size, r.charged = r.args[:0], r.small[:0], 0, nil
}

func (r *reader) charge(size int) error {
	r.size += min(size, maxCommandBytes+1)
	switch {
	case r.size <= freeBytes:
		return nil
	case !r.source.strangerUntil.IsZero():
		return protocolError("a command before AUTH is limited to 16 KiB")
	case r.size > maxCommandBytes:
		return protocolError("a command is limited to 64 MiB")
	case r.size > r.limit+freeBytes:
		return protocolError(fmt.Sprintf("a command is limited to %d MiB here: raise --memory", r.limit>>20))
	}
	// The old charge goes first, or a command that is alone would be in its own way.
	r.account.Drop(r.charged)
	r.charged = nil
	block := budget.NewBlock(r.size)
	if !r.account.TryHold(block) && !r.awaitRoom(block) {
		return protocolError("the server's memory has had no room for this command: try again, or raise --memory")
	}
	r.charged = block
	return nil
}

// awaitRoom pushes back, since nothing is read meanwhile. That time is not the client's.
func (r *reader) awaitRoom(block *budget.Block) bool {
	ctx, cancel := context.WithTimeout(r.life, r.source.patience)
	defer cancel()
	r.source.due = time.Time{}
	return r.account.Await(ctx, block) == nil
}

func (r *reader) line() ([]byte, error) {
	line, err := r.buffer.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, protocolError("a line is limited to 16 KiB")
	} else if err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(line[:len(line)-1], []byte("\r")), nil
}

func (r *reader) length(mark byte, of string) (int, error) {
	line, err := r.line()
	if err != nil {
		return 0, err
	}
	if len(line) == 0 || line[0] != mark {
		return 0, protocolError(fmt.Sprintf("expected '%c', got %.1q", mark, line))
	}
	n, err := strconv.Atoi(string(line[1:]))
	if err != nil || n < 0 && mark == '$' {
		return 0, protocolError("invalid " + of + " length")
	}
	return n, nil
}

func (r *reader) bulk() ([]byte, error) {
	size, err := r.length('$', "bulk")
	if err == nil {
		err = r.charge(size)
	}
	if err != nil {
		return nil, err
	}
	var arg []byte
	if r.charged != nil {
		arg = make([]byte, size+2)
	} else {
		start := len(r.small)
		r.small = slices.Grow(r.small, size+2)[:start+size+2]
		arg = r.small[start:]
	}
	if _, err := io.ReadFull(r.buffer, arg); err != nil {
		return nil, err
	}
	if string(arg[size:]) != "\r\n" {
		return nil, protocolError("an argument is longer than its length says")
	}
	return arg[:size:size], nil
}
