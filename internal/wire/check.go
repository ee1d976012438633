package wire

import (
	"errors"

	"github.com/ramify-mq/ramify/internal/model"
)

// ErrMalformed is bytes that break the protocol. It closes the link that they came on.
var ErrMalformed = errors.New("malformed frame")

// CheckMessage returns an error if a message breaks a limit of the protocol or a rule of the domain.
func CheckMessage(d *model.Domain, m *Message) error {
	switch {
	case m.Urgent && d.Mode == model.Broadcast:
		return model.Errorf(model.CodeInvalid, "a broadcast cannot be urgent, since no message waits in domain %s", d.Name)
	case m.Urgent && d.Ordered:
		return model.Errorf(model.CodeInvalid, "domain %s is ordered, so no message may go before another: put it without --urgent", d.Name)
	}
	return m.Check(d.MaxMessageSize)
}

// CheckBatch makes sure that a batch is count well-formed messages that the domain takes, or returns ErrMalformed or an Error.
// A batch is plain if none of its messages has an ID or is urgent.
func CheckBatch(d *model.Domain, batch []byte, count int) (plain bool, err error) {
	var m Message
	plain, bodyBytes := true, 0
	for range count {
		var ok bool
		if batch, ok = m.Decode(batch); !ok {
			return false, ErrMalformed
		}
		if err == nil {
			err = CheckMessage(d, &m)
		}
		// A client undoes a whole batch of a broadcast at once, so compression must not make a batch mean more than one can hold.
		bodyBytes += m.BodySize()
		if bodyBytes > MaxBatchBytes {
			return false, ErrMalformed
		}
		plain = plain && !m.Urgent && len(m.ID) == 0
	}
	if len(batch) > 0 || count == 0 {
		return false, ErrMalformed
	}
	return plain, err
}
