package ws

import (
	"bytes"
	"encoding/json"
	"net"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/test/support/fuzzing"
	"github.com/vmihailenco/msgpack/v5"
)

var seedFrames = []map[string]any{
	{"op": "listen", "id": 1, "queue": "stream/s", "from": 7, "paced": true},
	{"op": "settle", "consumer": 1, "ack": []int{1, 2, 300}, "delay": 2.0},
	{"op": "put", "id": 2, "queue": "jobs", "messages": []map[string]any{
		{"body": "a", "topic": "t", "urgent": true, "tag": 1, "props": map[string]any{"n": -1 << 63, "f": 0.5, "s": "é", "b": true}}, {"key": "k", "delete": true}}},
}

// FuzzFrame reads any payload in every way that an op might. A message that is read must survive being written and read again.
func FuzzFrame(f *testing.F) {
	for _, seed := range seedFrames {
		text, _ := json.Marshal(seed)
		binary, _ := msgpack.Marshal(seed)
		f.Add(text, false)
		f.Add(binary, true)
	}
	f.Fuzz(func(t *testing.T, payload []byte, binary bool) {
		var format format = jsonFormat{}
		if binary {
			format = msgpackFormat{}
		}
		var messages []driver.Message
		fuzzing.WithinMemory(t, len(payload), func() {
			r := &request{format: format}
			if _, err := format.check(payload); err != nil || r.split(payload) != nil {
				return
			}
			for _, field := range r.fields {
				r.text(field.name)
				r.flag(field.name)
				r.integer(field.name, 0, maxID)
				r.tags(field.name)
			}
			r.from()
			p := new(put)
			_ = p.readMessages(r)
			messages = p.messages
		})
		for _, m := range messages {
			encoded := format.appendEvent(nil, &driver.Event{Message: m}, "")
			if _, err := format.check(encoded); err != nil {
				t.Fatalf("%q cannot be read again: %v", encoded, err)
			}
			back, err := format.message(encoded)
			if err != nil || !bytes.Equal(back.Body, m.Body) || back.Topic != m.Topic || back.Key != m.Key || back.ID != m.ID || len(back.Props) != len(m.Props) {
				t.Fatalf("%+v came back as %+v (%v)", m, back, err)
			}
		}
	})
}

// FuzzFraming cuts any bytes into frames.
func FuzzFraming(f *testing.F) {
	compile := func(frames ...ws.Frame) (all []byte) {
		for _, frame := range frames {
			all = append(all, ws.MustCompileFrame(ws.MaskFrame(frame))...)
		}
		return all
	}
	f.Add(compile(ws.NewTextFrame([]byte("{}")), ws.NewCloseFrame(nil)))
	f.Add(compile(ws.NewFrame(ws.OpText, false, make([]byte, 200)), ws.NewPingFrame([]byte("hi")), ws.NewFrame(ws.OpContinuation, true, nil)))
	f.Fuzz(func(t *testing.T, input []byte) {
		near, far := net.Pipe()
		far.Close()
		c := &conn{door: &Door{Config: Config{Limits: DefaultLimits}}, format: jsonFormat{}, life: t.Context(), socket: socket{stream: near, tcp: near}}
		c.user.allowance, c.out.ended, c.heartbeat.timeout = &serviceAllowance, true, time.Hour
		c.door.uploads.open(nil)
		c.in = reader{conn: c, unread: input, limit: DefaultLimits.FrameBytes}
		fuzzing.WithinMemory(t, len(input), func() {
			for read := 0; c.in.await() == nil; {
				payload, err := c.in.next()
				c.in.upload.end(&c.door.uploads)
				read += len(payload)
				if read > len(input) {
					t.Fatalf("%d bytes gave payloads of %d", len(input), read)
				}
				if err != nil {
					return
				}
			}
		})
	})
}
