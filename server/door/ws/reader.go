package ws

import (
	"cmp"
	"context"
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
	// freeBytes of a frame are outside the budget while it arrives, so that large puts cannot keep a worker from settling.
	freeBytes = 16 << 10
	// firstBytes is the most that a frame's announced length alone is given.
	firstBytes = 4 << 10
	// A fragment of at least usefulFragment does not count as a frame of its own.
	usefulFragment = 1 << 10
)

var (
	errClosedByClient = errors.New("the client has closed the connection")
	errNoHello        = door.Refuse(door.CodeTooSlow, `the client did not say {"op":"hello","token":TOKEN} in time`)
	errUnfinished     = door.Refuse(door.CodeTooSlow, "the client did not finish a frame in time")
	errNoMemory       = door.Refuse(door.CodeLimit, "the server has no memory for the frame: try again, or raise --memory")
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
	begun   time.Time
	arrived int
	// upload is nil until the frame has outgrown freeBytes.
	upload *upload
}

// upload lets the budget evict a client that has stopped in the middle of a large frame.
type upload struct {
	account *budget.Account
	// reassuredAt is when the client was last told that the server is alive, since its own pings wait behind the frame.
	reassuredAt time.Time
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
	r.arrived = 0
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

// Read gives more of a frame that has begun, and holds the client to the time that it has for that.
func (r *reader) Read(into []byte) (count int, err error) {
	if len(r.unread) == 0 {
		r.begun = cmp.Or(r.begun, time.Now())
		earned := time.Duration(r.arrived) * time.Second / budget.SlowestUpload
		err = r.setDeadline(cmp.Or(r.helloBy, r.begun.Add(r.conn.door.FrameTime+earned)))
	}
	switch {
	case err != nil:
	case len(r.unread) == 0 && len(into) >= len(r.small):
		count, err = r.conn.socket.stream.Read(into)
		r.conn.heartbeat.heard()
		r.noteProgress()
	case len(r.unread) == 0:
		err = r.fill()
		fallthrough
	default:
		count = copy(into, r.unread)
		r.unread = r.unread[count:]
	}
	r.arrived += count
	return count, r.explain(err)
}

func (r *reader) noteProgress() {
	if u := r.upload; u != nil {
		u.account.Moved()
		if time.Since(u.reassuredAt) > r.conn.heartbeat.timeout/3 {
			u.reassuredAt = time.Now()
			r.conn.pong()
		}
	}
}

// next returns the payload of a frame, put together from its fragments, or nil after one of WebSocket's own. It charges for a large one.
func (r *reader) next(charge *door.Charge) (payload []byte, err error) {
	defer r.endUpload()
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
		if payload, err = r.readMore(payload, header, charge); err != nil {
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

// readMore appends a fragment. It takes memory only as bytes come, so that a length which is merely announced costs nothing.
func (r *reader) readMore(payload []byte, header ws.Header, charge *door.Charge) ([]byte, error) {
	end := len(payload) + int(header.Length)
	room := r.limit
	if header.Fin {
		room = end
	}
	for len(payload) < end || payload == nil {
		if len(payload) == cap(payload) {
			size := min(room, max(firstBytes, 4*len(payload)))
			if size > freeBytes {
				r.beginUpload(charge)
				if err := r.charge(charge, size, cap(payload)); err != nil {
					return nil, err
				}
			}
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

func (r *reader) beginUpload(charge *door.Charge) {
	if c := r.conn; r.upload == nil {
		r.upload = &upload{c.door.Memory.Reader(budget.DoorsIn, func() { c.end(evicted, errUnfinished) }), time.Now()}
		charge.Account = r.upload.account
	}
}

func (r *reader) endUpload() {
	if r.upload != nil {
		r.upload.account.Close()
		r.upload = nil
	}
}

// charge waits until the budget has room for a frame's new size. held is the memory that the frame has already.
func (r *reader) charge(charge *door.Charge, size, held int) (err error) {
	if charge.Resize(size) {
		return nil
	}
	c, since := r.conn, time.Now()
	ctx, cancel := context.WithTimeout(c.life, c.door.Patience)
	defer cancel()
	charge.Account.Excuse(true)
	defer charge.Account.Excuse(false)
	c.awaitWithoutReading(func() {
		if !charge.Await(ctx, size, held) {
			err = errNoMemory
		}
	})
	if !r.begun.IsZero() {
		r.begun = r.begun.Add(time.Since(since))
	}
	return err
}
