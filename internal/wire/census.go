package wire

import (
	"encoding/json"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// These calls ask a broadcast's primary about its subscribers. Each takes a CensusQuery and gives a Census, and needs the right to subscribe.
const (
	MethodCountSubscribers = "subscribers.count"
	MethodListSubjects     = "subscribers.list"
)

const (
	// CensusNameCost is counted for each name beside its bytes, in the next two limits.
	CensusNameCost = 4
	// MaxCensusQueryBytes of names fit one call, together with any token.
	MaxCensusQueryBytes = 24 << 10
	// MaxCensusListBytes bounds the names that one answer lists.
	MaxCensusListBytes = 8 << 20
)

// CensusQuery asks how many subscribers some subjects of one kind have, or which subjects have any.
type CensusQuery struct {
	// Queue is the whole name of the queue that has this ID and partition.
	Queue     string            `msgpack:"queue"`
	ID        model.QueueID     `msgpack:"id"`
	Partition model.PartitionID `msgpack:"partition"`
	Kind      SubjectKind       `msgpack:"kind"`
	// Names is the subjects to count. For a list it is empty, or has one glob for the names that are wanted.
	Names []string `msgpack:"names"`
}

// Census answers a CensusQuery, with what the primary knows of the whole tree.
type Census struct {
	// Wait, unless 0, replaces the answer: subscribers may still be reconnecting, so the caller is to ask again after that time.
	Wait time.Duration `msgpack:"wait_ns"`
	// Subscribers has a count for each name of the query. Subjects counts those of the kind that have a subscriber.
	Subscribers []int `msgpack:"subscribers"`
	Subjects    int   `msgpack:"subjects"`
	// Names is the answer to a list, in order.
	Names []string `msgpack:"names"`
}

// RecordAsBody makes the body of a Call from a record. A Call is JSON, so that is a string in base64.
func RecordAsBody[T any](v *T) json.RawMessage {
	var e Encoder
	EncodeRecord(&e, v)
	body, _ := json.Marshal(e.Bytes()) // Bytes always have a form in JSON.
	return body
}

// RecordOfBody undoes RecordAsBody.
func RecordOfBody[T any](body json.RawMessage) (v T, err error) {
	var encoded []byte
	if err := json.Unmarshal(body, &encoded); err != nil {
		return v, err
	}
	d := NewDecoder(encoded)
	DecodeRecord(d, &v)
	return v, d.Err()
}
