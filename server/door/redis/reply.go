package redis

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ramify-mq/ramify/internal/leaf"
)

// protocol is 2 or 3.
type protocol int

// reply is encoded RESP. Its methods append.
type reply []byte

var okReply = reply("+OK\r\n")

func (r reply) head(mark byte, n int) reply {
	return append(strconv.AppendInt(append(r, mark), int64(n), 10), '\r', '\n')
}

func (r reply) number(n int) reply { return r.head(':', n) }
func (r reply) array(n int) reply  { return r.head('*', n) }

func (r reply) text(s string) reply  { return append(append(r.head('$', len(s)), s...), '\r', '\n') }
func (r reply) bytes(b []byte) reply { return append(append(r.head('$', len(b)), b...), '\r', '\n') }

func (r reply) null(p protocol) reply {
	if p == 2 {
		return append(r, "$-1\r\n"...)
	}
	return append(r, "_\r\n"...)
}

func (r reply) push(p protocol, n int) reply {
	if p == 2 {
		return r.array(n)
	}
	return r.head('>', n)
}

func (r reply) pairs(p protocol, n int) reply {
	if p == 2 {
		return r.array(2 * n)
	}
	return r.head('%', n)
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

// failure is an error, whose first word is its code. No text of a user's can end its line.
func failure(format string, args ...any) reply {
	return reply("-" + oneLine.Replace(fmt.Sprintf(format, args...)) + "\r\n")
}

// failureOf words an error that is no outage.
func failureOf(err error) reply {
	switch {
	case errors.Is(err, leaf.ErrUnauthorized):
		return failure("WRONGPASS %v", err)
	case errors.Is(err, leaf.ErrForbidden):
		return failure("NOPERM %v", err)
	}
	return failure("ERR %v", err)
}
