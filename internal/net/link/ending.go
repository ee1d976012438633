package link

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"

	"github.com/ramify-mq/ramify/internal/net/transport"
)

// closedByPeer has the errors by which the transports say that the far end closed the connection.
var closedByPeer = []error{io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, syscall.ECONNRESET, syscall.EPIPE}

// Ending says why a link that this side dialled has ended, in words for a user. It is valid once the link has ended.
func (l *Link) Ending() string {
	if dismissal, ok := errors.AsType[transport.Dismissal](l.err); ok {
		return dismissal.Error()
	}
	// A door's callers know nothing of its connection in memory.
	server := "the server"
	if l.Transport() != transport.KindMemory {
		server += " at " + l.RemoteAddr()
	}
	if slices.ContainsFunc(closedByPeer, func(closed error) bool { return errors.Is(l.err, closed) }) {
		return server + " closed the connection"
	}
	return fmt.Sprintf("the connection to %s was lost: %v", server, l.err)
}

// endedError is the failure of a call whose link has ended.
type endedError struct{ link *Link }

func (e endedError) Error() string { return e.link.Ending() }
func (e endedError) Unwrap() error { return e.link.err }
