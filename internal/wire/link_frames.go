package wire

import (
	"encoding/json"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// Features of a link. It has those that both its Hello and its Welcome name.
const (
	// FeatureRest allows the frames Rest and Awake.
	FeatureRest = "rest"
	// FeatureBlocks puts the data lane in blocks, some of which are compressed.
	FeatureBlocks = "blocks"
	// FeatureStripes allows the frames Widen and Stripe.
	FeatureStripes = "stripes"
)

// Hello is the dialler's first frame. The dialler is the link's child, and the other end its parent.
type Hello struct {
	// Version is the latest that the dialler speaks. Features names the additions to it that it understands.
	Version  int      `json:"version"`
	Features []string `json:"features,omitempty"`
	// Token is not needed by a member that has shown its certificate.
	Token string `json:"token,omitempty"`
	// Name labels a client in views.
	Name string `json:"name,omitempty"`
	// Addr is where a node can be dialled.
	Addr string `json:"addr,omitempty"`
	// Level is the highest that a node knows.
	Level model.Level `json:"level,omitempty"`
	// BatchCacheBytes, unless 0, is what the dialler would keep for each partition, if that is less than MaxBatchCacheBytes.
	BatchCacheBytes int `json:"shelf_bytes,omitempty"`
	// Timeout is the silence after which either end gives the link up.
	Timeout time.Duration `json:"timeout_ns"`
	// Joins, in place of a Token, is the ticket of a Widen. The connection then only carries stripes for that frame's link.
	Joins string `json:"joins,omitempty"`
}

// Welcome answers Hello. With an Error, the dialler closes the link.
type Welcome struct {
	// Version is the one that the link speaks, which is never later than Hello's.
	Version  int          `json:"version"`
	Features []string     `json:"features,omitempty"`
	Name     string       `json:"name,omitempty"`
	Error    *model.Error `json:"error,omitempty"`
}

// Refusal is why the dialler cannot use the link, or nil.
func (w *Welcome) Refusal() *model.Error {
	if w.Error == nil && w.Version != Version {
		return model.Errorf(model.CodeVersion, "%s speaks protocol %d, and this build of Ramify speaks protocol %d: use a later release here", w.Name, w.Version, Version)
	}
	return w.Error
}

// View is the frame that carries a model.View.
type View model.View

// Heartbeat shows that an idle link is alive.
type Heartbeat struct{}

// Rest is the heartbeat of a link that has no consumer and nothing to say. From the child, it begins that state.
type Rest struct{}

// Awake is the parent's answer to the frame with which the child has ended that state.
type Awake struct{}

// Widen comes from an end whose data lane is starved by lost packets. The parent sends one with a ticket, either unasked or in answer,
// and the child then dials more connections for the link.
type Widen struct {
	Ticket string `msgpack:"ticket"`
}

// Stripe is some bytes of a link's data lane, on one of the connections that have joined the link. Offset counts the lane's bytes before them.
// The child first sends one without Data, to say that it is ready for others.
type Stripe struct {
	Offset uint64
	Data   []byte
}

// A QUIC packet must exceed 42 bytes to draw a stateless reset from a peer that has restarted.
var heartbeatPadding [48]byte

// Progress goes on either lane, and counts the bytes that have been sent on the other since the link began.
// It lets the receiver tell a lane that has stalled from one that is idle.
type Progress struct{ Sent uint64 }

// Reach tells a proxy how its parent is connected to the nodes, so that it can choose among parents and avoid cycles.
// It comes before the first View and whenever that changes. A node sends none, and counts as the zero value.
type Reach struct {
	// Lost says that none of the sender's links leads to a node.
	Lost bool `msgpack:"lost"`
	// Hops counts the proxies on the shortest way to a node, the sender included.
	Hops uint8 `msgpack:"hops"`
	// UsualHops counts those on the way that each of them prefers.
	UsualHops uint8 `msgpack:"usual_hops"`
	// Detour says that a proxy on the preferred way is without one of its parents, which may have a shorter one.
	Detour bool `msgpack:"detour"`
	// Ancestors is the sender, and the proxies that its links lead to.
	Ancestors []Ancestor `msgpack:"ancestors"`
}

// ProxyID is drawn at random at each start of a proxy, since names need not differ.
type ProxyID uint64

// Ancestor is a proxy that is so many links above another.
type Ancestor struct {
	Proxy    ProxyID `msgpack:"proxy"`
	Distance uint8   `msgpack:"distance"`
}

// Call asks the other end of a link for something that is not a queue's traffic.
type Call struct {
	ID     uint64 `json:"id"`
	Method string `json:"method"`
	// Token is the original caller's. A member adds it when it passes a call on, and lends it no rights of its own.
	Token string `json:"token,omitempty"`
	// Hops counts how often the call was passed on.
	Hops int `json:"hops,omitempty"`
	// Detour says that a proxy has passed the call on by another way than its usual one.
	Detour bool `json:"detour,omitempty"`
	// Change is the same in every attempt at one call, and in no other call.
	Change ChangeID        `json:"change,omitempty"`
	Body   json.RawMessage `json:"body,omitempty"`
}

// ChangeID is drawn at random by whoever makes a call. The cluster remembers those of the latest RememberedChanges
// that it has made in each group, so that a copy of the call which comes late changes nothing. 0 is none.
type ChangeID uint64

// RememberedChanges is how many ChangeIDs one Raft group keeps.
const RememberedChanges = 4096

// Check returns an error if the call is larger than maxCallBytes.
func (c *Call) Check() *model.Error {
	if size := len(c.Method) + len(c.Token) + len(c.Body); size > maxCallBytes {
		return model.Errorf(model.CodeTooLarge, "the request has %d bytes; the limit is %s", size, formatBytes(maxCallBytes))
	}
	return nil
}

// Answer ends the Call with the same ID. A hop passes its Body on unread, since it may be large.
type Answer struct {
	ID    uint64
	Error *model.Error
	Body  json.RawMessage
}

func (*Hello) kind() frameKind     { return kindHello }
func (f *Hello) encode(e *Encoder) { EncodeJSON(e, f) }
func (f *Hello) decode(d *Decoder) { DecodeJSON(d, f) }

func (*Welcome) kind() frameKind     { return kindWelcome }
func (f *Welcome) encode(e *Encoder) { EncodeJSON(e, f) }
func (f *Welcome) decode(d *Decoder) { DecodeJSON(d, f) }

func (*Heartbeat) kind() frameKind   { return kindHeartbeat }
func (*Heartbeat) encode(e *Encoder) { e.Sized(heartbeatPadding[:]) }
func (*Heartbeat) decode(*Decoder)   {}

func (*Rest) kind() frameKind   { return kindRest }
func (*Rest) encode(e *Encoder) { e.Sized(heartbeatPadding[:]) }
func (*Rest) decode(*Decoder)   {}

func (*Awake) kind() frameKind { return kindAwake }
func (*Awake) encode(*Encoder) {}
func (*Awake) decode(*Decoder) {}

func (*Widen) kind() frameKind     { return kindWiden }
func (f *Widen) encode(e *Encoder) { EncodeRecord(e, f) }
func (f *Widen) decode(d *Decoder) { DecodeRecord(d, f) }

func (*Stripe) kind() frameKind { return kindStripe }

func (f *Stripe) encode(e *Encoder) {
	e.Uint(f.Offset)
	e.Sized(f.Data)
}

func (f *Stripe) decode(d *Decoder) { *f = Stripe{d.Uint(), d.Sized()} }

func (*Progress) kind() frameKind     { return kindProgress }
func (f *Progress) encode(e *Encoder) { e.Uint(f.Sent) }
func (f *Progress) decode(d *Decoder) { f.Sent = d.Uint() }

func (*Reach) kind() frameKind     { return kindReach }
func (f *Reach) encode(e *Encoder) { EncodeRecord(e, f) }
func (f *Reach) decode(d *Decoder) { DecodeRecord(d, f) }

func (*Call) kind() frameKind     { return kindCall }
func (f *Call) encode(e *Encoder) { EncodeJSON(e, f) }
func (f *Call) decode(d *Decoder) { DecodeJSON(d, f) }

func (*Answer) kind() frameKind { return kindAnswer }

func (f *Answer) encode(e *Encoder) {
	e.Uint(f.ID)
	e.Error(f.Error)
	e.Sized(f.Body)
}

func (f *Answer) decode(d *Decoder) { *f = Answer{d.Uint(), d.Error(), d.Sized()} }

func (*View) kind() frameKind     { return kindView }
func (v *View) encode(e *Encoder) { EncodeJSON(e, v) }
func (v *View) decode(d *Decoder) { DecodeJSON(d, v) }
