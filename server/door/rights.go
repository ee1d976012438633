package door

import (
	"time"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
)

// Narrow returns why the token may not listen to a queue with some options. Or else it confines them to the topics that are granted,
// and sets their Scope.
func (t *Token) Narrow(queue string, options *driver.ListenOptions) error {
	options.Token = t.caller.Token
	return t.CheckGet(queue)
}

// CheckConsume returns why the token may not consume from a queue now, or nil. The secret is that of a reply queue, and otherwise empty.
func (t *Token) CheckConsume(queue, secret string) error {
	return t.check(queue, func(name string) *model.Error { return t.caller.RefuseGet(name, secret) })
}

// CheckPut returns why the token may put nothing at all to a queue now, or nil.
func (t *Token) CheckPut(queue string) error { return t.check(queue, t.caller.Grants.RefusePut) }

// AdmitPuts returns why the token may not put some messages now, or nil. If one message is the cause, the error is a [driver.MessageError].
// Every door calls it once for all that it puts, replies included. It may change the messages.
func (t *Token) AdmitPuts(queue string, _ []driver.Message) error { return t.CheckPut(queue) }

// TimeLeft is how long the token will work unless it is revoked. It is 0 for one that never expires.
func (t *Token) TimeLeft() time.Duration {
	if t.caller.Expires.IsZero() {
		return 0
	}
	return t.timeLeft()
}
