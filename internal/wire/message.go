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
	// Extension is carried by every hop, and read only by clients.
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

func appendSized[T string | []byte](b []byte, value T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(value))), value...)
}

// cutSized caps the value's capacity, so that appending to a view never writes into its neighbour.
func cutSized(b []byte) (value, rest []byte, ok bool) {
	size, n := binary.Uvarint(b)
	if n <= 0 || size > uint64(len(b)-n) {
		return nil, nil, false
	}
	end := n + int(size)
	return b[n:end:end], b[end:], true
}
