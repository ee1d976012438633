package wire

import (
	"encoding/binary"
	"math/bits"

	"github.com/ramify-mq/ramify/internal/model"
)

// Message is one message of a batch. After Decode its fields are views into the batch. An empty field is absent.
//
// A batch is messages laid end to end, with no header, so any run of them is a batch too.
//
//	message: | size of the rest: uvarint | flags: 1 | fields | body |
//	field:   | size: uvarint | bytes |   topic, key, ID, reply queue, properties and extension, each if flagged
type Message struct {
	Topic, Key, ID, ReplyTo []byte
	Props                   Props
	Body                    []byte
	Urgent, Compressed      bool
	// Extension is carried unchanged by every hop.
	Extension Extension
}

const (
	flagTopic = 1 << iota
	flagKey
	flagID
	flagReplyTo
	flagProps
	flagExtension
	flagUrgent
	flagCompressed
)

func (m *Message) fields() [6][]byte {
	return [6][]byte{m.Topic, m.Key, m.ID, m.ReplyTo, m.Props, m.Extension}
}

// Append adds m to a batch.
func (m *Message) Append(batch []byte) []byte {
	fields := m.fields()
	size, flags := 1+len(m.Body), byte(0)
	for i, field := range &fields {
		if len(field) > 0 {
			flags |= 1 << i
			size += (bits.Len(uint(len(field)))+6)/7 + len(field)
		}
	}
	if m.Urgent {
		flags |= flagUrgent
	}
	if m.Compressed {
		flags |= flagCompressed
	}
	batch = append(binary.AppendUvarint(batch, uint64(size)), flags)
	for _, field := range &fields {
		if len(field) > 0 {
			batch = appendSized(batch, field)
		}
	}
	return append(batch, m.Body...)
}

// Decode reads the first message of a batch into m, and returns the others.
func (m *Message) Decode(batch []byte) (rest []byte, ok bool) {
	own, rest, ok := cutSized(batch)
	if !ok || len(own) == 0 {
		return nil, false
	}
	flags := own[0]
	own = own[1:]
	field := func(flag byte) (value []byte) {
		if flags&flag != 0 && ok {
			value, own, ok = cutSized(own)
		}
		return value
	}
	m.Topic, m.Key, m.ID, m.ReplyTo = field(flagTopic), field(flagKey), field(flagID), field(flagReplyTo)
	m.Props, m.Extension = field(flagProps), field(flagExtension)
	m.Body, m.Urgent, m.Compressed = own, flags&flagUrgent != 0, flags&flagCompressed != 0
	return rest, ok
}

// Check returns an error if m breaks a limit of the protocol, or if its body, uncompressed, is larger than maxBody.
func (m *Message) Check(maxBody int) error {
	switch size := m.BodySize(); {
	case size < 0:
		return errBadCompression
	case size > maxBody:
		return model.Errorf(model.CodeTooLarge, "the message is too large: its body has %d bytes, and the limit of its domain is %s",
			size, formatBytes(maxBody))
	case len(m.Topic) > MaxTopicBytes:
		return model.Errorf(model.CodeTooLarge, "the topic has %d bytes; the limit is 1 KiB", len(m.Topic))
	case len(m.Key) > MaxKeyBytes:
		return model.Errorf(model.CodeTooLarge, "the key has %d bytes; the limit is 1 KiB", len(m.Key))
	case len(m.ID) > MaxKeyBytes || len(m.ReplyTo) > MaxKeyBytes:
		return model.Errorf(model.CodeTooLarge, "a message's ID and reply queue are limited to 1 KiB each")
	case len(m.Extension) > maxExtensionBytes:
		return model.Errorf(model.CodeTooLarge, "what a later version has added to the message takes %d bytes; the limit is 64 KiB", len(m.Extension))
	}
	return m.Props.check()
}

// CheckMessage returns an error if a message breaks a limit of the protocol or a rule of the domain.
func CheckMessage(d *model.Domain, m *Message) error {
	switch {
	case m.Urgent && d.Mode == model.Broadcast:
		return model.Errorf(model.CodeInvalid, "a broadcast cannot be urgent, since no message waits in domain %s", d.Name)
	case m.Urgent && d.Mode.Followed():
		return model.Errorf(model.CodeInvalid, "subscribers get the messages of domain %s in order, so none can be urgent", d.Name)
	case d.Mode == model.State && len(m.Topic)+len(m.Key) == 0:
		return model.Errorf(model.CodeInvalid, "a message of domain %s must name its entry, and this one has neither a topic nor a key: give --key or --topic", d.Name)
	case d.Mode != model.State && d.Mode != "" && m.Deletes():
		return model.Errorf(model.CodeInvalid, "only a state queue has entries to delete, and the mode of domain %s is %s", d.Name, d.Mode)
	case !d.Mode.Acked() && d.Mode != "" && m.Scheduled():
		return model.Errorf(model.CodeInvalid, "only a priority or a fan-out queue can keep a message for later, and the mode of domain %s is %s", d.Name, d.Mode)
	case m.Urgent && d.Ordered:
		return model.Errorf(model.CodeInvalid, "domain %s is ordered, so no message may go before another: put it without --urgent", d.Name)
	}
	return m.Check(d.MaxMessageSize)
}

// CheckBatch makes sure that a batch is count well-formed messages that the domain takes, or returns ErrMalformed or an Error.
// A batch is plain if none of its messages has an ID, is urgent or is scheduled.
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
		plain = plain && !m.Urgent && len(m.ID) == 0 && !m.Scheduled()
	}
	if len(batch) > 0 || count == 0 {
		return false, ErrMalformed
	}
	return plain, err
}

// Extension is a message's rarer fields. A reader skips a tag that it does not know, and ignores the rest from any damage on.
//
//	field: | tag: 1 | size: uvarint | bytes |
type Extension []byte

// ExtensionTag names a field of an Extension.
type ExtensionTag byte

const (
	// TagEarlierQueues has a hash of the name of each queue that has stored the message before, 8 bytes for each.
	TagEarlierQueues ExtensionTag = iota + 1
	// TagShownID is the ID that receivers see, in a message that was put back under another.
	TagShownID
	// TagDelete marks a message that removes its entry from a state queue. Its value is one byte, which means nothing.
	TagDelete
	// TagNotBefore and TagDelay have the fields of a Schedule, each as a signed varint.
	TagNotBefore
	TagDelay
)

// With adds a field.
func (e Extension) With(tag ExtensionTag, value []byte) Extension {
	return appendSized(append(e, byte(tag)), value)
}

// Get returns a field, or nil.
func (e Extension) Get(tag ExtensionTag) []byte {
	for len(e) > 0 {
		value, rest, ok := cutSized(e[1:])
		if !ok || ExtensionTag(e[0]) == tag {
			return value
		}
		e = rest
	}
	return nil
}

// ShownID is the ID that receivers see.
func (m *Message) ShownID() []byte {
	if shown := m.Extension.Get(TagShownID); len(shown) > 0 {
		return shown
	}
	return m.ID
}

// Deleting adds TagDelete.
func (e Extension) Deleting() Extension { return e.With(TagDelete, []byte{1}) }

// Deletes reports whether the message removes its entry from a state queue.
func (m *Message) Deletes() bool { return len(m.Extension) > 0 && len(m.Extension.Get(TagDelete)) > 0 }
