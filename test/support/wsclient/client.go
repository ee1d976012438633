// Package wsclient is a plain client of the WebSocket door for tests. It knows frames, and nothing of what they mean.
package wsclient

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"github.com/vmihailenco/msgpack/v5"
)

// The subprotocols.
const (
	Msgpack = "ramify.msgpack"
	JSON    = "ramify.json"
)

// patience bounds each wait for a frame.
const patience = 30 * time.Second

// Frame is a frame, or a map inside one.
type Frame map[string]any

// Text is a field that is a string or binary, or "".
func (f Frame) Text(name string) string {
	if binary, ok := f[name].([]byte); ok {
		return string(binary)
	}
	text, _ := f[name].(string)
	return text
}

// Int is a field that is an integer, or 0.
func (f Frame) Int(name string) int64 {
	integer, _ := strconv.ParseInt(fmt.Sprint(f[name]), 10, 64)
	return integer
}

// List is a field that is a list of maps.
func (f Frame) List(name string) (list []Frame) {
	items, _ := f[name].([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		list = append(list, fields)
	}
	return list
}

// Client is one connection. Only Read and the methods that call it answer pings.
type Client struct {
	// Conn is for a test that writes bytes of its own.
	Conn   net.Conn
	t      testing.TB
	binary bool
	input  io.Reader
}

// Dial connects to the door of a listener such as http://127.0.0.1:8420, and sends nothing. The test's end closes the connection.
func Dial(t testing.TB, listener, subprotocol string, secure *tls.Config) *Client {
	t.Helper()
	dialer := ws.Dialer{Protocols: []string{subprotocol}, TLSConfig: secure, Timeout: patience}
	conn, buffered, _, err := dialer.Dial(t.Context(), "ws"+strings.TrimPrefix(listener, "http")+"/v1/ws")
	if err != nil {
		t.Fatalf("dial the WebSocket of %s: %v", listener, err)
	}
	t.Cleanup(func() { conn.Close() })
	if buffered == nil {
		buffered = bufio.NewReader(conn)
	}
	return &Client{Conn: conn, t: t, binary: subprotocol == Msgpack, input: buffered}
}

// Connect is Dial without TLS, and then a hello that must be welcomed.
func Connect(t testing.TB, listener, subprotocol, token string) *Client {
	t.Helper()
	c := Dial(t, listener, subprotocol, nil)
	c.Send(Frame{"op": "hello", "token": token})
	c.Expect("welcome")
	return c
}

// Send writes one frame.
func (c *Client) Send(frame Frame) {
	c.t.Helper()
	marshal, op := json.Marshal, ws.OpText
	if c.binary {
		marshal, op = msgpack.Marshal, ws.OpBinary
	}
	payload, err := marshal(frame)
	if err == nil {
		err = wsutil.WriteClientMessage(c.Conn, op, payload)
	}
	if err != nil {
		c.t.Fatalf("send %v: %v", frame["op"], err)
	}
}

// Read returns the next frame, or why there is none.
func (c *Client) Read() (frame Frame, err error) {
	_ = c.Conn.SetReadDeadline(time.Now().Add(patience))
	payload, _, err := wsutil.ReadServerData(struct {
		io.Reader
		io.Writer
	}{c.input, c.Conn})
	if err != nil {
		return nil, err
	}
	if c.binary {
		err = msgpack.Unmarshal(payload, &frame)
		return frame, err
	}
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber()
	err = decoder.Decode(&frame)
	return frame, err
}

// Next returns the next frame, and fails the test if there is none.
func (c *Client) Next() Frame {
	c.t.Helper()
	frame, err := c.Read()
	if err != nil {
		c.t.Fatalf("read a frame: %v", err)
	}
	return frame
}

// Expect returns the next frame, which must have that op.
func (c *Client) Expect(op string) Frame {
	c.t.Helper()
	frame := c.Next()
	// One may come unasked.
	for frame.Text("op") == "pong" && op != "pong" {
		frame = c.Next()
	}
	if frame.Text("op") != op {
		c.t.Fatalf("got %.500s, want %s", fmt.Sprint(frame), op)
	}
	return frame
}

// Call sends a frame, and returns the next, which must have that op.
func (c *Client) Call(frame Frame, op string) Frame {
	c.t.Helper()
	c.Send(frame)
	return c.Expect(op)
}
