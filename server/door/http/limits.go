package httpdoor

import "time"

// Limits bounds a Gateway. docs/other-languages.md states them.
type Limits struct {
	// Pollers, Leases and Polls are counts for the whole gateway.
	Pollers, Leases, Polls int
	// RequestBytes bounds the memory of one request.
	RequestBytes int
	// Patience is how long a request waits for the cluster.
	Patience time.Duration
	// Linger is how long a poller keeps its place after its last request.
	Linger time.Duration
	// Handover takes the place of Linger for a poller that a newer one is waiting to replace.
	Handover time.Duration
	// ReadStall is the silence that ends a request's body. WriteStall is how long a caller may take over each
	// writeChunk of an answer or a stream.
	ReadStall, WriteStall time.Duration
	// CursorEvery is how often a reader of a stream or of state is sent its cursor, whether or not messages come.
	CursorEvery time.Duration
}

// DefaultLimits leaves the listener some connections for requests that do not wait.
var DefaultLimits = Limits{Pollers: 4096, Leases: 100_000, Polls: 3500, RequestBytes: 256 << 20,
	Patience: 20 * time.Second, Linger: 15 * time.Second, Handover: time.Second,
	ReadStall: 5 * time.Second, WriteStall: 10 * time.Second, CursorEvery: time.Minute}

const (
	// maxPutBytes has room for the largest message in base64.
	maxPutBytes    = 96 << 20
	maxPutMessages = 10_000
	maxGetMessages = 1000
	// pollerWindow is the number of leases that one poller can hold, and that one settle can name.
	pollerWindow = 10_000
	// maxUserLeases bounds those of one end user, so that it cannot take all that a gateway has.
	maxUserLeases = 1000
	// maxOptionsBytes is the largest body of a get, and maxSettleBytes that of a settle.
	maxOptionsBytes, maxSettleBytes = 64 << 10, 1 << 20
	maxConsumerName                 = 128
	// freeBodyBytes of each request are outside the budget, so that large puts cannot keep a worker from settling.
	freeBodyBytes = 16 << 10
	// leaseBytes is about what a lease costs. It keeps nothing of its message.
	leaseBytes = 640
	// leaseParts divides the budget into the most that leases may take. They can last for hours, so they must leave room.
	leaseParts = 4
	// maxBodyTime bounds a body that trickles.
	maxBodyTime = time.Minute
	// maxDiscardTime bounds the reading of a body that has been refused.
	maxDiscardTime = 10 * time.Second
	// streamBytes is how far an event stream may fall behind before it gets a gap or, if it can resume, reads on at its own pace.
	streamBytes = 8 << 20
	writeChunk  = 64 << 10

	defaultWait, maxWait             = 20 * time.Second, 5 * time.Minute
	minLease, defaultLease, maxLease = 100 * time.Millisecond, 30 * time.Second, 12 * time.Hour
	maxDelay                         = 24 * time.Hour

	// reviewEvery is how often a poller with leases is checked for having ended.
	reviewEvery = time.Second
)
