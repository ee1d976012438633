package ws

import (
	"sync"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// packer appends msgpack to a slice, which cannot fail.
type packer struct {
	out     []byte
	encoder *msgpack.Encoder
	// mapAt is where the header of the map that is being written stands, and fields counts what has followed it.
	mapAt, fields int
}

var packers = sync.Pool{New: func() any {
	p := new(packer)
	p.encoder = msgpack.NewEncoder(p)
	p.encoder.SetCustomStructTag("json")
	p.encoder.UseCompactInts(true)
	return p
}}

func pack(out []byte) *packer {
	p := packers.Get().(*packer)
	p.out = out
	return p
}

// finish returns all that has been appended to.
func (p *packer) finish() []byte {
	out := p.out
	p.out = nil
	packers.Put(p)
	return out
}

func (p *packer) Write(bytes []byte) (int, error) {
	p.out = append(p.out, bytes...)
	return len(bytes), nil
}

func (p *packer) WriteByte(b byte) error {
	p.out = append(p.out, b)
	return nil
}

// packMap begins a map of at most 15 fields, whose header is one byte, and so can be set by each field.
func packMap(out []byte) *packer {
	p := pack(append(out, msgpcode.FixedMapLow))
	p.mapAt, p.fields = len(out), 0
	return p
}

// field writes a name, and returns the encoder for its value.
func (p *packer) field(name string) *msgpack.Encoder {
	p.fields++
	p.out[p.mapAt] = msgpcode.FixedMapLow | byte(p.fields)
	_ = p.encoder.EncodeString(name)
	return p.encoder
}

// text writes what is not UTF-8 as binary, since most decoders would fail at such a string, and with it at the whole frame.
func (p *packer) text(text string) {
	if utf8.ValidString(text) {
		_ = p.encoder.EncodeString(text)
	} else {
		p.binary([]byte(text))
	}
}

func (p *packer) binary(bytes []byte) {
	_ = p.encoder.EncodeBytesLen(len(bytes))
	p.out = append(p.out, bytes...)
}

// These write nothing for a value that is zero.

func (p *packer) textField(name, text string) {
	if text != "" {
		p.field(name)
		p.text(text)
	}
}

func (p *packer) countField(name string, count uint64) {
	if count != 0 {
		_ = p.field(name).EncodeUint(count)
	}
}

func (p *packer) flagField(name string, flag bool) {
	if flag {
		_ = p.field(name).EncodeBool(true)
	}
}

// message writes the fields that events and deliveries share. A delivery, which never has "delete", can have all 15 that packMap allows.
func (p *packer) message(at time.Time, m *driver.Message, replyTo string) {
	p.textField("time", at.UTC().Format(time.RFC3339Nano))
	p.textField("topic", m.Topic)
	p.textField("key", m.Key)
	p.textField("id", m.ID)
	p.textField("trail", m.Trail)
	p.flagField("urgent", m.Urgent)
	p.flagField("delete", m.Delete)
	if !m.NotBefore.IsZero() {
		p.textField("not_before", m.NotBefore.UTC().Format(time.RFC3339Nano))
	}
	p.textField("reply_to", replyTo)
	if len(m.Props) > 0 {
		_ = p.field("props").EncodeMapLen(len(m.Props))
	}
	for name, value := range m.Props {
		p.text(name)
		switch value := value.(type) {
		case string:
			p.text(value)
		case []byte:
			p.binary(value)
		default:
			_ = p.encoder.Encode(value)
		}
	}
	p.field("body")
	p.binary(m.Body)
}

func (msgpackFormat) opCode() ws.OpCode { return ws.OpBinary }

func (msgpackFormat) marshal(frame any) []byte {
	p := pack(nil)
	_ = p.encoder.Encode(frame)
	return p.finish()
}

func (msgpackFormat) beginMessages(out []byte, head messagesHead) []byte {
	p := packMap(out)
	p.textField("op", head.op)
	p.countField("id", head.id)
	p.countField("seq", head.seq)
	p.flagField("timed", head.timed)
	_ = p.field("messages").EncodeArrayLen(head.count)
	return p.finish()
}

func (msgpackFormat) endMessages(out []byte) []byte { return out }

func (msgpackFormat) separator() string { return "" }

func (msgpackFormat) appendEvent(out []byte, event *driver.Event, cursor string) []byte {
	p := packMap(out)
	if cursor != "" {
		_ = p.field("offset").EncodeUint(event.Offset)
		p.textField("cursor", cursor)
	}
	p.message(event.Time, &event.Message, replyToOf(&event.Message))
	return p.finish()
}

func (msgpackFormat) appendDelivery(out []byte, d *driver.Tagged, replyTo string) []byte {
	p := packMap(out)
	_ = p.field("offset").EncodeUint(d.Offset)
	p.countField("tag", d.Tag)
	p.countField("attempt", uint64(d.Attempt))
	p.countField("epoch", d.Epoch)
	p.textField("reason", d.Reason)
	p.message(d.Time, &d.Message, replyTo)
	return p.finish()
}

func (msgpackFormat) appendCursor(out, text []byte) []byte {
	p := pack(out)
	_ = p.encoder.EncodeString(string(text))
	return p.finish()
}
