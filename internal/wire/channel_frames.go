package wire

import "github.com/ramify-mq/ramify/internal/model"

// Channel is one attachment of a child to one queue. The child chooses the number, and uses it once on a link.
// All that a parent knows of a child's demand, credit and puts belongs to the channel and ends with it,
// so nothing that is left over from an old path can touch a new one.
type Channel uint64

// On is the channel that a frame belongs to.
func (c Channel) On() Channel { return c }

// ChannelFrame is a frame that belongs to a channel. One for a channel that is not open is dropped.
type ChannelFrame interface {
	Frame
	On() Channel
}

// Open asks for a channel to a queue, which is made if it is new. The child sends nothing more until Opened.
type Open struct {
	Channel `json:"channel"`
	Queue   string `json:"queue"`
	// Again says that the child has had the queue open, and must not make it anew if it has been removed.
	Again bool `json:"again,omitempty"`
	// Secret shows that a reply queue is the client's own.
	Secret string `json:"secret,omitempty"`
}

// Opened says that the whole path to the queue's primary is live. A parent withholds it until then,
// and sends it again whenever the settings of the queue's domain change.
type Opened struct {
	Channel `json:"channel"`
	Queue   model.Queue `json:"queue"`
	// Hops counts the nodes and proxies between the primary and the child.
	Hops int `json:"hops"`
	// Founding and Head are for a stream or a state queue. Head is the queue's next offset at some moment of its present generation.
	Founding model.Founding `json:"founding,omitempty"`
	Head     uint64         `json:"head,omitempty"`
	// Level is that of the partition, for a priority or a fan-out queue. It tells a producer whether it may schedule messages.
	Level model.Level `json:"level,omitempty"`
}

// Close ends a channel from below. What a client still holds goes back at no cost.
type Close struct {
	Channel
	// Dismissed is not sent. It marks a Close that a server has made for a client, which may not know of it yet.
	Dismissed bool
}

// Closed ends a channel from above. With CodeUnavailable the path broke, and the child opens a new channel.
type Closed struct {
	Channel
	Error *model.Error
}

// StopPuts says that the channel of a broadcast is about to be closed on purpose. A broadcast is never sent twice, so one
// that had no receipt by then would end as unknown. The child keeps all further puts for its next channel.
type StopPuts struct {
	Channel `msgpack:"channel"`
}

// PutsStopped answers StopPuts, once every producer at or below the child has the receipts for all that it has sent.
type PutsStopped struct {
	Channel `msgpack:"channel"`
}

func (*Open) kind() frameKind     { return kindOpen }
func (f *Open) encode(e *Encoder) { EncodeJSON(e, f) }
func (f *Open) decode(d *Decoder) { DecodeJSON(d, f) }

func (*Opened) kind() frameKind     { return kindOpened }
func (f *Opened) encode(e *Encoder) { EncodeJSON(e, f) }
func (f *Opened) decode(d *Decoder) { DecodeJSON(d, f) }

func (*Close) kind() frameKind     { return kindClose }
func (f *Close) encode(e *Encoder) { e.Uint(uint64(f.Channel)) }
func (f *Close) decode(d *Decoder) { f.Channel = Channel(d.Uint()) }

func (*Closed) kind() frameKind { return kindClosed }

func (f *Closed) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Error(f.Error)
}

func (f *Closed) decode(d *Decoder) {
	f.Channel, f.Error = Channel(d.Uint()), d.Error()
	d.Require(f.Error != nil)
}

func (*StopPuts) kind() frameKind     { return kindStopPuts }
func (f *StopPuts) encode(e *Encoder) { EncodeRecord(e, f) }
func (f *StopPuts) decode(d *Decoder) { DecodeRecord(d, f) }

func (*PutsStopped) kind() frameKind     { return kindPutsStopped }
func (f *PutsStopped) encode(e *Encoder) { EncodeRecord(e, f) }
func (f *PutsStopped) decode(d *Decoder) { DecodeRecord(d, f) }
