package wire

// The methods of a Call that a user makes. Their bodies are the types of package client.
const (
	MethodStatus      = "status"
	MethodInvite      = "invite"
	MethodQueues      = "queue.ls"
	MethodQueueInfo   = "queue.info"
	MethodQueuePurge  = "queue.purge"
	MethodQueueRm     = "queue.rm"
	MethodTree        = "tree"
	MethodDomains     = "domain.ls"
	MethodDomainApply = "domain.apply"
	MethodNodeDrain   = "node.drain"
	MethodNodeRm      = "node.rm"
	MethodDomainRm    = "domain.rm"
	// MethodReplyQueueRm is the only one that a client's token may call.
	MethodReplyQueueRm = "reply_queue.rm"
)

// Named is the body of a call about one queue, domain or node.
type Named struct {
	Name string `json:"name"`
}

// Removal is the body of a purge, or of the removal of a queue. It names the queue by its ID and the messages by their
// offsets, so that a repeat, or a copy that arrives late, harms nothing that came after it.
type Removal struct {
	Location
	Name string `json:"name"`
	// App and Through are for a purge, which drops offsets below Through.
	App     string `json:"app,omitempty"`
	Through uint64 `json:"through,omitempty"`
}
