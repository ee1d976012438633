package loop

import (
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// CloseChild ends one channel of a link that goes on, and tells the child why. Its messages cost no attempt.
// With mayClaim they wait a moment for their consumers to come back, as after the loss of a hop.
func (p *Partition) CloseChild(link Link, channel wire.Channel, reason *model.Error, mayClaim bool) {
	verdict := wire.Return
	if mayClaim {
		verdict = wire.Strand
	}
	if b := p.branches[link]; b != nil && b.Child(channel) != nil {
		b.detach(b.Child(channel), verdict, 0, false)
	}
	link.Send(&wire.Closed{Channel: channel, Error: reason})
}
