package leaf

import "time"

// minTickGap is the least time for which a tick sets the alarm again. Each tick looks at every user of the attachment,
// so deadlines that lie close together must share one.
const minTickGap = 10 * time.Millisecond

// alarm has the host call Tick by the earliest of an attachment's deadlines. A deadline of 0 is none.
// To clear or postpone a deadline costs nothing, since the alarm then merely rings too early.
type alarm struct {
	host Host
	at   time.Duration
}

// set makes sure that the alarm rings no later than a deadline, and returns that deadline.
func (a *alarm) set(deadline time.Duration) time.Duration {
	if a.at == 0 || deadline < a.at {
		a.at = deadline
		a.host.WakeAt(deadline)
	}
	return deadline
}

// ring reports whether the alarm's time has come. The caller must then ask due about every deadline.
func (a *alarm) ring(now time.Duration) bool {
	if a.at == 0 || now < a.at {
		return false
	}
	a.at = 0
	return true
}

// due reports whether a deadline has come, and then clears it. It sets the alarm for one that has not.
func (a *alarm) due(deadline *time.Duration, now time.Duration) bool {
	switch {
	case *deadline == 0:
		return false
	case *deadline > now:
		a.set(max(*deadline, now+minTickGap))
		return false
	}
	*deadline = 0
	return true
}
