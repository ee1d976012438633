package wire

import "github.com/ramify-mq/ramify/internal/model"

// A change to some of a queue's messages is two calls for each page: one finds them, and the other changes those at their offsets.
// So either call can be repeated, and the broker keeps nothing in between. Each takes a Selection, as a record.
const (
	// MethodFindMessages gives a Found.
	MethodFindMessages = "messages.find"
	// MethodChangeMessages gives a Changed.
	MethodChangeMessages = "messages.change"
)

// MaxSelectedRanges bounds the ranges of a Selection's Offsets, so that they fit one call, and MaxSelected the offsets of one page.
const (
	MaxSelectedRanges = 512
	MaxSelected       = 8192
)

// Action is what an operator does to messages. It decides which can be found.
type Action string

// The actions.
const (
	// Purge is for unsettled and scheduled messages, PurgeScheduled for the latter alone, and Retry for delayed and scheduled ones.
	// The others are for dead letters.
	Purge          Action = "purge"
	PurgeScheduled Action = "purge_scheduled"
	Retry          Action = "retry"
	PurgeDead      Action = "purge_dead"
	Redrive        Action = "redrive"
)

// Selection names some messages of a queue.
type Selection struct {
	Queue     model.QueueID     `msgpack:"queue"`
	Partition model.PartitionID `msgpack:"partition"`
	// App is 0 for all apps.
	App    uint64 `msgpack:"app"`
	Action Action `msgpack:"action"`
	// Offsets is encoded ranges. To find messages, it is where to look.
	Offsets []byte `msgpack:"offsets"`
	// ID and Filter, unless empty, are what else a message must have to be found.
	ID     string `msgpack:"id"`
	Filter string `msgpack:"filter"`
}

// Found is one page of the messages of a Selection. It may have none although more are left.
type Found struct {
	// Offsets is encoded ranges, or empty if there are none.
	Offsets []byte `msgpack:"offsets"`
	// Next is the offset at which the search goes on.
	Next uint64 `msgpack:"next"`
}

// Changed counts the messages of a Selection that the action was still for when it was logged.
type Changed struct {
	Count int `msgpack:"count"`
}

// Bytes encodes ranges by themselves, for a field of a record.
func (rs Ranges) Bytes() []byte {
	var e Encoder
	e.Ranges(rs)
	return e.Bytes()
}

// RangesOfBytes undoes Ranges.Bytes, for ranges that name no more than limit offsets.
func RangesOfBytes(encoded []byte, limit int) (Ranges, error) {
	d := NewDecoder(encoded)
	ranges := d.Ranges(limit)
	d.End()
	return ranges, d.Err()
}
