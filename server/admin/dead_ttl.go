package admin

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// setDeadTTL comes after the other settings have been taken. Its default follows the TTL, so it changes when a domain gets
// a TTL or loses it, but not if somebody has chosen another value.
//
// Below level 5 no domain can have a dead TTL of its own, and dead letters take the TTL.
func (c *change) setDeadTTL(given *time.Duration, before model.Domain, level model.Level) {
	switch {
	case !c.Mode.Acked():
	case level < model.Level5:
		c.DeadTTL = 0
		if given != nil && *given != c.TTL && c.refusal == nil {
			c.refusal = model.NoDeadTTL(level)
		}
	case given != nil:
		c.HasDeadTTL = true
	case !before.HasDeadTTL && before.TTL == 0 && c.TTL > 0:
		c.DeadTTL, c.HasDeadTTL = model.DefaultDeadTTL, true
	case before.DeadTTL == model.DefaultDeadTTL && before.TTL > 0 && c.TTL == 0:
		c.DeadTTL, c.HasDeadTTL = 0, false
	}
}
