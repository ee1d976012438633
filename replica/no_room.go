package replica

// Limit is a kind of limit that can refuse a put.
type Limit uint8

// The limits.
const (
	// MessagesLimit and BytesLimit are a domain's limits for each of its queues.
	MessagesLimit Limit = iota + 1
	BytesLimit
	// DomainBytesLimit is a domain's limit for all its queues, reached by one of them alone.
	DomainBytesLimit
	// WholeDomainLimit is that limit, reached by the queues of all partitions together.
	WholeDomainLimit
	// DiskLimit is the free space on the disk of one of the partition's copies.
	DiskLimit
)

// NoRoom is why a put is refused for lack of room. wording.go turns it into sentences.
type NoRoom struct {
	Limit Limit
	// Max is the limit's value, in messages or in bytes.
	Max           int64
	Queue, Domain string
	// Node has the full disk.
	Node string
	// MessageBytes, unless 0, is the size of a message that exceeds the limit by itself.
	MessageBytes int
	// Holder is nil unless it helps to know who holds the queue's messages.
	Holder *Holder
}

// Holder is the app that holds most of a queue's messages. App is empty if the queue has none.
type Holder struct {
	App             string
	Unsettled, Dead int
}

func (q *Queue) largestHolder() *Holder {
	if len(q.Apps) == 0 {
		return &Holder{}
	}
	most := q.summary().most
	return &Holder{App: most.Name, Unsettled: most.Unsettled().Len(), Dead: most.Dead.Len()}
}

// fullAt describes the queue as it is now, when it has reached one of its own limits.
func (q *Queue) fullAt(limit Limit, value int64) *NoRoom {
	return &NoRoom{Limit: limit, Max: value, Queue: q.Name, Holder: q.largestHolder()}
}

// Full returns the queue's own limit that would refuse one more message of the average size, or nil.
func (q *Queue) Full() *NoRoom {
	if q.roomFor(1) == 0 {
		return q.fullAt(MessagesLimit, q.Domain.MaxMessages)
	}
	limit, maxBytes := q.byteLimit()
	if average := q.backlogBytes / max(q.backlogBound, 1); average > q.bytesLeft(maxBytes, average) {
		return q.fullAt(limit, maxBytes)
	}
	return nil
}

// DomainFull describes the queue for a put that is refused because its whole domain is full.
func (q *Queue) DomainFull() *NoRoom {
	full := &NoRoom{Limit: WholeDomainLimit, Max: q.Domain.MaxDomainBytes, Queue: q.Name, Domain: q.Domain.Name}
	if q.BacklogBytes() > 0 {
		full.Holder = q.largestHolder()
	}
	return full
}
