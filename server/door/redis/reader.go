package redis

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door"
)

const (
	// lineBytes bounds an inline command, and is all that an idle connection holds.
	lineBytes = 16 << 10
	// freeBytes of a command are outside the budget, and are all that a stranger may send in one.
	freeBytes       = 16 << 10
	maxCommandBytes = wire.MaxBodyBytes + freeBytes
	// argumentCost is charged for each argument beside its bytes.
	argumentCost = 32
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
	limit int
	// tokenLimit is the largest command of the connection's token. Only an end user's is below maxCommandBytes.
	tokenLimit int
	// size is what the present command has announced, and taken is the memory that it has so far.
	size, taken int
	// charged is empty until taken is more than freeBytes.
	charged door.Charge
	args    [][]byte
	// small holds the arguments within the first freeBytes, and is used again for each command.
	small []byte
}

func newReader(life context.Context, socket net.Conn, limits Limits, account *budget.Account) *reader {
	r := &reader{life: life, limit: limits.CommandBytes, tokenLimit: maxCommandBytes, charged: door.Charge{Account: account},
		source: source{Conn: socket, patience: limits.Patience, strangerUntil: time.Now().Add(limits.Patience)}}
	r.buffer = bufio.NewReaderSize(&r.source, lineBytes)
	return r
}

// next returns a command, which may be empty, and is valid until the next call.
func (r *reader) next() ([][]byte, error) {
	r.release()
	if !r.source.inTransaction {
		r.source.inCommand = false
		r.source.due = time.Time{}
	}
	first, err := r.buffer.Peek(1)
	if err != nil {
		return nil, err
	}
	r.source.inCommand = true
	if first[0] != '*' {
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
	if err := r.announce(min(count, maxCommandBytes/argumentCost+1) * argumentCost); err != nil {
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
	if r.size > freeBytes {
		r.charged.Release()
		r.args = nil
	}
	r.args, r.small = r.args[:0], r.small[:0]
	r.size, r.taken = 0, 0
}

// announce holds a command to its limits. A length that is merely announced costs nothing.
func (r *reader) announce(size int) error {
	r.size += min(size, maxCommandBytes+1)
	switch {
	case r.size <= freeBytes:
		return nil
	case !r.source.strangerUntil.IsZero():
		return protocolError("a command before AUTH is limited to 16 KiB")
	case r.size > maxCommandBytes:
		return protocolError("a command is limited to 64 MiB")
	case r.size > r.tokenLimit:
		return protocolError(fmt.Sprintf("a command of this user is limited to %d KiB: send less, or raise its issuer's --max-message-size", r.tokenLimit>>10))
	case r.size > r.limit+freeBytes:
		return protocolError(fmt.Sprintf("a command is limited to %d MiB here: raise --memory", r.limit>>20))
	}
	return nil
}

// charge comes before more memory is taken.
func (r *reader) charge(more int) error {
	r.taken += more
	if r.taken <= freeBytes {
		return nil
	}
	if !r.resize(&r.charged, r.taken) {
		return protocolError("the server's memory has had no room for this command: try again, or raise --memory")
	}
	return nil
}

// resize waits if the budget has no room, and reports false if none comes in time. Nothing is read meanwhile,
// which slows the client down, so the command's time limit starts again afterwards.
func (r *reader) resize(charge *door.Charge, size int) bool {
	held := charge.Size()
	if charge.Resize(size) {
		return true
	}
	ctx, cancel := context.WithTimeout(r.life, r.source.patience)
	defer cancel()
	r.source.due = time.Time{}
	return charge.Await(ctx, size, held)
}

func (r *reader) line() ([]byte, error) {
	line, err := r.buffer.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, protocolError("a line is limited to 16 KiB")
	}
	if err != nil {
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
		err = r.announce(size)
	}
	if err != nil {
		return nil, err
	}
	var arg []byte
	if r.size > freeBytes {
		arg, err = r.readLarge(size + 2)
	} else {
		start := len(r.small)
		r.small = slices.Grow(r.small, size+2)[:start+size+2]
		arg = r.small[start:]
		r.taken += size + argumentCost
		_, err = io.ReadFull(r.buffer, arg)
	}
	if err != nil {
		return nil, err
	}
	if string(arg[size:]) != "\r\n" {
		return nil, protocolError("an argument is longer than its length says")
	}
	return arg[:size:size], nil
}

// readLarge takes memory for an argument as its bytes arrive.
func (r *reader) readLarge(whole int) (arg []byte, err error) {
	r.taken += argumentCost
	for err == nil && len(arg) < whole {
		arrived := len(arg)
		size := budget.NextSize(arrived+1, whole)
		if err := r.charge(size - arrived); err != nil {
			return nil, err
		}
		arg = append(make([]byte, 0, size), arg...)[:size]
		_, err = io.ReadFull(r.buffer, arg[arrived:])
	}
	return arg, err
}
