package edge

import (
	"context"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

// Listener is a plain listener of docs/websocket.md, in msgpack. It keeps its cursor from one connection to the next.
type Listener struct {
	Token, Queue string

	socket *Socket
	cursor string
	live   bool
}

type frame struct {
	Op       string `msgpack:"op"`
	Code     string `msgpack:"code"`
	Message  string `msgpack:"message"`
	Live     bool   `msgpack:"live"`
	Cursor   string `msgpack:"cursor"`
	Messages []struct {
		Body   []byte `msgpack:"body"`
		Cursor string `msgpack:"cursor"`
	} `msgpack:"messages"`
}

// Listen connects, and waits until the subscriber is live. Nothing may be put meanwhile. The connection lasts until ctx ends.
func (l *Listener) Listen(ctx context.Context, at Endpoint) error {
	err := l.connect(ctx, at)
	for err == nil && !l.live {
		err = l.step(nil)
	}
	return err
}

// connect asks to listen from the cursor, and waits only for the welcome.
func (l *Listener) connect(ctx context.Context, at Endpoint) (err error) {
	l.live = false
	if l.socket, err = at.Dial(ctx, "ramify.msgpack"); err != nil {
		return err
	}
	listen := map[string]any{"op": "listen", "id": 1, "queue": l.Queue}
	if l.cursor != "" {
		listen["from"] = l.cursor
	}
	for _, request := range []map[string]any{{"op": "hello", "token": l.Token}, listen} {
		payload, _ := msgpack.Marshal(request)
		// A server that has refused the connection says why in the frame that is read next.
		_ = l.socket.Send(payload)
	}
	err = l.step(nil)
	l.socket.Greeted()
	return err
}

// Loop counts what comes until the connection ends. It is for Follow.
func (l *Listener) Loop(tally func() *load.Tally) (err error) {
	for err == nil {
		err = l.step(tally)
	}
	return err
}

// step takes one frame. Without a tally, a message or a gap is an error. Any error closes the connection.
func (l *Listener) step(tally func() *load.Tally) error {
	var f frame
	payload, err := l.socket.Receive()
	if err == nil {
		err = msgpack.Unmarshal(payload, &f)
	}
	if f.Op == "error" || tally == nil && (f.Op == "messages" || f.Op == "gap") {
		err = fmt.Errorf("the server sent the frame %q: %s %s", f.Op, f.Code, f.Message)
	}
	if err != nil {
		l.socket.Close()
		return err
	}
	for _, m := range f.Messages {
		tally().Delivered(m.Body)
		l.cursor = m.Cursor
	}
	if f.Op == "gap" {
		tally().Gap()
	}
	if f.Op == "gap" || f.Op == "live" {
		l.live = f.Live
	}
	if f.Cursor != "" {
		l.cursor = f.Cursor
	}
	return nil
}
