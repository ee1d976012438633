package door

import (
	"cmp"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/topic"
	"github.com/ramify-mq/ramify/routing/filter"
)

// check returns why the token may not use a queue now, or nil. It is how every question about a queue begins.
func (t *Token) check(queue string, refuse func(wholeName string) *model.Error) error {
	if err := t.Err(); err != nil {
		return err
	}
	name, _, err := model.ParseQueueName(queue)
	if err != nil {
		return leaf.FromModel(err)
	}
	if refusal := cmp.Or(t.caller.RefuseQueues(), t.refuseUserRoster(name), refuse(name)); refusal != nil {
		return leaf.FromModel(refusal)
	}
	return nil
}

// GetTopics returns the topics that the token may listen to in a queue, or why it may read nothing there now.
func (t *Token) GetTopics(queue string) (granted topic.Set, err error) {
	err = t.check(queue, func(name string) (refusal *model.Error) {
		granted, refusal = t.caller.GetTopics(name, "")
		return refusal
	})
	return granted, err
}

// CheckGet returns why the token may read nothing at all of a queue now, or nil.
func (t *Token) CheckGet(queue string) error {
	_, err := t.GetTopics(queue)
	return err
}

// Narrow returns why the token may not listen to a queue with some options. Or else it confines them to the topics that are granted,
// and sets their Scope. A second call with the same grants changes nothing more.
func (t *Token) Narrow(queue string, options *driver.ListenOptions) error {
	granted, err := t.GetTopics(queue)
	if err != nil {
		return err
	}
	if err := t.checkUserListener(options); err != nil {
		return err
	}
	pattern, expression, err := filter.Confine(granted, queue, options.Topic, options.Filter)
	if err != nil {
		return leaf.FromModel(err)
	}
	options.Topic, options.Filter = pattern, expression
	options.Token = t.caller.Token
	options.Scope = granted.Scope()
	return nil
}

// CheckConsume returns why the token may not consume from a queue now, or nil. The secret is that of a reply queue, and otherwise empty.
func (t *Token) CheckConsume(queue, secret string) error {
	return t.check(queue, func(name string) *model.Error { return t.caller.RefuseConsume(name, secret) })
}

func (t *Token) putTopics(queue string) (granted topic.Set, err error) {
	err = t.check(queue, func(name string) (refusal *model.Error) {
		granted, refusal = t.caller.Grants.PutTopics(name)
		return refusal
	})
	return granted, err
}

// CheckPut returns why the token may put nothing at all to a queue now, or nil.
func (t *Token) CheckPut(queue string) error {
	_, err := t.putTopics(queue)
	return err
}

// AdmitPuts returns why the token may not put some messages now, or nil. If one message is the cause, the error is a [driver.MessageError].
// Every door calls it once for all that it puts, replies included. It may change the messages.
func (t *Token) AdmitPuts(queue string, messages []driver.Message) error {
	granted, err := t.putTopics(queue)
	if err != nil {
		return err
	}
	for i := range messages {
		m := &messages[i]
		refusal := model.RefuseTopic(granted, queue, []byte(m.Topic))
		if refusal == nil && m.ReplyTo.IsRequest() {
			refusal = t.caller.Grants.RefuseRequests()
		}
		if refusal != nil {
			return &driver.MessageError{Index: i, Err: leaf.FromModel(refusal)}
		}
	}
	return t.admitUserPuts(messages)
}

// TimeLeft is how long the token will work unless it is revoked. It is 0 for one that never expires.
func (t *Token) TimeLeft() time.Duration {
	if t.caller.Expires.IsZero() {
		return 0
	}
	return t.timeLeft()
}
