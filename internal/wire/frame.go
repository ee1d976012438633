package wire

import "encoding/binary"

// Frame is one unit of the protocol.
//
//	frame: | size of the fields: 4, little-endian | kind: 1 | fields |
//
// A reader skips a kind that it does not know and ignores fields after those that it knows,
// which is how the protocol grows. Frequent frames are varints; rare ones are JSON.
type Frame interface {
	kind() frameKind
	encode(*Encoder)
	decode(*Decoder)
}

// HeaderBytes is the size of a frame before its fields.
const HeaderBytes = 5

type frameKind uint8

const (
	kindHello frameKind = iota + 1
	kindWelcome
	kindHeartbeat
	kindView
	kindCall
	kindAnswer
	kindOpen
	kindOpened
	kindClose
	kindClosed
	kindPut
	kindAsk
	kindGrant
	kindReceipt
	kindReport
	kindDeliver
	kindRecall
	kindConfirm
	kindGap
	kindRaft
	kindFetch
	kindFetched
	kindProgress
	kindReach
	kindFetchPiece
	kindFetchedPiece
	kindStopPuts
	kindPutsStopped
	kindFollow
	kindNotice
	kindSpan
	kindPull
	kindAwaitApplied
	kindApplied
	kindRest
	kindWiden
	kindStripe
	kindAwake
)

var blankFrames = [256]func() Frame{
	kindHello:     func() Frame { return new(Hello) },
	kindWelcome:   func() Frame { return new(Welcome) },
	kindHeartbeat: func() Frame { return new(Heartbeat) },
	kindView:      func() Frame { return new(View) },
	kindCall:      func() Frame { return new(Call) },
	kindAnswer:    func() Frame { return new(Answer) },
	kindOpen:      func() Frame { return new(Open) },
	kindOpened:    func() Frame { return new(Opened) },
	kindClose:     func() Frame { return new(Close) },
	kindClosed:    func() Frame { return new(Closed) },
	kindPut:       func() Frame { return new(Put) },
	kindAsk:       func() Frame { return new(Ask) },
	kindGrant:     func() Frame { return new(Grant) },
	kindReceipt:   func() Frame { return new(Receipt) },
	kindReport:    func() Frame { return new(Report) },
	kindDeliver:   func() Frame { return new(Deliver) },
	kindRecall:    func() Frame { return new(Recall) },
	kindConfirm:   func() Frame { return new(Confirm) },
	kindGap:       func() Frame { return new(Gap) },
	kindRaft:      func() Frame { return new(Raft) },
	kindFetch:     func() Frame { return new(Fetch) },
	kindFetched:   func() Frame { return new(Fetched) },
	kindProgress:  func() Frame { return new(Progress) },
	kindReach:     func() Frame { return new(Reach) },

	kindFetchPiece:   func() Frame { return new(FetchPiece) },
	kindFetchedPiece: func() Frame { return new(FetchedPiece) },
	kindStopPuts:     func() Frame { return new(StopPuts) },
	kindPutsStopped:  func() Frame { return new(PutsStopped) },

	kindFollow:       func() Frame { return new(Follow) },
	kindNotice:       func() Frame { return new(Notice) },
	kindSpan:         func() Frame { return new(Span) },
	kindPull:         func() Frame { return new(Pull) },
	kindAwaitApplied: func() Frame { return new(AwaitApplied) },
	kindApplied:      func() Frame { return new(Applied) },

	kindRest:   func() Frame { return new(Rest) },
	kindWiden:  func() Frame { return new(Widen) },
	kindStripe: func() Frame { return new(Stripe) },
	kindAwake:  func() Frame { return new(Awake) },
}

// OnDataLane reports whether f is a payload, or must keep its place among payloads.
// All other frames take the control lane, and never wait behind them.
func OnDataLane(f Frame) bool {
	switch f := f.(type) {
	case *Put, *Opened, *Closed, *Deliver, *Recall, *Confirm, *Gap, *StopPuts, *Span, *Notice, *Fetched, *FetchedPiece, *Stripe:
		return true
	case *Raft:
		return f.Ordered
	}
	return false
}

// Frame writes f with its header.
func (e *Encoder) Frame(f Frame) {
	at := len(e.own)
	e.own = append(e.own, 0, 0, 0, 0, byte(f.kind()))
	before := e.Len()
	f.encode(e)
	binary.LittleEndian.PutUint32(e.own[at:], uint32(e.Len()-before))
}

// FieldsSize is the number of bytes that follow a header.
func FieldsSize(header [HeaderBytes]byte) int64 { return int64(binary.LittleEndian.Uint32(header[:])) }

// maxPlainFrame is ample for a frame that has no payload and no list.
const maxPlainFrame = 64 << 10

// LimitFromBelow is the largest FieldsSize that is accepted from a client or a proxy for the header's kind of frame.
// A decoded list can be some sixty times as large as its frame, so a large frame of a kind that they never send is refused undecoded.
func LimitFromBelow(header [HeaderBytes]byte) int64 {
	switch kind := frameKind(header[4]); {
	case kind == kindPut || blankFrames[kind] == nil:
		return MaxDataFrame
	case kind == kindReport || kind == kindFollow || kind == kindCall || kind == kindAnswer:
		return MaxControlFrame
	}
	return maxPlainFrame
}

// Decode reads a frame, which then owns fields. It returns nil for an unknown kind.
func Decode(header [HeaderBytes]byte, fields []byte) (Frame, error) {
	blank := blankFrames[header[4]]
	if blank == nil {
		return nil, nil
	}
	f, d := blank(), NewDecoder(fields)
	f.decode(d)
	if d.failed {
		return nil, ErrMalformed
	}
	return f, nil
}
