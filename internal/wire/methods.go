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
)

// Named is the body of a call about one queue, domain or node.
type Named struct {
	Name string `json:"name"`
}
