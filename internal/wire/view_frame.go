package wire

import "github.com/ramify-mq/ramify/internal/model"

// View is the frame that carries a model.View.
type View model.View

func (*View) kind() frameKind     { return kindView }
func (v *View) encode(e *Encoder) { EncodeJSON(e, v) }
func (v *View) decode(d *Decoder) { DecodeJSON(d, v) }
