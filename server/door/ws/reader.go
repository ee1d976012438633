package ws

import (
	"cmp"
	"errors"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gobwas/ws"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/server/door"
)

const (
	// firstBytes is the most that a frame's announced length alone is given.
	firstBytes = 4 << 10
	// A fragment of at least usefulFragment does not count as a frame of its own.
	usefulFragment = 1 << 10
)

var (
	errClosedByClient = errors.New("the client has closed the connection")
	errNoHello        = door.Refuse(door.CodeTooSlow, `the client did not say {"op":"hello","token":TOKEN} in time`)
	errUnfinished     = door.Refuse(door.CodeTooSlow, "the client did not finish a frame in time")
)

// reader cuts a connection's input into frames. It belongs to the goroutine in conn.serve.
type reader struct {
	conn *conn
	// small is the only buffer. It takes the short frames of an idle connection, and the headers of others.
	small  [128]byte
	unread []byte
	// limit is the size of the largest frame.
	limit int
	// helloBy is zero once the client has been welcomed.
	helloBy time.Time
	// begun is when the door first had to wait for more of the present frame, or zero. arrived counts that frame's bytes.
	// reassured is when the client was last told meanwhile that the server is alive.
	begun, reassured time.Time
	arrived          int
	upload           upload
}

func (r *reader) welcomed() { r.helloBy = time.Time{} }

// await blocks until a frame has begun.
func (r *reader) await() (err error) {
	if len(r.unread) == 0 && !r.helloBy.IsZero() {
		r.begun = time.Now()
		err = r.setDeadline(r.helloBy)
	} else if !r.begun.IsZero() {
		r.begun = time.Time{}
		err = r.setDeadline(time.Time{})
	}
	if err == nil && len(r.unread) == 0 {
		err = r.fill()
	}
	r.arrived, r.reassured = 0, time.Time{}
	return cmp.Or(r.explain(err), r.conn.life.Err())
}

// setDeadline must not undo the interruption of a connection that has ended.
func (r *reader) setDeadline(deadline time.Time) error {
	_ = r.conn.socket.tcp.SetReadDeadline(deadline)
	return r.conn.life.Err()
}

func (r *reader) fill() error {
	count, err := r.conn.socket.stream.Read(r.small[:])
	r.unread = r.small[:count]
	r.conn.heartbeat.heard()
	if count > 0 {
		return nil
	}
	return err
}

func (r *reader) explain(err error) error {
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case !r.helloBy.IsZero():
		return errNoHello
	}
	return errUnfinished
}

// Read gives more of a frame that has begun.
func (r *reader) Read(into []byte) (count int, err error) {
	switch {
	case len(r.unread) > 0:
	case len(into) >= len(r.small):
		return r.readInTime(into)
	default:
		count, err = r.readInTime(r.small[:])
		r.unread = r.small[:count]
	}
	count = copy(into, r.unread)
	r.unread = r.unread[count:]
	return count, err
}

// readInTime reads from the socket, and holds the client to the time that it has for its frame.
func (r *reader) readInTime(into []byte) (int, error) {
	c := r.conn
	r.begun = cmp.Or(r.begun, time.Now())
	earned := time.Duration(r.arrived) * time.Second / budget.SlowestUpload
	end := cmp.Or(r.helloBy, r.begun.Add(c.door.FrameTime+earned))
	for {
		if err := r.setDeadline(time.Now().Add(min(time.Until(end), uploadPause))); err != nil {
			return 0, err
		}
		count, err := c.socket.stream.Read(into)
		if count > 0 {
			r.arrived += count
			c.heartbeat.heard()
			r.reassure()
			return count, nil
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) || r.upload.inDemand() || time.Until(end) <= 0 {
			return 0, r.explain(err)
		}
	}
}

// reassure tells a client now and then that the server is alive, since its own pings wait behind its frame.
func (r *reader) reassure() {
	if r.upload.pool != nil && time.Since(cmp.Or(r.reassured, r.begun)) > r.conn.heartbeat.timeout/3 {
		r.reassured = time.Now()
		r.conn.pong()
	}
}

// next returns the payload of a frame, put together from its fragments, or nil after one of WebSocket's own. The caller ends its upload.
func (r *reader) next() (payload []byte, err error) {
	for state := ws.StateServerSide; ; {
		header, err := r.nextHeader(state)
		if err != nil {
			return nil, err
		}
		if header.OpCode.IsControl() {
			if err := r.control(header); err != nil || !state.Fragmented() {
				return nil, err
			}
			continue
		}
		if header.Length > int64(r.limit-len(payload)) {
			return nil, door.Refuse(door.CodeTooLarge, "the frame is larger than %s, which is the limit", humanize.IBytes(uint64(r.limit)))
		}
		start := len(payload)
		if payload, err = r.readMore(payload, header); err != nil {
			return nil, err
		}
		ws.Cipher(payload[start:], header.Mask, 0)
		if header.Fin {
			return payload, nil
		}
		state |= ws.StateFragmented
		if header.Length >= usefulFragment {
			r.conn.refund()
		}
	}
}

func (r *reader) nextHeader(state ws.State) (ws.Header, error) {
	header, err := ws.ReadHeader(r)
	if err == nil {
		err = ws.CheckHeader(header, state)
	}
	if _, broken := errors.AsType[ws.ProtocolError](err); broken || errors.Is(err, ws.ErrHeaderLengthMSB) {
		return header, door.Refuse(door.CodeInvalid, "that is no frame of a WebSocket: %v", err)
	}
	if err != nil {
		return header, err
	}
	if format := r.conn.format; header.OpCode.IsData() && header.OpCode != ws.OpContinuation && header.OpCode != format.opCode() {
		return header, door.Refuse(door.CodeInvalid, "send text frames with the subprotocol %s, and binary ones with %s", jsonProtocol, msgpackProtocol)
	}
	return header, r.conn.spend(1)
}

func (r *reader) control(header ws.Header) error {
	body := make([]byte, header.Length)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	switch header.OpCode {
	case ws.OpClose:
		return errClosedByClient
	case ws.OpPing:
		ws.Cipher(body, header.Mask, 0)
		r.conn.out.addWhole(ws.MustCompileFrame(ws.NewPongFrame(body)))
	}
	return nil
}

// readMore appends a fragment. It allocates only as bytes come, so that a length which is merely announced costs nothing.
func (r *reader) readMore(payload []byte, header ws.Header) ([]byte, error) {
	end := len(payload) + int(header.Length)
	// Only the last fragment shows how large the frame is.
	whole := end
	if !header.Fin {
		whole = r.limit
		if end <= usualUpload && r.conn.user.allowance != &endUserAllowance {
			whole = min(whole, usualUpload)
		}
	}
	for len(payload) < end || payload == nil {
		if len(payload) == cap(payload) {
			size := min(whole, max(firstBytes, 4*len(payload)))
			since := time.Now()
			if err := r.upload.reserve(r.conn, size, whole); err != nil {
				return nil, err
			}
			if !r.begun.IsZero() {
				r.begun = r.begun.Add(time.Since(since))
			}
			r.upload.grow(&r.conn.door.uploads, size)
			payload = append(make([]byte, 0, size), payload...)
		}
		count, err := io.ReadFull(r, payload[len(payload):min(end, cap(payload))])
		if err != nil {
			return nil, err
		}
		payload = payload[:len(payload)+count]
	}
	return payload, nil
}
