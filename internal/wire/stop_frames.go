package wire

// StopPuts says that the channel of a broadcast is about to be closed on purpose. A broadcast is never sent twice, so one
// that had no receipt by then would end as unknown. The child keeps all further puts for its next channel.
type StopPuts struct {
	Channel Channel `msgpack:"channel"`
}

// PutsStopped answers StopPuts, once every producer at or below the child has the receipts for all that it has sent.
type PutsStopped struct {
	Channel Channel `msgpack:"channel"`
}

// On is the channel that the frame belongs to.
func (f *StopPuts) On() Channel       { return f.Channel }
func (*StopPuts) kind() frameKind     { return kindStopPuts }
func (f *StopPuts) encode(e *Encoder) { EncodeRecord(e, f) }
func (f *StopPuts) decode(d *Decoder) { DecodeRecord(d, f) }

// On is the channel that the frame belongs to.
func (f *PutsStopped) On() Channel       { return f.Channel }
func (*PutsStopped) kind() frameKind     { return kindPutsStopped }
func (f *PutsStopped) encode(e *Encoder) { EncodeRecord(e, f) }
func (f *PutsStopped) decode(d *Decoder) { DecodeRecord(d, f) }
