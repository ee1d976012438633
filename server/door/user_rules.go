package door

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
)

// These are the rules that hold for an end user beside its grants. Each lets any other token pass.

// admitUserPuts holds messages to the issuer's limits, and gives their IDs to the user alone. It counts them only if it admits them all.
func (t *Token) admitUserPuts(messages []driver.Message) error {
	if !t.IsEndUser() {
		return nil
	}
	for i := range messages {
		if err := t.checkUserMessage(&messages[i]); err != nil {
			return &driver.MessageError{Index: i, Err: err}
		}
		messages[i].IDOwner = t.Owner()
		// Its time has passed here, and must not count at a primary whose clock is behind.
		messages[i].NotBefore = time.Time{}
	}
	if t.user.puts.AllowN(time.Now(), len(messages)) {
		return nil
	}
	issuer := t.issuer()
	burst, remedy := burstSeconds*issuer.MaxPutRate, "slow down"
	if len(messages) > burst {
		remedy = "send fewer at a time"
	}
	return leaf.Refusal(model.CodeLimit, "a user of issuer %s may put %d messages a second, and %d at once: %s, or raise its --max-put-rate",
		issuer.Name, issuer.MaxPutRate, burst, remedy)
}

func (t *Token) checkUserMessage(m *driver.Message) error {
	// Scheduled messages would let a user save its rate up for one moment, and act long after it has been shut out.
	if m.Delay != 0 || m.NotBefore.After(time.Now()) {
		return leaf.Refusal(model.CodeForbidden, "an end user's token may not schedule a message: put it without a delay or a time, or have your backend schedule it")
	}
	props, err := driver.EncodeProps(nil, m.Props)
	if err != nil {
		return err
	}
	if issuer := t.issuer(); max(len(m.Body), len(props)) > issuer.MaxMessageSize {
		return leaf.Refusal(model.CodeTooLarge, "the message is too large: its body has %d bytes and its properties %d, and the --max-message-size of issuer %s allows %d for each",
			len(m.Body), len(props), issuer.Name, issuer.MaxMessageSize)
	}
	return nil
}

// refuseUserRoster keeps an end user from naming a roster. The grant of its stream covers it, but only so that a door can count there.
func (t *Token) refuseUserRoster(name string) *model.Error {
	if t.IsEndUser() && model.GrantingQueue(name) != name {
		return model.Errorf(model.CodeForbidden, "%s is where the Redis doors count subscribers, and an end user's token may not use it", name)
	}
	return nil
}

func (t *Token) checkUserListener(options *driver.ListenOptions) error {
	if t.IsEndUser() && options.Coherent && !t.issuer().Coherent {
		return leaf.Refusal(model.CodeForbidden, "the users of issuer %s may not be coherent, since that can delay writers: add the issuer with --coherent", t.issuer().Name)
	}
	return nil
}

// connectFor returns the doors' connection for the use of a queue that is granted. That use would make the queue if it is new,
// so this first refuses one that does not exist and that the token may not make.
func (t *Token) connectFor(ctx context.Context, queue string) (*driver.Conn, error) {
	conn, err := t.broker.connect(ctx)
	if err != nil || !t.IsEndUser() {
		return conn, err
	}
	name, _, _ := model.ParseQueueName(queue) // The grant was checked with this name.
	// A put never makes a reply queue.
	if model.IsReplyQueue(name) || t.caller.Grants.MayMake(name) {
		return conn, nil
	}
	exists, err := conn.HasQueue(ctx, name)
	if err != nil {
		return nil, err
	}
	if !exists {
		return nil, leaf.Refusal(model.CodeForbidden, "there is no queue %s, and an end user's token makes only a queue that one of its grants names in full", name)
	}
	return conn, nil
}
