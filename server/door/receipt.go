package door

import (
	"time"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// Receipt is a receipt in the form in which a door's user gets it.
type Receipt struct {
	Offset      *uint64 `json:"offset,omitempty"`
	Time        string  `json:"time"`
	Duplicate   bool    `json:"duplicate,omitempty"`
	Subscribers *int    `json:"subscribers,omitempty"`
}

// ReceiptOf gives a broadcast's receipt its subscribers, and any other its offset.
func ReceiptOf(r driver.Receipt) Receipt {
	at := r.Time.UTC().Format(time.RFC3339Nano)
	if r.Broadcast {
		return Receipt{Time: at, Subscribers: &r.Subscribers}
	}
	return Receipt{Offset: &r.Offset, Time: at, Duplicate: r.Duplicate}
}
