//go:build unix

package process

import (
	"syscall"
	"testing"
)

// These two run side by side, since each mostly waits for a silent consumer to time out.

func TestAStandbyGetsNothingUntilTheActiveConsumerIsKilled(t *testing.T) {
	t.Parallel()
	const queue = "priority/jobs"
	c := startCluster(t)
	left, right := c.addProxy(), c.addProxy()
	standby := c.get(right, queue, "--priority", "1")

	acking := c.get(left, queue, "--priority", "10")
	c.put(anyNode, numbered(0, 2000), queue)
	wantLines(t, "the active consumer", acking.awaitLines(2000), numbered(0, 2000))
	c.awaitBacklog(queue, 0, 0)

	// Its successor never acks, so its window fills and the rest must wait for it, and not spill to the standby.
	acking.stop()
	holding := c.get(left, queue, "--priority", "10", "--no-ack", "--window", "100")
	c.put(anyNode, numbered(2000, 3000), queue)
	wantLines(t, "the active consumer", holding.awaitLines(100), numbered(2000, 2100))
	c.awaitBacklog(queue, 1000, 100)
	wantLines(t, "the standby", standby.stdout.lines(), nil)

	holding.kill()
	c.awaitBacklog(queue, 0, 0)
	wantLines(t, "the standby", sorted(standby.stop()), numbered(2000, 3000))
}

func TestTheMessagesOfAFrozenConsumerGoToAnother(t *testing.T) {
	t.Parallel()
	const queue = "priority/jobs"
	c := startCluster(t)
	proxy := c.addProxy()
	frozen := c.get(proxy, queue, "--no-ack", "--window", "10")
	c.put(anyNode, numbered(0, 10), queue)
	frozen.awaitLines(10)
	other := c.get(proxy, queue, "-n", "10")

	frozen.signal(syscall.SIGSTOP)
	wantLines(t, "the other consumer", sorted(other.finish()), numbered(0, 10))
	c.awaitBacklog(queue, 0, 0)

	// It wakes with a window that is full of messages which are no longer its own, and has room again.
	frozen.signal(syscall.SIGCONT)
	c.put(anyNode, numbered(10, 20), queue)
	wantLines(t, "the woken consumer", frozen.awaitLines(20), numbered(0, 20))
}
